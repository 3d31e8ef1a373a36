"""Names and other addresses meet only an injected resolver and transport. Real requests go to our own server."""

import gzip
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from orchestrator.agents.host import addresses
from orchestrator.agents.tools.documents import web_page
from orchestrator.agents.tools.web import fetch
from orchestrator.protocol.errors import CrewlineError
from tests.servers.serving import serving
from tests.support import papers

PUBLIC, OTHER = "93.184.216.34", "93.184.216.35"
HTML = """<title>Prices</title><style>p {}</style><![odd]><script>let a = "<p>"</script>
<h1>Käse &amp;  bread</h1><ul><li>See <a href="/more">more</a></ul><table><tr><td>bolts<td>0.12</table><pre>a
  b</pre>AT&T"""


@pytest.fixture
def site():
    pages, asked, closing = {}, [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.headers)
            status, headers, body = pages[self.path]
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            closing.wait() if body is None else self.wfile.write(body)

        def log_message(self, *_):
            pass

    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as server:
        server.pages, server.asked, server.url = pages, asked, f"http://127.0.0.1:{server.server_port}"
        yield server
        closing.set()


def offline(settings, names, answer=lambda request: httpx2.Response(200)):
    """A Web that cannot open a socket, and the list of what it would have sent."""
    sent = []

    async def resolve(host):
        return names[host].pop(0) if isinstance(names[host][0], list) else names[host]

    return fetch.Web(settings, resolve, lambda proxy: httpx2.MockTransport(lambda r: sent.append(r) or answer(r))), sent


def test_which_addresses_are_public():
    inner = """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.192 224.0.0.1 240.0.0.1
    :: ::1 fe80::1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::
    2001::1"""
    assert list(filter(addresses.is_public, inner.split())) == []
    assert all(map(addresses.is_public, (PUBLIC, "2606:2800::1", f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}")))


@pytest.mark.parametrize("target", ["http://inner.test", "http://mixed.test", "http://10.0.0.1", "http://[::1]:81"])
async def test_a_private_address_is_refused_directly_and_after_a_redirect(bench, target):
    names = {"shop.test": [PUBLIC], "inner.test": ["10.0.0.1"], "mixed.test": [PUBLIC, "127.0.0.1"]}
    web, sent = offline(bench.settings(), names, lambda _: httpx2.Response(302, headers={"location": target}))
    for url in (target, "http://shop.test"):
        with pytest.raises(CrewlineError, match=r"refused.*fetch\.allow"):
            await web.get(url)
    assert [request.headers["host"] for request in sent] == ["shop.test"]


async def test_the_address_that_was_checked_is_the_one_that_is_called(bench):
    def answer(request):
        if request.url.host == PUBLIC:
            raise httpx2.ConnectError("no route")
        return httpx2.Response(200)

    web, sent = offline(bench.settings(), {"shop.test": [[PUBLIC, OTHER], ["127.0.0.1"]]}, answer)
    await web.get("shop.test:8443/a?b=c")
    assert [str(request.url) for request in sent] == [f"https://{host}:8443/a?b=c" for host in (PUBLIC, OTHER)]
    assert (sent[1].headers["host"], sent[1].extensions["sni_hostname"]) == ("shop.test:8443", "shop.test")


async def test_the_owner_allows_a_name_or_a_network(bench):
    names = {"nas.test": ["192.168.1.5"], "tv.test": ["192.168.1.5"], "wiki.test": ["10.1.1.1"]}
    web, sent = offline(bench.settings(fetch={"allow": ["NAS.test", "10.0.0.0/8"]}), names)
    await web.get("http://nas.test")
    await web.get("http://wiki.test")
    with pytest.raises(CrewlineError, match="refused"):
        await web.get("http://tv.test")
    assert len(sent) == 2


async def test_a_secret_goes_only_to_its_host_and_never_across_a_redirect(bench):
    def answer(request):
        to = request.url.params.get("to")
        return httpx2.Response(302, headers={"location": to}) if to else httpx2.Response(200)

    headers = {'"shop.test"': {"Authorization": "Bearer ${SHOP}"}}
    settings = bench.settings(fetch={"headers": headers}, variables={"SHOP": "plum-orchard"})
    web, sent = offline(settings, {"shop.test": [PUBLIC], "a.shop.test": [PUBLIC]}, answer)
    for url in ("SHOP.test/?to=//a.shop.test", "a.shop.test/?to=//shop.test", "http://shop.test", "shop.test:8443"):
        await web.get(url)
    assert [request.headers.get("authorization") for request in sent] == ["Bearer plum-orchard", *[None] * 5]


async def test_bad_addresses_and_endless_redirects(bench):
    web, sent = offline(
        bench.settings(), {"a.test": [PUBLIC]}, lambda _: httpx2.Response(301, headers={"location": "/"})
    )
    for url in (
        "file:///a",
        "ftp://a.test",
        "",
        "http://",
        "http://me:pw@a.test",
        "http://a.test:99999",
        "http://[",
        "a\0",
    ):
        with pytest.raises(CrewlineError):
            await web.get(url)
    assert sent == []
    with pytest.raises(CrewlineError, match="redirects more than 5"):
        await web.get("a.test")


async def test_loopback_is_refused_by_default(bench, site):
    await bench.start()
    assert "refused" in await bench.error("fetch", url=site.url)
    assert site.asked == []


async def test_pages_files_errors_and_the_size_limit(bench, site, monkeypatch):
    monkeypatch.setattr(fetch, "MAX_BYTES", 1000)
    site.pages |= {
        "/old": (301, {"location": "/"}, b""),
        "/": (200, {"content-type": "text/html; charset=latin-1"}, HTML.encode("latin-1")),
        "/a.pdf": (200, {"content-type": "application/pdf"}, b"%PDF-1.7"),
        "/gone": (404, {}, b"No key plum-orchard here"),
        "/bomb": (200, {"content-encoding": "gzip"}, gzip.compress(b"a" * 20_000_000)),
        "/broken": (200, {"content-encoding": "gzip"}, b"not gzip"),
        "/big": (200, {}, bytes(2000)),
    }
    headers = {f'"{site.url}"': {"X-Key": "${SHOP}"}}
    await bench.start(fetch={"allow": ["127.0.0.1"], "headers": headers}, variables={"SHOP": "plum-orchard"})
    text = f"From {site.url}/:\nPrices\nKäse & bread\n- See more ({site.url}/more)\n| bolts | 0.12\na\n  b\nAT&T"
    assert await bench.ok("fetch", url=f"{site.url}/old") == text
    assert [asked["x-key"] for asked in site.asked] == ["plum-orchard", None]
    path = re.search(r"tool-output/\S+pdf", await bench.ok("fetch", url=f"{site.url}/a.pdf"))[0]
    assert (bench.workspace / path).read_bytes() == b"%PDF-1.7"
    assert (await bench.error("fetch", url=f"{site.url}/gone")).endswith("status 404.\nNo key [secret] here")
    assert (await bench.ok("fetch", url=f"{site.url}/bomb")).endswith("first 1,000 bytes):\n" + "a" * 1000)
    assert "could not be fetched" in await bench.error("fetch", url=f"{site.url}/broken")
    assert "larger than the limit" in await bench.error("fetch", url=f"{site.url}/big")


@pytest.mark.parametrize(
    ("header", "head"),
    [("", '<meta charset="Shift_JIS">'), ("; charset=Shift_JIS", ""), ("; charset=none", '<meta charset="x-sjis">')],
)
async def test_a_page_is_read_in_the_encoding_that_it_names(bench, site, header, head):
    site.pages["/"] = 200, {"content-type": f"text/html{header}"}, f"{head}<p>価格表 ①</p>".encode("cp932")
    assert await fetch.page_text(bench.settings(fetch={"allow": ["127.0.0.1"]}), site.url) == "価格表 ①"


async def test_a_document_is_read_and_saved_whatever_its_stated_type(bench, site, monkeypatch):
    monkeypatch.setattr(fetch, "MAX_BYTES", 100)
    site.pages["/"] = 200, {"content-type": "text/html"}, (offer := papers.pdf(["Bolts cost 12 cents."]))
    await bench.start(fetch={"allow": ["127.0.0.1"]})
    assert "12 cents" in (result := await bench.ok("fetch", url=site.url))
    assert (bench.workspace / re.search(r"saved as (\S+)\]", result)[1]).read_bytes() == offer
    assert "12 cents" in await fetch.page_text(bench.held.settings, site.url)


async def test_a_page_that_never_ends(bench, site):
    site.pages["/"] = 200, {}, None
    await bench.start(fetch={"allow": ["127.0.0.1"], "timeout": "0.1s"})
    assert "did not arrive within" in await bench.error("fetch", url=site.url)


@pytest.mark.parametrize("junk", ["<a ", "<!--", "<![", "</", "&#", "<a b='"])
def test_broken_markup_keeps_the_text_before_it(junk):
    assert web_page.convert("<p>Prices</p>" + junk * 20_000, "https://a.test", "main text").text.startswith("Prices")
