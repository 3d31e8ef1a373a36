"""The sandbox's proxy, with real clients. Whatever is tried, allowed or not, is a server that the test has started."""

import base64
import hashlib
import io
import json
import os
import shutil
import tarfile
import zipfile

import pytest

from orchestrator.agents.host import confinement, socks
from orchestrator.agents.host.process import run_process
from orchestrator.protocol import hosts
from orchestrator.protocol.errors import CrewlineError
from tests.servers.sites import ADDRESS, Site
from tests.servers.socks import SocksServer
from tests.support.bench import need_sandbox

HELLO = {"/": ("text/plain", "hello")}
LOOPBACK = {"allow": ["127.0.0.0/8"]}


def need(*programs):
    need_sandbox()
    if missing := [name for name in programs if not shutil.which(name, path=os.defpath)]:
        pytest.skip(f"{missing[0]} is not installed")


@pytest.fixture
def site():
    need("curl")
    with Site(dict(HELLO)) as site:
        yield site


@pytest.mark.parametrize(
    ("written", "host", "port", "allowed"),
    [
        ("Example.COM.", "example.com", 8443, True),
        ("https://example.com/", "example.com", 443, True),
        ("example.com", "www.example.com", 443, False),
        ("example.com:443", "example.com", 22, False),
        ("*.example.com", "a.b.example.com", 443, True),
        ("*.example.com", "example.com", 443, False),
        ("*.example.com", "badexample.com", 443, False),
        ("*.example.com:80", "a.example.com", 8080, False),
        ("bücher.example", "xn--bcher-kva.example", 443, True),
        ("[2001:DB8:0::1]:80", "2001:db8::1", 80, True),
        ("*", "example.com", 1, True),
    ],
)
def test_what_an_entry_lets_through(written, host, port, allowed):
    assert hosts.allows([hosts.entry(written)], host, port) is allowed


@pytest.mark.parametrize(
    ("jim", "words"),
    [
        *(({"hosts": [one]}, "write just the host") for one in ("", "a.example/x", "a*.example", "a:0", "me@a", "a b")),
        ({"hosts": ["a.example"], "network": True}, "remove one of the two"),
    ],
)
async def test_a_list_that_would_not_hold_as_written_is_refused(bench, jim, words):
    with pytest.raises(CrewlineError, match=f"agents.jim.hosts.*{words}"):
        bench.settings(jim=jim)


async def test_only_a_listed_host_is_reached_and_only_through_the_proxy(bench, site):
    with Site(HELLO) as other:
        await bench.start(jim={"hosts": [site.host]}, fetch=LOOPBACK)
        assert await bench.ok("shell", command=f"curl -s -H 'Host: other' -d sent {site.url}/?a=b") == "hello"
        asked = site.asked.pop()
        assert (asked.path, asked.body, asked.headers.get_all("host")) == ("/?a=b", b"sent", [site.host])
        assert "proxy-connection" not in asked.headers

        both = await bench.ok("shell", command=f"curl -s {site.url} {other.url}")
        assert both.startswith("hello") and f"refused to reach {other.host}. If you need that, call ask_for" in both
        assert f"refused to reach {other.host}" in await bench.error("shell", command=f"curl -sp {other.url}")
        assert "exited with 7" in await bench.error("shell", command=f"curl -s --noproxy '*' {site.url}")
        assert (len(site.asked), other.asked) == (1, [])


async def test_a_private_address_needs_more_than_a_listing(bench, site):
    await bench.start(jim={"hosts": [ADDRESS]})
    assert "under fetch.allow" in await bench.error("shell", command=f"curl -sf {site.url}")
    assert not site.asked


async def test_crewlines_own_port_is_never_reached(bench, site):
    await bench.start(jim={"hosts": ["*"]}, fetch=LOOPBACK, variables={"ACP_BRIDGE_PORT": str(site.server_port)})
    assert "Crewline's own port" in await bench.error("shell", command=f"curl -sf {site.url}")
    assert not site.asked


async def test_commands_keep_their_own_loopback_and_signals(bench):
    need("python3", "curl")
    await bench.start()
    serve = "echo mine > f; python3 -m http.server -b 127.0.0.1 8000 &> /dev/null &"
    assert await bench.ok("shell", command=f"{serve} until curl -sf localhost:8000/f; do :; done") == "mine"
    assert await bench.ok("shell", command="yes | head -1") == "y"


async def test_a_yes_opens_a_refused_host_for_that_task_alone(bench, site):
    await bench.start(fetch=LOOPBACK)
    assert "call ask_for_hosts" in await bench.error("shell", command=f"curl -sf {site.url}")
    assert "no *" in await bench.error("ask_for_hosts", hosts=["*.example.com"])
    assert await bench.use("ask_for_hosts", hosts=[site.url]) is None
    bench.desk.tap(bench.desk.message("reach these hosts", "any port", f"/agent allow jim {site.host}"), "Approve")
    assert not (await bench.resume()).failed
    assert await bench.ok("shell", command=f"curl -sf {site.url}") == "hello"
    assert "already" in await bench.ok("ask_for_hosts", hosts=[site.host])

    bench.desk.reply(bench.held.claim, "[DONE] Got it.")
    await bench.take(bench.desk.start("next"))
    assert "refused to reach" in await bench.error("shell", command=f"curl -sf {site.url}")


async def test_a_no_is_not_asked_again(bench, site):
    await bench.start(fetch=LOOPBACK)
    await bench.use("ask_for_hosts", hosts=[site.host])
    bench.desk.tap(bench.desk.message("reach these hosts"), "Deny")
    assert (await bench.resume()).failed
    assert "Denied" in await bench.error("ask_for_hosts", hosts=[site.host])
    assert "refused to reach" in await bench.error("shell", command=f"curl -sf {site.url}")


async def test_pip_and_npm_install_over_tls(bench, tmp_path):
    need("pip3", "npm", "openssl")
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("bolt.py", "print('python bolt')")
        archive.writestr("bolt-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: bolt\nVersion: 1\n")
        archive.writestr("bolt-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("bolt-1.dist-info/RECORD", "")
    (source := tmp_path / "package").mkdir()
    (source / "package.json").write_text(json.dumps(manifest := {"name": "bolt", "version": "1.0.0"}))
    (source / "index.js").write_text("console.log('node bolt')")
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.add(source, "package")

    with Site(address="127.0.0.1", certificate_in=tmp_path) as index:
        digest = base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
        release = manifest | {"dist": {"tarball": f"{index.url}/bolt.tgz", "integrity": f"sha512-{digest}"}}
        listing = {"name": "bolt", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
        index.pages = {
            "/simple/bolt/": ("text/html", '<a href="/bolt-1-py3-none-any.whl">bolt-1-py3-none-any.whl</a>'),
            "/bolt-1-py3-none-any.whl": ("application/zip", wheel.getvalue()),
            "/bolt": ("application/json", json.dumps(listing)),
            "/bolt.tgz": ("application/gzip", packed.getvalue()),
        }
        trusted = dict.fromkeys(("REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"), str(index.certificate))
        await bench.start(jim={"hosts": ["localhost"]}, fetch={"allow": ["localhost"]}, variables=trusted)
        pip = f"/usr/bin/pip3 install -q --disable-pip-version-check -i {index.url}/simple -t lib bolt"
        assert "python bolt" in await bench.ok("shell", command=f"{pip} && python3 lib/bolt.py")
        npm = f"npm install --no-audit --fetch-retries 0 --no-update-notifier --registry {index.url} bolt"
        assert "node bolt" in await bench.ok("shell", command=f"{npm} && node -e 'require(`bolt`)'")


async def test_java_runs_and_maven_downloads_through_the_proxy(bench, site):
    need("java", "mvn")
    names = "<groupId>shop</groupId><artifactId>base</artifactId><version>1</version>"
    project = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>".format
    site.pages["/shop/base/1/base-1.pom"] = "text/xml", project(names)
    source = f"<repositories><repository><id>central</id><url>{site.url}</url></repository></repositories>"
    (bench.workspace / "pom.xml").write_text(project(f"<parent>{names}</parent><artifactId>app</artifactId>{source}"))
    await bench.start(jim={"hosts": [site.host]}, fetch=LOOPBACK)
    assert "BUILD SUCCESS" in await bench.ok("shell", command="mvn -B validate && ! test -e /etc/maven/settings.xml")


async def test_a_port_can_be_forwarded_into_the_sandbox(bench):
    need("curl")
    settings = bench.settings()
    with Site(HELLO, address="127.0.0.1") as given, Site(HELLO, address="127.0.0.1") as other:
        confined = confinement.of(settings, settings.config.agents["jim"])
        confined.ports.append(given.server_port)
        script = f"curl -s {given.url} {other.url}; curl -s --noproxy '' {given.url}"
        async with confined.around(["sh", "-c", script], {"PATH": os.defpath}) as launch:
            done = await run_process(launch.argv, stdin=b"", cwd=bench.workspace, env=launch.env, timeout=60)
        assert (done.stdout, other.asked) == ("hellohello", [])


async def test_a_connection_can_go_through_the_owners_socks_proxy():
    with SocksServer() as proxy, Site(HELLO, address="127.0.0.1") as site:
        proxy.routes["127.0.0.1", site.server_port] = site.server_port
        reader, writer = await socks.open_connection(proxy.url, "127.0.0.1", site.server_port)
        writer.write(b"GET / HTTP/1.0\r\n\r\n")
        answer = await reader.read()
        writer.close()
        assert answer.startswith(b"HTTP/1.1 200") and answer.endswith(b"hello")
        proxy.routes.clear()
        with pytest.raises(ConnectionRefusedError):
            await socks.open_connection(proxy.url, "127.0.0.1", site.server_port)


async def test_nobody_is_sent_to_ask_for_a_private_address_that_a_yes_would_not_open(bench, site):
    await bench.start()
    said = await bench.error("shell", command=f"curl -sf {site.url}")
    assert "under fetch.allow" in said and "ask_for_hosts" not in said
