"""One contract for the three dialects, through the real SDKs."""

import json
import random
from dataclasses import replace

import pytest

from orchestrator.agents.providers.base import Reply, Request, Said, Stop, ToolCall, ToolResult, Usage
from orchestrator.protocol.signatures import ToolSpec
from tests.servers.models import Answer, Call, Fail, Raw, call

SPEND = ToolSpec("spend", "Pay someone.", {"type": "object", "properties": {"amount": {"type": "string"}}})
PAY = call("spend", amount="5.00")


def ask(*turns, system="You are Jim.", tools=(SPEND,)):
    return Request(system, tools, (Said("Buy it."), *turns))


def stored(reply):
    return replace(reply, native=json.loads(json.dumps(reply.native, sort_keys=True)))


def thoughts(seen):
    body = json.dumps(seen.body)
    return body.count('"signature"') + body.count('"encrypted_content"')


async def test_a_tool_call_and_its_result_make_the_round_trip(server, dial, model):
    server.script("m", [Answer("Paying.", [PAY]), "Paid."])
    provider = dial(model)
    first = await provider.complete(ask())
    [made] = first.calls
    assert (first.text, first.model, made.name, made.arguments) == ("Paying.", model, "spend", '{"amount": "5.00"}')

    second = await provider.complete(ask(stored(first), ToolResult(made.id, "ok"), Said("Hurry.")))
    assert (second.text, second.calls, second.stop) == ("Paid.", (), Stop.FINISHED)
    seen = server.requests[-1]
    assert (seen.system, seen.tools, seen.first, seen.last, seen.step) == (
        "You are Jim.",
        ["spend"],
        "Buy it.",
        "ok\nHurry.",
        1,
    )
    assert seen.turns == [("user", "Buy it."), ("assistant", "Paying."), ("tool", "ok"), ("user", "Hurry.")]
    assert thoughts(seen) == (0 if model == "openai-chat:m" else 1)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("anthropic:m", {"max_tokens": 77, "cache_control": {"type": "ephemeral"}}),
        ("openai:m", {"max_output_tokens": 77, "store": False}),
        ("openai-chat:m", {"max_tokens": 77}),
        ("openai-chat:gpt-6-luna", {"max_completion_tokens": 77}),
    ],
)
async def test_the_request_limits_its_output(server, dial, model, expected):
    server.script(model.partition(":")[2], ["Hi."])
    await dial(model, max_tokens=77).complete(ask(system="", tools=()))
    assert expected.items() <= server.requests[0].body.items()


@pytest.mark.parametrize("usage", [Usage(1000, 50, cache_read=600, cache_write=300), None])
async def test_usage_means_the_same_in_every_dialect(server, dial, model, usage):
    server.script("m", [Answer("Hi.", usage=usage)])
    assert (await dial(model).complete(ask())).usage == usage


@pytest.mark.parametrize("stop", ["truncated", "refused", "overflow"])
async def test_an_unfinished_reply_keeps_no_calls(server, dial, model, stop):
    server.script("m", [Answer("I was", [Call("spend", '{"amount": "5')], stop)])
    reply = await dial(model).complete(ask())
    assert (reply.stop, reply.calls, reply.native) == (Stop(stop), (), None)


async def test_a_completed_response_that_used_every_token_is_truncated(server, dial):
    server.script("m", [Answer("1. One", usage=Usage(22, 3))])
    assert (await dial("openai:m", max_tokens=3).complete(ask())).stop is Stop.TRUNCATED


async def test_a_reply_of_thoughts_alone_is_empty(server, dial, model):
    server.script("m", [Answer()])
    reply = await dial(model).complete(ask())
    assert (reply.text, reply.calls, reply.stop) == ("", (), Stop.FINISHED)


@pytest.mark.parametrize("words", ["prompt is too long: 9 tokens > 8", "This model's maximum context length is 8"])
async def test_an_overflow_can_arrive_as_a_400(server, dial, model, words):
    server.script("m", [Fail(400, message=words)])
    assert await dial(model).complete(ask()) == Reply("", stop=Stop.OVERFLOW, usage=Usage(), model=model)


async def test_a_paused_reply_is_sent_back_as_it_came(server, dial):
    server.script("m", [Answer("Looking.", stop="paused"), "Found.", "Bye."])
    provider = dial("anthropic:m")
    paused = await provider.complete(ask())
    resumed = await provider.complete(ask(paused))
    assert (paused.stop, server.requests[-1].turns[-1]) == (Stop.PAUSED, ("assistant", "Looking."))
    await provider.complete(ask(paused, resumed, Said("Thanks.")))
    assert thoughts(server.requests[-1]) == 2


async def test_thinking_is_left_out_once_what_preceded_it_has_changed(server, dial):
    server.script("m", ["One.", "Two."])
    provider = dial("anthropic:m")
    first = await provider.complete(ask())
    await provider.complete(ask(first, Said("More."), system="You are Ann."))
    assert thoughts(server.requests[-1]) == 0


async def test_missing_and_repeated_call_ids_are_replaced(server, dial, model):
    server.script("m", lambda seen: Answer(calls=[Call("spend", id=name) for name in ("", "same", "same")]))
    provider = dial(model)
    first = await provider.complete(ask())
    second = await provider.complete(ask(first, *(ToolResult(made.id, "ok") for made in first.calls)))
    assert len({made.id for made in first.calls + second.calls} - {""}) == 6


async def test_broken_arguments_reach_the_caller_but_not_the_server(server, dial):
    server.script("m", [Call("spend", "{amount: 5"), "Sorry."])
    provider = dial("openai-chat:m")
    reply = await provider.complete(ask())
    assert reply.calls[0].arguments == "{amount: 5"
    await provider.complete(ask(reply, ToolResult(reply.calls[0].id, "not JSON", failed=True)))
    assert server.requests[-1].last == "Error: not JSON"


async def test_lone_surrogates_are_replaced_both_ways(server, dial, model):
    server.script("m", ["b\udc00"])
    assert (await dial(model).complete(ask(Said("a\ud800 😀")))).text == "b\ufffd"
    assert server.requests[0].last.endswith("a\ufffd 😀")


async def test_a_loose_chat_server_is_understood_and_gets_its_reasoning_back(server, dial):
    loose = {
        "id": "functions.spend:0",
        "function": {"name": "spend", "arguments": {"amount": "5"}},
        "extra_content": {},
    }
    message = {"content": [{"type": "text", "text": "Hi."}], "tool_calls": [loose], "reasoning_content": "Hm."}
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 30}
    server.script("m", [Raw({"choices": [{"message": message}], "usage": usage})])
    reply = await dial("openai-chat:m").complete(ask())
    assert (reply.text, reply.usage) == ("Hi.", Usage(10, 20))
    assert reply.calls == (ToolCall("functions.spend:0", "spend", '{"amount": "5"}'),)
    assert (reply.native["reasoning_content"], reply.native["tool_calls"][0]["extra_content"]) == ("Hm.", {})


async def test_no_choices_is_an_empty_reply(server, dial):
    server.script("m", [Raw({"choices": []})])
    reply = await dial("openai-chat:m").complete(ask())
    assert (reply.text, reply.stop, reply.usage) == ("", Stop.FINISHED, None)


async def test_reasoning_that_is_not_encrypted_is_not_replayed(server, dial):
    message = {"type": "message", "id": "a", "role": "assistant", "content": [{"type": "output_text", "text": "Hi."}]}
    server.script("m", [Raw({"output": [{"type": "reasoning", "id": "rs", "summary": []}, message]})])
    reply = await dial("openai:m").complete(ask())
    assert (reply.text, reply.native) == ("Hi.", None)


@pytest.mark.parametrize("seed", range(8))
async def test_any_history_makes_a_valid_request(server, dial, seed):
    """Models take turns on one history, which is also fed junk and cut at random."""
    pick = random.Random(seed).choice
    texts = ["", " \n", "Hello.", "\ud83d", "nul\0"]
    ids = ["", "a", "a", "call_1", "call_2", "no good:1", "x" * 99]
    arguments = ["{}", "", "[1]", '{"a": NaN}', '{"a": "\\ud800"}', '{"a"']

    def answer(seen):
        calls = [
            Call(pick(["spend", "spend", "a.b", ""]), id=pick([None, None, "", "a"])) for _ in range(pick([0, 0, 1, 2]))
        ]
        stop = pick(["finished"] * 4 + ["truncated", "refused", "paused"])
        return Answer(pick(texts), calls, stop, thinks=pick([True, True, False]))

    providers = [dial(f"{dialect}:{name}") for dialect in ("anthropic", "openai", "openai-chat") for name in "mn"]
    server.script("m", answer)
    server.script("n", answer)
    provider, turns = pick(providers), []
    for _ in range(60):
        made = [each.id for turn in turns[-3:] for each in getattr(turn, "calls", ())]
        foreign = tuple(ToolCall(pick(ids), "spend", pick(arguments)) for _ in range(pick([0, 1, 2])))
        results = [ToolResult(each, pick(texts), pick([True, False])) for each in made or [pick(ids)]]
        turns += pick([[], [Said(pick(texts))], results, results[::-1], [Reply(pick(texts), foreign, model="other")]])
        turns = pick([turns] * 9 + [turns[3:]])
        provider = pick([provider] * 12 + providers)
        turns.append(stored(await provider.complete(Request("Be brief.", (SPEND,), tuple(turns)))))
    assert server.refusals == []
