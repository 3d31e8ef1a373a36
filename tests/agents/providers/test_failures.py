import socket
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from orchestrator.agents.providers.base import ProviderError, Request, Said
from orchestrator.protocol.causes import Cause
from orchestrator.protocol.signatures import ToolSpec
from tests.servers.models import Cut, Fail, Raw


async def failure(provider):
    with pytest.raises(ProviderError) as caught:
        await provider.complete(Request("", (ToolSpec("spend", "Pay.", {"type": "object"}),), (Said("Hi."),)))
    assert "\n" not in str(caught.value)
    return caught.value


@pytest.mark.parametrize(
    ("answer", "cure"),
    [
        (Fail(400, message="Bad\nfield."), "(Bad field). Check agents.jim.model and max_tokens"),
        (Fail(400, message="Your credit balance is too low"), "out of credit"),
        (Fail(402), "out of credit"),
        (Fail(403), "Give the key access"),
        (Fail(404), "agents.jim.model and base_url"),
        (Fail(413), "too large"),
        (Fail(429, code="insufficient_quota"), "out of credit"),
        (Fail(429, code="enforced_spend_limit_reached"), "out of credit"),
        (Raw("", 301), "base_url"),
    ],
)
async def test_a_refusal_is_no_outage_and_names_its_cure(server, dial, model, answer, cure):
    server.script("m", [answer])
    error = await failure(dial(model))
    assert cure in str(error)
    assert (error.outage, error.maybe_billed) == (False, False)


@pytest.mark.parametrize(
    ("answer", "wait"),
    [
        (Fail(408), None),
        (Fail(409, "soon"), None),
        (Fail(429, 7), 7),
        (Fail(500, "inf"), None),
        (Fail(503, "Wed, 21 Oct 2015 07:28:00 GMT"), 0),
        (Fail(529), None),
        (Raw("<html>\nBad gateway", 502), None),
    ],
)
async def test_an_outage_is_reported_after_one_call(server, dial, model, answer, wait):
    server.script("m", lambda seen: answer)
    error = await failure(dial(model))
    assert (error.outage, error.maybe_billed, error.retry_after, len(server.requests)) == (True, False, wait, 1)


@pytest.mark.parametrize(
    "answer",
    [Cut(), Raw("<html>Sign in"), Raw(b"\xff"), Raw(""), Raw([]), Raw({}), Raw({"error": {"message": "Upstream"}})],
)
async def test_a_lost_answer_may_have_been_billed(server, dial, model, answer):
    server.script("m", [answer])
    error = await failure(dial(model))
    assert (error.outage, error.maybe_billed) == (True, True)


def gemini(status, message, *details):
    return Raw([{"error": {"code": status, "message": message, "status": "X", "details": details}}], status)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Fail(400, message="Your credit balance is too low"), Cause.CREDIT),
        (Fail(400, message="You have reached your specified workspace API usage limits."), Cause.CREDIT),
        (Fail(400, code="blocked_api_access"), Cause.CREDIT),
        (Fail(402, message="Insufficient Balance"), Cause.CREDIT),
        (Fail(403, message="Key limit exceeded"), Cause.CREDIT),
        (gemini(429, "Your prepayment credits are depleted."), Cause.CREDIT),
        (Fail(401), Cause.KEY),
        (gemini(400, "API key not valid. Please pass a valid API key."), Cause.KEY),
        (Fail(404, code="model_not_found"), Cause.MODEL),
        (Fail(400, code="model_decommissioned"), Cause.MODEL),
        (Fail(400, message="Model Not Exist"), Cause.MODEL),
        (Fail(400, message="a/b is not a valid model ID"), Cause.MODEL),
        (Raw({"object": "error", "message": "Invalid model: m", "type": "invalid_model"}, 400), Cause.MODEL),
        (Fail(403), Cause.MODEL),
        (Fail(402, 5), Cause.BUSY),
        (Fail(529), Cause.BUSY),
        (gemini(429, "You exceeded your current quota, please check your plan and billing details."), Cause.BUSY),
        (Fail(500), Cause.UNCLEAR),
        (Raw({"error": {"message": '{"error": {"message": "Upstream"}}'}}, 502), Cause.UNCLEAR),
        (Raw({"error": {"trace": [1]}}, 500), Cause.UNCLEAR),
        (Fail(403, message="This model requires moderation, and your input was flagged"), None),
        (Fail(429, message="Request too large for m on tokens per min (TPM): Limit 30000, Requested 40000."), None),
        (Raw({"error": {"message": "Bad call", "failed_generation": "Your credit balance is 5."}}, 400), None),
    ],
)
async def test_a_failure_is_the_providers_or_the_requests_and_shows_no_json(server, dial, answer, cause):
    server.script("m", [answer])
    error = await failure(dial("openai-chat:m"))
    assert error.cause is cause and "{" not in str(error)


async def test_a_wait_is_read_from_geminis_body_or_from_a_date(server, dial):
    wait = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "43.5s"}
    date = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    server.script("m", [gemini(429, "Slow down.", wait), Fail(429, date)])
    error = await failure(dial("openai-chat:m"))
    assert (error.retry_after, str(error)) == (43.5, "openai-chat:m is unavailable: HTTP 429 (Slow down).")
    assert 3000 < (await failure(dial("openai-chat:m"))).retry_after <= 3600


async def test_a_failed_response_gives_its_reason(server, dial):
    server.script("m", [Raw({"status": "failed", "output": [], "error": {"code": "server_error", "message": "Oops"}})])
    assert "(Oops)" in str(await failure(dial("openai:m")))


async def test_a_silent_server_times_out(server, dial, model):
    release = threading.Event()
    server.script("m", lambda seen: release.wait() and "Late.")
    error = await failure(dial(model, timeout=timedelta(seconds=0.3)))
    release.set()
    assert (error.outage, error.maybe_billed, "agents.jim.timeout" in str(error)) == (True, True, True)


async def test_a_server_that_is_down_has_billed_nothing(dial, model):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        error = await failure(dial(model, base_url=f"http://ann:hunter2@127.0.0.1:{deaf.getsockname()[1]}"))
    assert (error.outage, error.maybe_billed) == (True, False)
    assert "cannot be reached at 127.0.0.1" in str(error)
    assert "hunter2" not in str(error)


async def test_a_wrong_key_is_named_by_its_variable(dial, model):
    error = await failure(dial(model, {"MINE": "sk-wrong-0123456789"}, api_key_env="MINE"))
    assert "Set MINE" in str(error)
    assert "sk-" not in str(error)
    assert not error.outage


async def test_an_echoed_key_is_hidden(server, dial, model):
    server.script("m", [Fail(403, message=f"{server.key} is suspended")])
    assert server.key not in str(await failure(dial(model, {"MINE": server.key}, api_key_env="MINE")))


async def test_tools_refused_on_chat_completions_point_to_responses(dial):
    assert '"openai:gpt-6-sol"' in str(await failure(dial("openai-chat:gpt-6-sol")))
