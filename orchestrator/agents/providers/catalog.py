"""Try a key and a model: for free by the server's list of models, or with a call of a few tokens."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from urllib.parse import quote

import httpx2

from orchestrator.agents.providers import failures
from orchestrator.agents.providers.base import ProviderError, Request, Said
from orchestrator.agents.providers.connect import connect
from orchestrator.agents.providers.endpoint import Endpoint, find_endpoint
from orchestrator.protocol.causes import Cause
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.signatures import ToolSpec
from orchestrator.protocol.text import one_line
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.load import Settings

ANTHROPIC_VERSION = "2026-10-21"
SECONDS = 15
TRIAL_TOKENS = 16  # the least that the Responses API takes
TRIAL_TOOL = ToolSpec("wait", "Not needed.", {"type": "object", "properties": {}})  # some models refuse any tool


class KeyRefused(CrewlineError):
    """The server does not accept the key."""


class WorkspaceWanted(KeyRefused):
    """The key works only with the id of a workspace, which is missing or wrong."""


def offered(endpoint: Endpoint) -> list[str] | None:
    """The server's models, or None if it has no list or does not show it to this key."""
    response = _get(endpoint, "?limit=1000" if endpoint.dialect == "anthropic" else "")
    if not response.is_success:
        error = failures.refused(endpoint, response)
        if response.status_code in (403, 404, 405, 501) and error.cause is not Cause.KEY:
            return None
        raise _explained(error)
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        listed = response.json()["data"] or ()  # Ollama sends null for none
        return [one_line(model["id"]).removeprefix("models/") for model in listed]  # as Gemini names them
    return None


def try_model(name: str, agent: AgentConfig, settings: Settings) -> str:
    """How the model was found to work. Raises CrewlineError if it does not."""
    endpoint = find_endpoint(name, agent, settings)
    models = offered(endpoint) or []
    listed = not {endpoint.model.removeprefix("models/"), f"{endpoint.model}:latest"}.isdisjoint(models)
    if listed or (models and _get(endpoint, f"/{quote(endpoint.model, safe='')}").is_success):  # an alias
        if agent.api_key_env and _get(replace(endpoint, key=""), "").is_success:  # the list says nothing of the key
            trial(name, agent, settings)
        return f"{endpoint.host} offers {endpoint.model}."
    try:  # some servers answer to any name, and a call that is refused costs nothing
        trial(name, agent, settings)
    except CrewlineError as error:
        near = get_close_matches(endpoint.model, models, n=3, cutoff=0)
        raise CrewlineError(f"{error} The nearest on offer: {', '.join(near)}." if near else str(error)) from None
    return f"{endpoint.host} does not list {endpoint.model}, but it answered a call of a few tokens."


def trial(name: str, agent: AgentConfig, settings: Settings) -> None:
    """Make one call of a few tokens. Raises CrewlineError if it fails."""
    try:
        asyncio.run(_call(name, agent.model_copy(update={"max_tokens": TRIAL_TOKENS, "tools": ()}), settings))
    except ProviderError as error:
        raise _explained(error) from None


def _explained(error: ProviderError) -> CrewlineError:
    if error.cause is not Cause.KEY:
        return CrewlineError(error.message)
    return (WorkspaceWanted if failures.NO_WORKSPACE.search(error.message) else KeyRefused)(error.message)


def _get(endpoint: Endpoint, rest: str) -> httpx2.Response:
    anthropic = endpoint.dialect == "anthropic"
    headers = {"anthropic-version": ANTHROPIC_VERSION} if anthropic else {}
    headers |= endpoint.headers
    url = f"{endpoint.url.rstrip('/')}{'/v1' if anthropic else ''}/models{rest}"
    try:
        return httpx2.get(url, headers=headers, timeout=SECONDS, trust_env=not endpoint.loopback)
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        cause = one_line(str(error)) if isinstance(error, httpx2.NetworkError) else type(error).__name__
        raise CrewlineError(
            f"{endpoint.host} cannot be reached ({cause}). Check the address, the network, and that the server is up."
        ) from None


async def _call(name: str, agent: AgentConfig, settings: Settings) -> None:
    provider = connect(name, agent, settings)
    try:
        await provider.complete(Request("", (TRIAL_TOOL,), (Said("Say OK."),)))
    finally:
        await provider.close()
