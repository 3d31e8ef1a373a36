"""A streamed call gives what the same call gives without streaming, or nothing."""

import json
from dataclasses import replace

import pytest

from orchestrator.agents.providers.base import ProviderError, Request, Said, ToolResult, Usage
from orchestrator.agents.providers.streams import CompletionStream
from orchestrator.protocol.signatures import ToolSpec
from tests.servers.models import Answer, Fail, ModelServer, Raw, Streamed, call

ASK = Request("You are Jim.", (ToolSpec("spend", "Pay.", {"type": "object"}),), (Said("Buy it."),))
PAYING = Answer(
    "Paying\u2028now, 👍 twice.", [call("spend", amount="5.00"), call("spend")], usage=Usage(900, 40, 500, 100)
)


def streamed(request=ASK, texts=None):
    return replace(request, on_text=([] if texts is None else texts).append)


@pytest.mark.parametrize("answer", [PAYING, replace(PAYING, stop="truncated"), Answer("No.", stop="refused")])
async def test_the_reply_is_the_same_with_its_usage_and_thinking(server, dial, model, answer):
    with ModelServer() as twin:
        twin.script("m", [answer])
        plain = await dial(model, base_url=twin.base_url(model)).complete(ASK)
    server.script("m", [answer, "Done."])
    provider, texts = dial(model), []
    reply = await provider.complete(streamed(texts=texts))
    assert reply == plain and server.requests[0].body["stream"]
    if answer.calls:
        assert len(texts) > 1 and texts[-1] == answer.text
    results = (ToolResult(made.id, "ok") for made in reply.calls)
    assert (await provider.complete(replace(ASK, turns=(*ASK.turns, reply, *results)))).text == "Done."


@pytest.mark.parametrize("model", ["anthropic:m", "openai:m"])
async def test_searches_and_their_sources_survive_streaming(server, dial, model):
    server.script("m", [Answer("It costs 5.", found=["https://example.com/a"])])
    reply = await dial(model, tools=["web_search"]).complete(streamed())
    assert (reply.text, reply.usage.searches) == ("It costs 5. (https://example.com/a)", 1)


@pytest.mark.parametrize(("fault", "said"), [("error", "Overloaded"), ("cut", "dropped"), ("close", "ended early")])
async def test_a_broken_stream_is_an_outage_and_gives_no_call(server, dial, model, fault, said):
    server.script("m", [Streamed(PAYING, fault)])
    with pytest.raises(ProviderError, match=said) as caught:
        await dial(model).complete(streamed())
    assert caught.value.outage and caught.value.maybe_billed


@pytest.mark.parametrize(
    "first", [[Fail(400, message="You must be verified to stream."), "Hi."], [Answer("Hi.", usage=None)]]
)
async def test_a_server_that_streams_badly_is_not_asked_to_again(server, dial, model, first):
    server.script("m", [*first, "Again."])
    provider = dial(model)
    assert [(await provider.complete(streamed())).text for _ in range(2)] == ["Hi.", "Again."]
    assert ["stream" in seen.body for seen in server.requests] == [True, *[False] * len(first)]


async def test_a_server_may_ignore_the_wish_for_a_stream(server, dial):
    server.script("m", [Raw({"choices": [{"message": {"content": "Hi."}}]})])
    assert (await dial("openai-chat:m").complete(streamed())).text == "Hi."


async def test_the_habits_of_compatible_servers_are_understood_at_any_chunk_size():
    def made(id, arguments):
        return {"index": 0, "id": id, "function": {"name": "f", "arguments": arguments}}

    deltas = [{"role": "assistant", "reasoning_content": part} for part in ("Hm", "m é.")]
    deltas += [{"tool_calls": [part]} for part in (made("a", "{"), made("a", "}"), made("b", "{}"))]
    events = [{"choices": [{"delta": delta}]} for delta in deltas] + [{"choices": [{"finish_reason": "stop"}]}]
    wire = "".join(f": alive\r\n\r\ndata:{json.dumps(event, ensure_ascii=False)}\r\n\r\n" for event in events)

    async def chunks():
        for byte in f"{wire}data: [DONE]\n\n".encode():
            yield bytes([byte])

    message = (await CompletionStream().read(chunks(), print))["choices"][0]["message"]
    assert message == {
        "role": "assistant",
        "reasoning_content": "Hmm é.",
        "tool_calls": [made("a", "{}"), made("b", "{}")],
    }
