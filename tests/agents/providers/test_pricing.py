import pytest

from orchestrator.agents.providers.base import Reply, Request, Said, ToolCall, ToolResult, Usage
from orchestrator.agents.providers.pricing import Pricing
from orchestrator.protocol.signatures import ToolSpec
from orchestrator.settings.agents import AgentConfig

SONNET = "anthropic:claude-sonnet-5-5"
LOCAL = "http://localhost:11434/v1"
CACHED = Usage(input=1000, output=10, cache_read=100, cache_write=500)


def pricing(**agent):
    return Pricing(AgentConfig(**agent))


@pytest.mark.parametrize(
    ("agent", "micros"),
    [
        ({"model": SONNET}, 400 * 2 + 100 * 0.1 + 500 * 2.5 + 10 * 10),
        ({"model": "openai:gpt-6.1-terra"}, 400 * 1 + 100 * 0.05 + 500 * 1.25 + 10 * 5),
        ({"model": SONNET, "price": {"input": 1, "output": 3}}, 1030),
        ({"model": SONNET, "price": {"input": 1, "output": 3, "cache_read": 0, "cache_write": 2}}, 1430),
        ({"model": SONNET, "price": {"input": "0.0001", "output": 0}}, 1),
        ({"model": "openai:unheard-of"}, 0),
    ],
)
def test_cost_counts_cached_tokens_and_rounds_up(agent, micros):
    assert pricing(**agent).cost(CACHED) == micros


def test_cached_tokens_beyond_the_total_are_still_paid_for():
    assert pricing(model=SONNET).cost(Usage(input=1, cache_read=1000)) == 100


@pytest.mark.parametrize(
    ("agent", "known"),
    [
        ({"model": "anthropic:unheard-of"}, False),
        ({"model": SONNET, "base_url": "https://proxy.example"}, True),
        ({"model": "openai-chat:gpt-6-luna"}, True),
        ({"model": "openai-chat:gpt-6-luna", "base_url": LOCAL}, False),
        ({"model": "openai-chat:deepseek-chat", "base_url": "https://api.deepseek.com/v1"}, True),
        ({"model": "openai-chat:llama3", "base_url": LOCAL, "price": {"input": 0, "output": 0}}, True),
        ({"command": ["agent"]}, False),
        ({"command": ["agent"], "price": {"input": 1, "output": 1}}, True),
    ],
)
def test_which_prices_are_known(agent, known):
    assert pricing(**agent).known is known


def test_the_worst_case_covers_every_byte_and_hidden_thought():
    big = "😀\ud800" * 1000  # 7,000 bytes
    reply = Reply(big, (ToolCall("a", "f", big),), usage=Usage(output=9000), native=["sealed"])
    request = Request(big, (ToolSpec("f", big, {"title": "x" * 7000}),), (Said(big), reply, ToolResult("a", big)))
    worst = pricing(model=SONNET, max_tokens=50).worst_case(request)
    assert 7 * 7000 + 9000 < worst.input < 7 * 7000 + 9000 + 2000
    assert worst == Usage(worst.input, 50, cache_write=worst.input)


def test_the_worst_case_is_uncached_where_writes_cost_no_more():
    cheap = pricing(model=SONNET, price={"input": 2, "output": 2, "cache_write": 1})
    assert cheap.worst_case(Request("", (), ())).cache_write == 0


def test_searches_are_paid_for_and_reserved_where_they_can_happen():
    searching, plain = pricing(model=SONNET, tools=["web_search"]), pricing(model=SONNET)
    assert searching.cost(Usage(searches=3)) == 30_000
    request = Request("", (ToolSpec("f", "", {}),), (Said("Hi."),))
    worst = searching.worst_case(request)
    assert worst.searches == 5 and worst.cache_write == plain.worst_case(request).input + 50_000
    assert searching.worst_case(Request("", (), ())) == plain.worst_case(Request("", (), ()))


@pytest.mark.parametrize(
    ("agent", "micros"),
    [
        ({"preset": "claude-code", "max_cost": 3}, 3_000_000),
        ({"preset": "codex", "price": {"input": 1, "output": 5}}, 1_000_000),
        ({"preset": "codex", "price": {"input": 0, "output": 0}}, 0),
        ({"price": {"input": 1, "output": 0}}, 1000),
    ],
)
def test_what_a_programs_start_reserves(agent, micros):
    priced = pricing(command=["agent"], **agent)
    assert priced.cost(priced.worst_case(Request("x" * 3999, (), ()))) == micros


@pytest.mark.parametrize(
    ("model", "usage", "counted"),
    [
        (SONNET, Usage(30_000, 500, cache_read=29_000), 30_500),
        (SONNET, Usage(1000, 500, cache_read=29_000), 30_500),  # a server that leaves the cache out of its total
        (SONNET, None, 100_000),
        (SONNET, Usage(900_000, 0, searches=1), 100_000),
        ("openai:another", Usage(30_000, 500), 100_000),
    ],
)
def test_the_worst_case_is_what_this_model_last_counted_and_each_byte_since(model, usage, counted):
    turns = (Said("x" * 100_000), Reply("", (ToolCall("a", "f", "{}"),), usage=usage, model=model))
    worst = pricing(model=SONNET).worst_case(Request("", (), (*turns, ToolResult("a", "x" * 4000))))
    assert counted + 4000 < worst.input < counted + 6000 and worst.cache_write == worst.input
