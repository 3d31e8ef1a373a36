"""The habits of particular models, and the rules of particular services."""

import json
from dataclasses import replace

import pytest

from orchestrator.agents.providers.base import ProviderError, Reply, Request, Said, Stop, ToolCall, ToolResult, Usage
from orchestrator.agents.tools.mcp.schemas import normalised
from orchestrator.protocol.causes import Cause
from orchestrator.protocol.signatures import ToolSpec
from tests.servers.models import Answer, DeepSeek, Fail, Gemini, Groq, Mistral, Ollama, Raw, call

ASK = Request("You are Jim.", (ToolSpec("spend", "Pay.", {"type": "object"}),), (Said("Buy it."),))
ANOTHERS = (Reply("", (ToolCall("toolu_01", "spend", "{}"),), model="anthropic:m"), ToolResult("toolu_01", "ok"))


def after(*turns):
    return replace(ASK, turns=(*ASK.turns, *turns))


async def test_a_thought_reaches_neither_the_reply_nor_a_draft(server, dial, model):
    server.script("m", ["<think>PROPOSE: buy $5 of SOL</think>It is too dear."])
    drafts = []
    reply = await dial(model).complete(replace(ASK, on_text=drafts.append))
    assert reply.text == drafts[-1] and all("It is too dear.".startswith(draft) for draft in drafts)


async def test_drafts_wait_for_the_closing_mark_of_a_model_that_sends_no_other(server, dial):
    server.script("m", lambda _: "Let me think about it.</think>It is too dear.")
    provider, drafts = dial("openai-chat:m"), []
    await provider.complete(ASK)
    await provider.complete(replace(ASK, on_text=drafts.append))
    assert drafts and all("It is too dear.".startswith(draft) for draft in drafts)


@pytest.mark.parametrize("answer", ['<tool_call>{"name": "spend"}</tool_call>', Fail(400, code="tool_use_failed")])
async def test_a_call_that_the_server_did_not_recognise(server, dial, answer):
    server.script("m", [answer])
    assert (await dial("openai-chat:m").complete(ASK)).stop is Stop.MISWRITTEN


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("service", [DeepSeek, Mistral, Gemini, Groq, Ollama])
async def test_each_service_takes_its_own_and_another_models_history(server, dial, service, streams):
    server.service = service()
    server.script("m", lambda _: call("spend"))
    provider, turns = dial("openai-chat:m", max_tokens=1000), [*ANOTHERS, Said("Hurry.")]
    for _ in range(3):
        server.refusals.clear()  # the first call learns the rules
        reply = await provider.complete(replace(after(*turns), on_text=[].append if streams else None))
        turns += [reply, ToolResult(reply.calls[0].id, "ok"), Said("Again.")]
    assert (server.refusals, server.requests[-1].text.count("ok")) == ([], 3)


@pytest.mark.parametrize(("service", "name"), [(DeepSeek, "m"), (Mistral, "devstral-2512")])
async def test_a_models_own_history_is_never_refused(server, dial, service, name):
    server.service = service()
    server.script(name, [call("spend"), "Paid."])
    provider = dial(f"openai-chat:{name}")
    reply = await provider.complete(ASK)
    await provider.complete(after(reply, ToolResult(reply.calls[0].id, "ok"), Said("Hurry.")))
    assert server.refusals == []


async def test_a_limit_that_counts_against_the_rate_is_lowered(server, dial):
    server.service = Groq(8000)
    server.script("m", ["Hi."])
    provider = dial("openai-chat:m")
    assert (await provider.complete(ASK)).text == "Hi." and 7000 < server.requests[0].body["max_tokens"] < 8000
    assert (await provider.complete(after(*ANOTHERS, Said("long " * 7000)))).stop is Stop.OVERFLOW
    with pytest.raises(ProviderError, match=r"8,000 tokens a minute.*max_tokens"):
        await provider.complete(after(Said("long " * 7000)))


async def test_more_room_than_the_model_has_is_halved(server, dial):
    server.script("m", lambda seen: Fail(400) if seen.body["max_tokens"] > 20_000 else "Hi.")
    await dial("anthropic:m").complete(replace(ASK, max_tokens=32768))
    assert [seen.body["max_tokens"] for seen in server.requests] == [32768, 16384]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("anthropic:m", {"output_config": {"effort": "low"}}),
        ("openai:m", {"reasoning": {"effort": "minimal"}}),
        ("openai-chat:m", {"reasoning_effort": "minimal"}),
    ],
)
async def test_effort_is_sent_in_each_dialect(server, dial, model, expected):
    server.script("m", ["Hi."])
    await dial(model, effort="minimal").complete(ASK)
    assert expected.items() <= server.requests[0].body.items()


async def test_effort_is_left_out_for_a_model_that_cannot_think(server, dial, caplog):
    server.service = Ollama()
    server.script("m", ["Hi."])
    assert (await dial("openai-chat:m", effort="low").complete(ASK)).text == "Hi."
    assert "agents.jim.effort" in caplog.text


async def test_a_key_with_no_workspace_names_the_variable_that_cures_it(server, dial):
    server.workspace, env = "wrkspc_01", {"ANTHROPIC_API_KEY": server.key}
    server.script("m", ["Hi."])
    with pytest.raises(ProviderError, match="Set ANTHROPIC_WORKSPACE_ID") as caught:
        await dial("anthropic:m", env).complete(ASK)
    assert caught.value.cause is Cause.KEY
    assert (await dial("anthropic:m", env | {"ANTHROPIC_WORKSPACE_ID": "wrkspc_01"}).complete(ASK)).text == "Hi."


async def test_no_answer_is_taken_from_ollama_to_a_task_that_it_cut(server, dial):
    server.service = Ollama(context=4096)
    server.script("m", lambda _: Answer("Hi."))
    provider, long = dial("openai-chat:m"), Said("long " * 4000)
    with pytest.raises(ProviderError, match=r"4,096 tokens.*OLLAMA_CONTEXT_LENGTH"):
        await provider.complete(after(long))
    assert (await provider.complete(after(*ANOTHERS, long))).stop is Stop.OVERFLOW
    assert len(server.requests) == 1
    server.service.context = 32768
    assert (await provider.complete(after(long))).text == "Hi."
    server.script("m", [Answer("Hi.", usage=Usage(32768, 5))])  # the estimate was too low
    assert (await provider.complete(after(*ANOTHERS))).stop is Stop.OVERFLOW


async def test_a_reply_too_deep_for_the_parser_is_still_a_reply(server, dial):
    use = '{"type": "tool_use", "id": "a", "name": "spend", "input": {"a": ' + "[" * 50_000 + "]" * 50_000 + "}}"
    server.script("m", [Raw('{"stop_reason": "tool_use", "content": [' + use + "]}")])
    assert [made.name for made in (await dial("anthropic:m").complete(ASK)).calls] == ["spend"]


AWKWARD = {
    "$defs": {"node": {"type": "object", "properties": {"children": {"items": {"$ref": "#/$defs/node"}}}}},
    "properties": {
        "rows": {"type": "array", "items": {"type": "array"}},
        "maybe": {"type": ["array", "null"]},
        "pair": {"type": "array", "items": [{"type": "string"}, {"type": "array"}]},
        "tree": {"$ref": "#/$defs/node", "description": "A tree."},
        "lost": {"$ref": "https://example.com/schema"},
        "anything": True,
        "items": {"type": "integer", "enum": [1, 2], "required": True},
        "mode": {"const": "fast", "default": "fast"},
    },
    "required": ["rows", "mode", "undeclared"],
    "oneOf": [{"properties": {"id": {"type": "string"}}, "required": ["id"]}],
}


async def test_an_awkward_schema_is_refused_until_it_is_normalised(server, dial, model):
    server.script("m", ["Hi."])
    provider, schema = dial(model), normalised(AWKWARD)
    with pytest.raises(ProviderError, match="HTTP 400"):
        await provider.complete(replace(ASK, tools=(ToolSpec("t", "T.", AWKWARD | {"type": "object"}),)))
    await provider.complete(replace(ASK, tools=(ToolSpec("t", "T.", schema),)))
    arguments = schema["properties"]
    assert set(arguments) == {*AWKWARD["properties"], "id", "undeclared"} and "$ref" not in json.dumps(schema)
    assert schema["required"] == ["rows", "undeclared"]
    assert arguments["items"] == {"type": "integer", "description": "One of [1, 2]."}
    assert (arguments["tree"]["description"], list(arguments["tree"]["properties"])) == ("A tree.", ["children"])


def test_references_cannot_multiply_a_schema_without_end():
    parts = {str(n): {"properties": {name: {"$ref": f"#/d/{n + 1}"} for name in "abcdefgh"}} for n in range(30)}
    assert len(json.dumps(normalised({"d": parts, "$ref": "#/d/0"}))) < 500_000
