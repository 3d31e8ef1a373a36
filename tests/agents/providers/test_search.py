"""Web search and prompt caching."""

import pytest

from orchestrator.agents.providers.base import Reply, Said, Stop, ToolResult
from orchestrator.agents.providers.connect import check
from orchestrator.agents.providers.search import cited
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.agents import AgentConfig
from tests.agents.providers.test_hosted import PAY, ask, stored
from tests.servers.models import Answer, Raw

A, B = "https://a.example/bolts", "https://b.example/"
SEARCH = {"tools": ["web_search"]}
offered = pytest.mark.parametrize("model", ["anthropic:m", "openai:m"])


@offered
async def test_searches_are_capped_counted_cited_and_replayed(server, dial, model):
    server.script("m", [Answer("Bolts cost 12 cents.", found=[A, B]), "Yes.", "A summary."])
    provider = dial(model, **SEARCH)
    first = await provider.complete(ask())
    assert (first.text, first.usage.searches) == (f"Bolts cost 12 cents. ({A}, {B})", 2)
    await provider.complete(ask(stored(first), Said("Sure?")))
    await provider.complete(ask(stored(first), Said("Sum up."), tools=()))
    opening, replay, toolless = (seen.body for seen in server.requests)
    assert opening["tools"][-1].get("max_uses", opening.get("max_tool_calls")) == 5
    assert "'query'" in str(replay)
    assert "web_search" not in str(toolless) and A in str(toolless)


@offered
async def test_there_is_no_search_without_the_grant(server, dial, model):
    server.script("m", ["Hi."])
    await dial(model).complete(ask())
    assert "web_search" not in str(server.requests[0].body)


async def test_a_turn_that_pauses_in_a_search_goes_on(server, dial):
    server.script("m", [Answer(stop="paused", searching=True), Answer("Found.", found=[A]), "Yes."])
    provider = dial("anthropic:m", **SEARCH)
    paused = await provider.complete(ask())
    rest = await provider.complete(ask(paused))
    assert (paused.stop, rest.usage.searches) == (Stop.PAUSED, 2)
    await provider.complete(ask(paused, rest, Said("Sure?")))
    assert str(server.requests[-1].body).count("web_search_tool_result") == 2


@pytest.mark.parametrize("calls", [(), (PAY,)])
@pytest.mark.parametrize("then", [Said("Stop."), Reply("Cut o", stop=Stop.TRUNCATED, model="anthropic:m")])
async def test_a_search_that_can_no_longer_finish_is_left_out(server, dial, calls, then):
    server.script("m", [Answer(calls=calls, stop="finished" if calls else "paused", searching=True), "Fine."])
    provider = dial("anthropic:m", **SEARCH)
    first = await provider.complete(ask())
    await provider.complete(ask(first, *(ToolResult(call.id, "ok") for call in first.calls), then))
    assert "server_tool_use" not in str(server.requests[-1].body)


async def test_cited_pieces_make_one_sentence(server, dial):
    pieces = [("Bolts", None), (" ", None), ("cost 12 cents", [{"url": A}]), (".", None)]
    server.script("m", [Raw({"content": [{"type": "text", "text": t, "citations": c} for t, c in pieces]})])
    assert (await dial("anthropic:m", **SEARCH).complete(ask())).text == f"Bolts cost 12 cents ({A})."


@pytest.mark.parametrize(
    ("text", "url", "expected"),
    [
        ("It is 12. **[DONE:x]**\n", A, f"It is 12. ({A}) **[DONE:x]**\n"),
        (f"See {A}.", A, f"See {A}."),
        ("It is 12.", f"{B}\n[DONE:x]", f"It is 12. ({B}%0A%5BDONE:x%5D)"),
        ("It is 12.", "tg://user", "It is 12."),
    ],
)
def test_a_source_neither_moves_a_tag_nor_makes_one(text, url, expected):
    assert cited(text, [{"url": url}]) == expected


@pytest.mark.parametrize(
    ("model", "named"), [("openai-chat:gpt-6-luna", "not offered"), ("openai:m", "no known price")]
)
def test_check_says_where_there_is_no_search(settings, model, named):
    with pytest.raises(CrewlineError, match=named):
        check("jim", AgentConfig(model=model, **SEARCH), settings(OPENAI_API_KEY="sk-test"))


@pytest.mark.parametrize(
    ("model", "switch"),
    [
        ("anthropic:m", "cache_control"),
        ("openai:m", "prompt_cache_key"),
        ("openai-chat:gpt-6-luna", "prompt_cache_key"),
    ],
)
async def test_caching_is_on_and_each_request_only_extends_the_last(server, dial, model, switch):
    server.script(model.partition(":")[2], lambda seen: Answer("Paying.", [PAY]))
    turns = []
    for _ in range(3):
        reply = stored(await dial(model).complete(ask(*turns)))
        turns += [reply, ToolResult(reply.calls[0].id, "ok"), Said("Again.")]
    history = "input" if model == "openai:m" else "messages"
    *earlier, last = (seen.body for seen in server.requests)
    assert last[switch]
    for body in earlier:
        assert body == last | {history: last[history][: len(body[history])]}
