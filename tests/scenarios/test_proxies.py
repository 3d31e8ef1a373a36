"""ALL_PROXY. Every address here leads to one of our own loopback servers."""

from urllib.parse import urlsplit

import httpx2
import pytest

from orchestrator.agents.tools.web import fetch
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings import proxies
from orchestrator.settings.load import load
from tests.servers.socks import SocksServer

PUBLIC = "93.184.215.14"  # only ever said to our own proxy, or to a transport that opens no socket


@pytest.fixture
def socks():
    with SocksServer() as server:
        yield server


def test_telegram_and_a_model_are_reached_through_socks(crew, socks):
    telegram, models = urlsplit(crew.tg.url).port, urlsplit(url := crew.config["agents"]["jim"]["base_url"]).port
    socks.routes = {("127.0.0.1", telegram): telegram, ("models.invalid", 80): models}
    crew.config["agents"]["jim"] |= {
        "base_url": url.replace(f"127.0.0.1:{models}", "models.invalid"),
        "api_key_env": "ANTHROPIC_API_KEY",
    }
    crew.env["ALL_PROXY"] = socks.url
    crew.script("jim", ["[DONE] It is 42."])
    crew.start().owner.say("/task add it up")
    crew.tg.wait_for("It is 42.")
    assert socks.asked == set(socks.routes)


async def test_fetch_gives_socks_the_address_that_it_checked(crew, socks, monkeypatch):
    async def resolve(host):
        return ["10.0.0.1" if host == "inner.invalid" else PUBLIC]

    def transport(proxy):
        if proxy == socks.url:
            return httpx2.AsyncHTTPTransport(proxy=proxy)
        return httpx2.MockTransport(lambda _: httpx2.Response(200, text="direct"))

    monkeypatch.setenv("ALL_PROXY", socks.url)
    monkeypatch.setenv("NO_PROXY", "near.invalid")
    crew.config["fetch"] = {"allow": ["inner.invalid"]}
    crew.save()
    web = fetch.Web(load(crew.env), resolve, transport)
    with pytest.raises(CrewlineError, match="could not be fetched"):
        await web.get("http://far.invalid/")
    socks.routes[PUBLIC, 80] = urlsplit(crew.tg.url).port
    assert (await web.get("http://far.invalid/")).body != b"direct" and socks.asked == {(PUBLIC, 80)}
    assert [(await web.get(f"http://{host}.invalid/")).body for host in ("near", "inner")] == [b"direct"] * 2


@pytest.mark.parametrize(
    "value", ["socks://127.0.0.1:1", "socks4://me:secret@127.0.0.1", "http://127.0.0.1:x", "http://"]
)
def test_a_proxy_that_cannot_be_used_is_named_and_not_shown(value):
    proxies.check({"ALL_PROXY": "socks5h://127.0.0.1:1", "https_proxy": "127.0.0.1:1", "HTTP_PROXY": ""})
    with pytest.raises(CrewlineError, match=r"^all_proxy is not a proxy") as raised:
        proxies.check({"all_proxy": value})
    assert "secret" not in str(raised.value)


def test_the_service_names_such_a_proxy(crew):
    done = crew.cli("run", ALL_PROXY="socks://127.0.0.1:1")
    assert done.returncode == 1 and done.stderr.startswith("ALL_PROXY is not a proxy")
