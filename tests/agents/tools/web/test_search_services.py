import pytest

from orchestrator.ledger.money import searches
from orchestrator.protocol.errors import CrewlineError
from tests.servers.engines import KEY, Engine

JIM = {"tools": ["web_search"]}
KEYS = {"BRAVE_API_KEY": KEY, "TAVILY_API_KEY": KEY}


@pytest.mark.parametrize("service", ["searxng", "brave", "tavily"])
async def test_each_service_finds_pages(bench, service):
    with Engine(service) as engine:
        await bench.start(jim=JIM, search=engine.table, variables=KEYS)
        found = await bench.ok("search_web", query="Käse &\nbolts?")
        assert (found, engine.queries) == ("1. Bolts & nuts\nhttps://shop.example/b\n12 cents", ["Käse & bolts?"])
        engine.found *= 30
        assert (await bench.ok("search_web", query="bolts")).count("https://") == 8
        engine.found = []
        assert "Nothing was found" in await bench.ok("search_web", query="bolts")
        assert "1 to 50 words" in await bench.error("search_web", query="bolts " * 51)


@pytest.mark.parametrize(
    ("service", "fault", "words", "rings"),
    [
        ("brave", None, "refuses the key in BRAVE_API_KEY", True),
        ("tavily", None, "refuses the key in TAVILY_API_KEY", True),
        ("tavily", (432, {}), "used up", True),
        ("searxng", (403, "Forbidden"), "search.formats", True),
        ("searxng", (200, "<html>"), "Check search.url", True),
        ("searxng", (200, {"results": [], "unresponsive_engines": [["one", "CAPTCHA"]]}), "one: CAPTCHA", False),
        ("brave", (429, {}), "Try again later", False),
        ("brave", (500, "No: a-mistyped-key"), "status 500", False),
    ],
)
async def test_a_failure_is_named_and_rings_once_if_only_the_owner_can_cure_it(bench, service, fault, words, rings):
    with Engine(service) as engine:
        engine.fault = fault
        await bench.start(jim=JIM, search=engine.table, variables=dict.fromkeys(KEYS, "a-mistyped-key"))
        for _ in range(2):
            said = await bench.error("search_web", query="bolts")
            assert words in said and "mistyped" not in said
        assert len(bench.desk.messages("cannot search", words)) == rings


async def test_paid_searches_stop_at_the_days_number(bench):
    with Engine("brave") as engine:
        await bench.start(jim=JIM, search=engine.table | {"per_day": 1}, variables=KEYS)
        await bench.ok("search_web", query="bolts")
        assert "search.per_day" in await bench.error("search_web", query="nuts")
        assert engine.queries == ["bolts"]


def test_the_number_is_renewed_only_by_a_whole_day(desk):
    desk.configure(search={"service": "brave", "per_day": 1})
    taken = []
    for wait in ("1s", "23h", "1h"):
        desk.advance(wait)
        taken.append(desk.write(searches.take_one))
    assert taken == [True, False, True]


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"search": {"service": "searxng"}}, "needs a url"),
        ({"search": {"url": "http://localhost:8888"}}, "search.service is missing"),
        ({"search": {"service": "brave"}}, "add BRAVE_API_KEY to .env"),
        ({"search": {"service": "brave"}, "variables": KEYS, "jim": {"env": ["BRAVE_API_KEY"]}}, "itself uses"),
    ],
)
async def test_a_mistake_stops_the_start(bench, config, words):
    with pytest.raises(CrewlineError, match=words):
        bench.settings(**config)
