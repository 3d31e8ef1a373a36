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
from orchestrator.agents.providers.endpoint import Endpoint
from orchestrator.protocol.text import one_line

# Few servers have a code for these two, so their words count as well.
OVERFLOW = re.compile(r"context_length_exceeded|prompt is too long|context (length|window|size|limit)", re.IGNORECASE)
NO_CREDIT = re.compile(r"insufficient_quota|spend_limit_reached|credit balance", re.IGNORECASE)
NO_STREAMS = re.compile(r"\bstream", re.IGNORECASE)
NO_PICTURES = re.compile(r"image|\bvision|multi-?modal", re.IGNORECASE)
NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)


def failure(endpoint: Endpoint, cause: str, detail: str, cure: str = "", **facts: Any) -> ProviderError:
    detail = sayable(endpoint, detail)
    return ProviderError(f"{endpoint.label} {cause}{f' ({detail})' if detail else ''}. {cure}".strip(), **facts)


def sayable(endpoint: Endpoint, detail: str) -> str:
    if endpoint.key:
        detail = detail.replace(endpoint.key, "[key]")
    return one_line(endpoint.redact(detail), 300).rstrip(".")


def refused(endpoint: Endpoint, response: httpx2.Response) -> ProviderError:
    """The failure for an answer with an error status."""
    status, body, setting = response.status_code, response.text, f"agents.{endpoint.agent}"
    detail = explanation(body)
    if status == 402 or NO_CREDIT.search(body):
        cure = "The account is out of credit: add some, or raise its limit."
    elif status in (408, 409, 429) or status >= 500:
        wait = _retry_after(response.headers)
        return failure(endpoint, f"is unavailable: HTTP {status}", detail, outage=True, retry_after=wait)
    elif status == 401:
        detail = ""  # servers quote a part of the key here, which redaction would miss
        variable = endpoint.key_variable or f"{setting}.api_key_env to name a variable, and that"
        cure = f"Set {variable} to a valid key for {endpoint.host}."
    elif status == 403:
        cure = f"Give the key access to this model, or change {setting}.model."
    elif status == 413:
        cure = "The request is too large: give the agent less to read at once."
    elif "/v1/responses" in detail and endpoint.dialect == "openai-chat":
        cure = f'Set {setting}.model to "openai:{endpoint.model}".'
    elif status in (400, 422):
        cure = f"Check {setting}.model and max_tokens."
    else:
        cure = f"Check {setting}.model and base_url."
    return failure(endpoint, f"refused the call: HTTP {status}", detail, cure)


def refuses_streams(status: int, body: str) -> bool:
    return status in (400, 403, 422, 501) and bool(NO_STREAMS.search(body))


def refuses_pictures(status: int, body: str) -> bool:
    """Whether pictures may be the cause. A server may only say that the content is no string, or send a 500."""
    unclear = status in (400, 413, 415, 422) and not NO_CREDIT.search(body)
    return unclear or (status in (404, 500, 501) and bool(NO_PICTURES.search(body)))


def broken(endpoint: Endpoint, error: BaseException) -> ProviderError:
    """The failure for a call to which no whole answer arrived."""
    detail = str(error) if isinstance(error, httpx2.NetworkError) else ""  # other errors can quote a header
    if isinstance(error, NEVER_SENT):
        cure = f"Check the network, the server and agents.{endpoint.agent}.base_url."
        return failure(endpoint, f"cannot be reached at {endpoint.host}", detail, cure, outage=True)
    if isinstance(error, TimeoutError | httpx2.TimeoutException):
        cure = f"If it needs longer, raise agents.{endpoint.agent}.timeout."
        return failure(endpoint, f"gave no answer in {endpoint.timeout:g} s", "", cure, outage=True, maybe_billed=True)
    return failure(endpoint, "dropped the connection", detail, outage=True, maybe_billed=True)


def unreadable(endpoint: Endpoint, body: str) -> ProviderError:
    """The failure for an answer whose status was good, but whose body is no reply."""
    cure = f"If this lasts, check agents.{endpoint.agent}.base_url."
    return failure(endpoint, "sent no readable reply", explanation(body), cure, outage=True, maybe_billed=True)


def explanation(body: str) -> str:
    """The server's own words, from any of the usual shapes of an error."""
    with suppress(ValueError, AttributeError, RecursionError):
        data = json.loads(body)
        error = data.get("error") or data
        return str(error if isinstance(error, str) else error.get("message") or body)
    return body


def _retry_after(headers: httpx2.Headers) -> float | None:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(seconds, 0) if math.isfinite(seconds := float(value)) else None
    with suppress(ValueError, TypeError):
        return max((parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds(), 0)
    return None
