"""Say why a call failed, what would cure it, and whether it is worth trying again."""

import json
import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from orchestrator.agents.providers.base import ProviderError
from orchestrator.agents.providers.endpoint import WORKSPACE_HEADER, Endpoint, workspace_variable
from orchestrator.agents.providers.raw import Json
from orchestrator.protocol.causes import Cause
from orchestrator.protocol.text import one_line

# Few servers have a code for these, so their words count as well.
OVERFLOW = re.compile(r"context_length_exceeded|prompt is too long|context (length|window|size|limit)", re.IGNORECASE)
NO_CREDIT = re.compile(
    r"insufficient_quota|billing_(hard_limit|not_active)"  # OpenAI
    r"|credit balance|spend_limit_reached|reached your specified [\w ]*usage limits"  # Anthropic
    r"|credits are depleted|spending cap|blocked_api_access|key limit exceeded",  # Gemini, Groq and OpenRouter
    re.IGNORECASE,
)
BAD_KEY = re.compile(
    r"api key (not valid|expired)|valid api key|key was reported as leaked|organization has been (disabled|restricted)",
    re.IGNORECASE,
)
NO_MODEL = re.compile(
    r"model_(not_found|decommissioned)|invalid[ _]model|model not exist|not a valid model", re.IGNORECASE
)
BAD_CONTENT = re.compile(r"moderation|flagged|guardrail|content.(policy|filter)", re.IGNORECASE)
TOO_LARGE = re.compile(r"request too large", re.IGNORECASE)  # for a whole minute's tokens, so no wait helps
OVER_THE_RATE = re.compile(r"request too large.*?limit:? (\d{1,9}), requested:? (\d{1,9})", re.IGNORECASE)
NO_WORKSPACE = re.compile(rf"{WORKSPACE_HEADER}|workspace\b.{{0,60}}not found", re.IGNORECASE)
NO_EFFORT = re.compile(r"effort|does not support thinking|unsupported parameter: .reasoning", re.IGNORECASE)
BAD_CALL = re.compile(r'"code":\s*"tool_use_failed"')  # Groq refuses what its own model wrote
RETRY_DELAY = re.compile(r'"retryDelay":\s*"([\d.]+)s"')  # Gemini's wait, which has no header
NO_STREAMS = re.compile(r"\bstream", re.IGNORECASE)
NO_PICTURES = re.compile(r"image|\bvision|multi-?modal", re.IGNORECASE)
NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
LOST: dict[str, Any] = {"cause": Cause.UNCLEAR, "maybe_billed": True}


def failure(endpoint: Endpoint, what: str, detail: str, cure: str = "", **facts: Any) -> ProviderError:
    detail = sayable(endpoint, detail)
    return ProviderError(f"{endpoint.label} {what}{f' ({detail})' if detail else ''}. {cure}".strip(), **facts)


def sayable(endpoint: Endpoint, detail: str) -> str:
    if endpoint.key:
        detail = detail.replace(endpoint.key, "[key]")
    return one_line(endpoint.redact(detail), 300).rstrip(".")


def refused(endpoint: Endpoint, response: httpx2.Response) -> ProviderError:
    """The failure for an answer with an error status."""
    status, body, setting = response.status_code, response.text, f"agents.{endpoint.agent}"
    detail, wait = explanation(body), _retry_after(response)
    cause = cause_of(status, body, asks_to_wait=wait is not None)
    if cause and cause.passes:
        return failure(endpoint, f"is unavailable: HTTP {status}", detail, cause=cause, retry_after=wait)
    if cause is Cause.CREDIT:
        cure = "The account is out of credit: add some, or raise its limit."
    elif cause is Cause.KEY and NO_WORKSPACE.search(detail):
        variable = workspace_variable(endpoint.key_variable)
        cure = f"Set {variable} to the workspace's id, from Settings > Workspaces in the Claude Console."
    elif cause is Cause.KEY:
        detail = ""  # servers quote a part of the key here, which redaction would miss
        variable = endpoint.key_variable or f"{setting}.api_key_env to name a variable, and that"
        cure = f"Set {variable} to a valid key for {endpoint.host}."
    elif cause is Cause.MODEL and status == 403:
        cure = f"Give the key access to this model, or change {setting}.model."
    elif cause is Cause.MODEL:
        cure = f"Check {setting}.model and base_url, or choose another with /model."
    elif status in (413, 429):
        cure = "The request is too large: give the agent less to read at once."
    elif status == 403:
        cure = "Reword the task."
    elif "/v1/responses" in detail and endpoint.dialect == "openai-chat":
        cure = f'Set {setting}.model to "openai:{endpoint.model}".'
    else:
        cure = f"Check {setting}.model and max_tokens."
    return failure(endpoint, f"refused the call: HTTP {status}", detail, cure, cause=cause, retry_after=wait)


def cause_of(status: int, body: str, *, asks_to_wait: bool = False) -> Cause | None:
    """Why the provider would refuse any request, or None if it is about this one."""
    error = _error(body)
    # Not the whole body, which can quote the request.
    said = " ".join(value for name in ("message", "code", "type") if isinstance(value := error.get(name), str))
    if NO_CREDIT.search(body if status == 429 or not error else said):
        return Cause.CREDIT
    if status == 402:  # OpenRouter asks for a wait when only calls in flight take up the credit
        return Cause.BUSY if asks_to_wait else Cause.CREDIT
    if status == 401 or (status in (400, 403) and BAD_KEY.search(said)):
        return Cause.KEY
    if status in (400, 404) and NO_WORKSPACE.search(said):
        return Cause.KEY
    if status == 429 and TOO_LARGE.search(said):
        return None
    if status in (409, 429, 498, 503, 529):
        return Cause.BUSY
    if status in (408, 424) or status >= 500:
        return Cause.UNCLEAR
    if status == 403:
        return None if BAD_CONTENT.search(said) else Cause.MODEL
    if status < 400 or status in (404, 405, 410) or NO_MODEL.search(said):
        return Cause.MODEL
    return None


def over_the_rate(endpoint: Endpoint, limit: int) -> ProviderError:
    """The failure for a request that leaves no room for a reply within the tokens that an account gets a minute."""
    cure = f"Lowering max_tokens is not enough: raise the account's limit, or shorten agents.{endpoint.agent}.tools."
    return failure(endpoint, f"allows this account {limit:,} tokens a minute, and the task needs more", "", cure)


def refuses_streams(status: int, body: str) -> bool:
    return status in (400, 403, 422, 501) and bool(NO_STREAMS.search(body))


def refuses_pictures(status: int, body: str) -> bool:
    """Whether pictures may be the cause. A server may only say that the content is no string, or send a 500."""
    unclear = status in (400, 413, 415, 422) and cause_of(status, body) is None
    return unclear or (status in (404, 500, 501) and bool(NO_PICTURES.search(body)))


def broken(endpoint: Endpoint, error: BaseException) -> ProviderError:
    """The failure for a call to which no whole answer arrived."""
    detail = str(error) if isinstance(error, httpx2.NetworkError) else ""  # other errors can quote a header
    if isinstance(error, NEVER_SENT):
        cure = f"Check the network, the server and agents.{endpoint.agent}.base_url."
        return failure(endpoint, f"cannot be reached at {endpoint.host}", detail, cure, cause=Cause.UNREACHABLE)
    if isinstance(error, TimeoutError | httpx2.TimeoutException):
        cure = f"If it needs longer, raise agents.{endpoint.agent}.timeout."
        return failure(endpoint, f"gave no answer in {endpoint.timeout:g} s", "", cure, **LOST)
    return failure(endpoint, "dropped the connection", detail, **LOST)


def unreadable(endpoint: Endpoint, body: str) -> ProviderError:
    """The failure for an answer whose status was good, but whose body is no reply."""
    cure = f"If this lasts, check agents.{endpoint.agent}.base_url."
    return failure(endpoint, "sent no readable reply", explanation(body), cure, **LOST)


def explanation(body: str) -> str:
    """The server's own words, from any of the usual shapes of an error. Never its JSON or its HTML."""
    if not body.lstrip().startswith(("{", "[")):
        return re.sub(r"<[^<>]*>", " ", body[:5000])
    error = _error(body)
    words = next((value for name in ("message", "detail", "code") if isinstance(value := error.get(name), str)), "")
    return explanation(words) if words.startswith("{") else words  # a gateway may pass on another's error whole


def _error(body: str) -> Json:
    """The error object in a body, if any. Gemini wraps it in an array, and Ollama's is a bare text."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        data = json.loads(body)
        data = data[0] if isinstance(data, list) else data
        error = data.get("error") or data
        return {"message": error} if isinstance(error, str) else dict(error)
    return {}


def _retry_after(response: httpx2.Response) -> float | None:
    value = response.headers.get("retry-after", "")
    if not value and (delay := RETRY_DELAY.search(response.text)):
        value = delay[1]
    with suppress(ValueError):
        return max(seconds, 0) if math.isfinite(seconds := float(value)) else None
    with suppress(ValueError, TypeError, OverflowError):
        moment = parsedate_to_datetime(value)
        return max((moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)
    return None
