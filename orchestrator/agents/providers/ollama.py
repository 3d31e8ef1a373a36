"""Ollama's real context size. It drops the oldest messages of a longer request without a word, the task among them."""

from contextlib import suppress

import httpx2

from orchestrator.agents.providers.endpoint import Endpoint

FINGERPRINT = "fp_ollama"  # in each of its replies
SECONDS = 5
ADVISED_TOKENS = 16_000
CURE = "Start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more, or raise Context length in its app."


def context_size(endpoint: Endpoint) -> int | None:
    """The tokens that the model was loaded with. None if it is not loaded, or the server is not Ollama."""
    url = f"{endpoint.url.rstrip('/').removesuffix('/v1')}/api/ps"
    with suppress(httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError):
        response = httpx2.get(url, headers=endpoint.headers, timeout=SECONDS, trust_env=not endpoint.loopback)
        for loaded in response.json()["models"]:
            if loaded["name"].lower().removesuffix(":latest") == endpoint.model.lower().removesuffix(":latest"):
                return int(loaded["context_length"]) or None
    return None


def limits(size: int) -> dict[str, int]:
    """An agent's settings for a context of this size, which leave room for a reply and for a summary."""
    return {"context_tokens": min(size * 2 // 3, 100_000), "max_tokens": min(size // 4, 8192)}
