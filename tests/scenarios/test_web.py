"""The web through the real bot: a real sandbox, Playwright's server and Chromium, and sites that the tests start."""

import io
import json
import re
import shutil
import tomllib
from tempfile import TemporaryDirectory

import pytest
from PIL import Image

from tests.servers.engines import Engine
from tests.servers.models import call
from tests.servers.sites import Site
from tests.support import installed
from tests.support.bench import need_sandbox

# Its price is nowhere in its source.
SHOP = """<title>Shop</title><link rel="icon" href="data:,"><body style="background: #00f"><script>
document.body.innerHTML = `<h1>Bolts cost ${3 * 4} cents</h1><p>Visit ${localStorage.n = +(localStorage.n || 0) + 1}`
</script>"""


def following(steps, results):
    """A model that takes these steps, and keeps what came of each."""

    def script(seen):
        if seen.step:
            results.append(seen.last)
        return steps[seen.step]

    return script


def test_a_page_that_needs_scripts_is_read_by_a_browser_that_reaches_nothing_else(crew):
    need_sandbox()
    installed.chromium()
    (crew.home / "browser").mkdir()
    (crew.home / "browser/node_modules").symlink_to(installed.from_npm("@playwright/mcp").parents[1])
    (dotenv := crew.home / ".env").write_text("SHOP_PASSWORD=plum-orchard\n")
    own = f"127.0.0.1:{crew.env['ACP_BRIDGE_PORT']}"
    with Site({"/": ("text/html", SHOP)}) as shop, Site({"/": ("text/html", "Elsewhere")}) as other:
        crew.config["fetch"] = {"allow": ["127.0.0.0/8"]}
        # The settings let as much through as they can: loopback, Crewline's own port and, below, file addresses.
        done = crew.cli("browser", "setup", "--agent", "jim", "--host", shop.host, "--host", own)
        assert "jim can open pages on" in done.stdout, done.stderr
        crew.config = tomllib.loads((crew.home / "crewline.toml").read_text())
        crew.config["mcp"]["browser"]["command"].append("--allow-unrestricted-file-access")
        (crew.workspace / "note.txt").write_text("In the workspace")

        def look(url):
            return [call("browser__browser_navigate", url=url), call("browser__browser_snapshot")]

        steps = [*look(shop.url), call("browser__browser_take_screenshot")]
        steps += [call("browser__browser_take_screenshot", filename="shop.png"), call("send_file", path="shop.png")]
        steps += [*look((crew.workspace / "note.txt").as_uri()), *look(dotenv.as_uri())]
        steps += [*look(f"http://{own}/health"), *look(other.url), "[DONE] Bolts cost 12 cents."]
        crew.script("jim", following(steps, results := []))
        crew.serve().owner.say("/task jim Find the price of bolts.")
        crew.tg.wait_for("is DONE", "Bolts cost 12 cents.", timeout=120)

        _, page, shot, _, _, _, note, env, _, port, port_page, elsewhere, _ = results
        assert "Bolts cost 12 cents" in page and "Visit 1" in page
        assert (crew.workspace / re.search(r"\((tool-output/browser/\S+\.png)\)", shot)[1]).exists()
        assert str(crew.models.requests[-1].body).count("image/jpeg") == 2
        (sent,) = (message.photo for message in crew.tg.messages if message.photo)
        assert Image.open(io.BytesIO(sent)).convert("RGB").getpixel((600, 600)) == (0, 0, 255)
        assert "In the workspace" in note
        assert "ERR_FILE_NOT_FOUND" in env and "plum-orchard" not in str(results)
        assert f"{own} is Crewline's own port" in port and "so it is refused" in port_page
        assert f"refused to reach {other.host}" in elsewhere and not other.asked

        crew.script("jim", following([*look(shop.url), "[DONE] It is the same."], results := []))
        crew.owner.say("/task jim Look again.")
        crew.tg.wait_for("It is the same.", timeout=120)
        assert "Visit 1" in results[-1]


def test_playwrights_server_written_in_by_hand_keeps_its_files_in_the_workspace(crew):
    options = ["--headless", "--isolated", "--no-sandbox", "--executable-path", str(installed.chromium())]
    command = [shutil.which("node"), str(installed.from_npm("@playwright/mcp/cli.js")), *options]
    with Site() as nowhere, TemporaryDirectory() as sockets:  # whatever Chromium asks for by itself ends at that site
        crew.env["TMPDIR"] = sockets
        crew.config["mcp"] = {"web": {"command": [*command, "--proxy-server", nowhere.url]}}
        crew.config["agents"]["jim"]["tools"] = ["web"]
        shot = "web__browser_take_screenshot"
        crew.script("jim", [call(shot), call(shot, filename="blank.png"), "[DONE] Taken."])
        crew.serve().owner.say("/task jim Take two screenshots.")
        crew.tg.wait_for("Taken.", timeout=120)
        crew.stop()
    pictures = [path.relative_to(crew.home).parts[:-1] for path in crew.home.rglob("*.png")]
    assert sorted(pictures) == [("workspace",), ("workspace", "tool-output"), ("workspace", "tool-output", "browser")]


@pytest.mark.parametrize("dialect", ["openai-chat", "anthropic", "openai"])
def test_the_lead_searches_with_its_providers_own_search_or_else_with_the_service(crew, dialect):
    with Engine("searxng") as engine:
        crew.config["search"] = engine.table
        jim = {"model": f"{dialect}:jim", "base_url": crew.models.base_url(dialect), "tools": ["web_search"]}
        crew.config["agents"]["jim"] |= jim | {"price": {"input": 0, "output": 0}}
        searching = [call("search_web", query="bolts")] if dialect == "openai-chat" else []
        crew.script("jim", following([*searching, "They cost 12 cents."], results := []))
        crew.serve().owner.say("what do bolts cost?")
        crew.tg.wait_for("They cost 12 cents.")
    offered = str(crew.models.requests[0].body["tools"])
    assert ("'search_web'" in offered, "'web_search'" in offered) == (bool(searching), not searching)
    assert ["https://shop.example/b" in result for result in results] == [True] * len(searching)


def test_a_program_and_its_check_reach_a_host_once_the_owner_adds_it_from_the_phone(crew):
    need_sandbox()
    with Site({"/": ("text/plain", "[DONE] Bolts cost 12 cents.")}) as shop:
        program = {"command": ["curl", "-sf", shop.url], "sandbox": True, "check": f"curl -sf {shop.url}"}
        crew.config |= {"agents": {"jim": program}, "fetch": {"allow": ["127.0.0.0/8"]}}
        crew.serve().owner.say("/task jim Find the price.")
        stuck = crew.tg.wait_for(f"refused to reach {shop.host}", button="Retry")
        crew.owner.say(f"/agent allow jim {shop.host}")
        crew.owner.tap(crew.tg.wait_for("reach further hosts?"), "Approve")
        crew.tg.wait_for("It is in force.")
        assert not shop.asked
        crew.owner.tap(stuck, "Retry")
        crew.tg.wait_for("is DONE", "Bolts cost 12 cents.", timeout=120)
        assert len(shop.asked) == 2


def test_a_program_asks_for_a_refused_host_by_card(crew):
    need_sandbox()
    with Site({"/": ("text/plain", "[DONE] Bolts cost 12 cents.")}) as shop:
        wish = {"name": "ask_for_hosts", "arguments": {"hosts": [shop.host]}}
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": wish})
        ask = f"curl -s --json '{request}' --oauth2-bearer $CREWLINE_MCP_TOKEN $CREWLINE_MCP_URL >&2; echo I wait."
        program = {"command": ["sh", "-c", f"curl -sf {shop.url} || ({ask})"], "sandbox": True}
        crew.config |= {"agents": {"jim": program}, "fetch": {"allow": ["127.0.0.0/8"]}}
        crew.serve().owner.say("/task jim Find the price.")
        card = crew.tg.wait_for(f"Hosts: {shop.host}", button="Approve")
        assert not shop.asked
        crew.owner.tap(card, "Approve")
        crew.tg.wait_for("is DONE", "Bolts cost 12 cents.")
