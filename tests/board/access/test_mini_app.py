"""Signing in with Telegram's initData, also in a frame of another site."""

import hashlib
import hmac
import json
import select
import socket
import socketserver
import ssl
import subprocess
import time
from contextlib import suppress
from urllib.parse import quote, urlencode

import pytest
from playwright.sync_api import sync_playwright

from orchestrator.ledger.team import projects
from orchestrator.ledger.team.authority import Rank
from orchestrator.ledger.upkeep import sessions
from tests.servers.serving import serving
from tests.support import board
from tests.support.crew import eventually
from tests.support.installed import chromium

URL = "https://board.example"


def init_data(token, user, age=0):
    person = json.dumps({"id": user, "first_name": "Zoë & <b>"}, ensure_ascii=False)
    fields = {"user": person, "auth_date": str(int(time.time()) - age), "signature": "c2ln", "query_id": "AA+/"}
    key = hmac.new(b"WebAppData", token.encode(), hashlib.sha256).digest()
    signed = "\n".join(f"{name}={fields[name]}" for name in sorted(fields))
    return urlencode(fields | {"hash": hmac.new(key, signed.encode(), hashlib.sha256).hexdigest()}, quote_via=quote)


def test_only_fresh_signed_data_of_an_owner_or_a_member_signs_in_and_only_once(crew):
    crew.config["http"], member, token = {"url": URL}, board.member(crew), crew.tg.token
    client = board.stranger(crew.serve())

    def rank(data):
        answer = client.post("/board/telegram", data={"init_data": data}, headers={"Host": "board.example"})
        if "set-cookie" not in answer.headers:
            assert answer.status_code == 403
            return None
        client.cookies.clear()
        cookie = answer.headers.get_list("set-cookie")[-1]
        return crew.read(sessions.signed_in, cookie.split(";")[0].partition("=")[2]).rank

    good, members = init_data(token, crew.owner.id), init_data(token, int(member.person))
    assert [rank(good), rank(good), rank(members)] == [Rank.OWNER, None, Rank.MEMBER]
    forged = members.replace(f"%20{member.person}%2C", f"%20{crew.owner.id}%2C")
    stale, strangers = init_data(token, crew.owner.id, age=700), init_data(token, 99)
    for data in ("", "hash=ü", forged, stale, strangers, init_data("1:other", crew.owner.id)):
        assert rank(data) is None


@pytest.fixture
def https(crew, tmp_path):
    """A loopback port that is the board's HTTPS proxy, and under any other host name a page that frames the board."""
    pem = tmp_path / "server.pem"
    request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout {pem} -out {pem}"
    subprocess.run(["openssl", *request.split()], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)

    def handle(connection, *_):
        with suppress(OSError), context.wrap_socket(connection, server_side=True) as browser:
            if b"host: board.example" not in (data := browser.recv(65536)).lower():
                browser.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<iframe name=app></iframe>")
                return
            with socket.create_connection(("127.0.0.1", crew.port)) as service:
                source = browser
                while data:
                    (service if source is browser else browser).sendall(data)
                    source = select.select([browser, service], [], [])[0][0]
                    data = source.recv(65536)

    with serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle)) as server:
        server.daemon_threads = True
        yield server.server_address[1]


def test_it_works_in_telegram_webs_frame_without_third_party_cookies_and_in_no_other(crew, https):
    crew.config["http"] = {"url": URL}
    board.stranger(crew.serve()).get("/board/")
    crew.owner.say("/board", chat=crew.owner.id)
    ((button,),) = crew.tg.wait_for(f"{URL}/board/sign-in", button="Open in Telegram").keyboard
    address = f"{button['web_app']['url']}#tgWebAppData={quote(init_data(crew.tg.token, crew.owner.id))}"
    flags = [f"--host-resolver-rules=MAP * 127.0.0.1:{https}", "--no-proxy-server"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium(), args=[*flags, "--test-third-party-cookie-phaseout"]
        )
        page, hosts = browser.new_page(ignore_https_errors=True), set()
        page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        page.goto("https://elsewhere.example/")
        with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
            page.evaluate("url => document.querySelector('iframe').src = url", address)

        page.goto("https://web.telegram.org/")
        for _ in range(2):  # the second is a reload
            with page.expect_response(f"{URL}/board/") as home:
                page.evaluate("url => document.querySelector('iframe').src = url", address)
            assert home.value.status == 200
            page.frame("app").wait_for_url(f"{URL}/board/")
        page.frame("app").get_by_role("button", name="Pause").first.click()
        eventually(lambda: crew.read(projects.is_paused, "default"))
        assert hosts == {"elsewhere.example", "web.telegram.org", "board.example"}
        browser.close()
