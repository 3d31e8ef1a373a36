"""A watched page, from the command line to the result."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orchestrator.store import schema as db
from tests.servers.serving import serving
from tests.support.crew import eventually


@pytest.fixture
def shop():
    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            server.visits += 1
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f"<script>nonce={server.visits}</script><h1>Bolts</h1><p>{server.price}</p>".encode())

        def log_message(self, *_):
            pass

    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Page)) as server:
        server.visits, server.price, server.url = 0, "12 cents", f"http://127.0.0.1:{server.server_port}/"
        yield server


def test_no_model_is_called_until_the_text_changes_also_while_crewline_is_down(crew, shop):
    crew.config |= {"fetch": {"allow": ["127.0.0.1"]}, "schedules": {"min_interval": "1s"}}
    crew.script("jim", ["[DONE] Bolts cost more."])
    assert crew.cli("schedule", "add", "every 1s", "Report.", "--watch", shop.url).returncode == 0
    crew.serve()
    eventually(lambda: shop.visits >= 3)
    crew.stop()
    assert not crew.requests("jim")
    shop.price = "14 cents"
    crew.serve().tg.wait_for("Bolts cost more.")
    assert "> - 12 cents\n> + 14 cents" in crew.requests("jim")[0].first
    visits = shop.visits
    eventually(lambda: shop.visits >= visits + 2)
    assert len(crew.read(db.tasks.all)) == 1


def test_a_watch_has_the_address_rules_of_fetch(crew, shop):
    crew.serve().owner.say(f"/schedule every 1h watch={shop.url} Report.")
    crew.tg.wait_for("cannot read its page", "fetch.allow")
    assert shop.visits == 0


def test_a_price_beside_a_long_description_is_watched_too(crew, shop):
    prose = "".join(
        f"<p>Kettle {n} boils water quickly and quietly, and has a warranty of two years.</p>" for n in range(9)
    )
    page = f"</p><main><form><span>{{}}</span><button>Add</button></form><div class='description'>{prose}</div></main>"
    crew.config |= {"fetch": {"allow": ["127.0.0.1"]}}
    crew.script("jim", ["[DONE] It is gone."])
    shop.price = page.format("499 kr")
    crew.serve().owner.say(f"/schedule every 1h watch={shop.url} Report.")
    assert "499 kr" in eventually(lambda: crew.read(db.pages.all))[0].text
    shop.price = page.format("Sold out")
    crew.owner.say("/schedule run 1")
    crew.tg.wait_for("It is gone.")
