"""Getting in to the board, over HTTP."""

import re
from unittest.mock import Mock

import pytest

from orchestrator.board import app as board_app
from orchestrator.board.access.shield import is_our_host
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.ledger.upkeep import sessions
from orchestrator.settings.load import load
from orchestrator.settings.sections import HttpConfig
from orchestrator.store import schema as db
from tests.support import board


def test_a_link_shows_a_form_as_often_as_it_is_fetched_and_signs_in_once(crew):
    crew.serve()
    first, second = board.stranger(crew), board.stranger(crew)
    assert first.get("/board/").status_code == 401
    link = board.link(crew)
    form = {"code": link.rpartition("=")[2]}
    for preview in (second.head(link), second.get(link), first.get(link)):
        assert preview.status_code == 200 and not preview.cookies
    assert first.post("/board/sign-in", data=form, follow_redirects=True).status_code == 200
    assert second.post("/board/sign-in", data=form).status_code == 401
    assert [one.get("/board/").status_code for one in (first, second)] == [200, 401]
    assert board.sign_in(crew).post("/board/sign-out").status_code == 200


def test_no_route_shows_anything_without_a_session(crew):
    token = crew.owner_token()
    crew.serve()
    with_token = crew.caller(token)
    paths = board_app.build(load(crew.env), Mock(), None)._app.openapi()["paths"]
    doors = {"/board", "/board/sign-in", "/board/telegram", "/board/door.js"}
    assert {"/board/", "/board/tasks", *doors} <= set(paths)
    for method, path in [(how, one) for one in paths.keys() - doors for how in paths[one]]:
        answer = with_token.request(method, re.sub("{.*?}", "1", path))
        assert answer.status_code == 401 and "jim" not in answer.text, path
        assert "default-src 'none'" in answer.headers["content-security-policy"]
    assert with_token.get("/board/", headers={"Cookie": f"crewline-{crew.port}={token}"}).status_code == 401


def test_other_sites_and_host_names_are_refused_under_the_board_only(crew):
    token = crew.owner_token()
    crew.serve()
    owner, foreign = board.sign_in(crew), {"Host": "elsewhere.example"}
    assert owner.get("/board/", headers=foreign).status_code == 403
    other_route = crew.caller(token).get("/v1/owner/tasks", headers=foreign | {"Origin": "https://elsewhere.example"})
    assert other_route.status_code == 200 and "content-security-policy" not in other_route.headers

    csrf = owner.headers.pop("X-CSRF-Token")
    for form in ({}, {"csrf": "ü"}, {"csrf": board.sign_in(crew).headers["X-CSRF-Token"]}):
        assert owner.post("/board/sign-out", data=form).status_code == 403
    for headers in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert owner.post("/board/sign-out", data={"csrf": csrf}, headers=headers).status_code == 403
        assert owner.get("/board/", headers=headers).status_code == 403
    assert owner.post("/board/sign-out", data={"csrf": csrf, "more": "x" * 1_000_000}).status_code == 413
    by_link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}
    assert owner.get("/board/", headers=by_link).status_code == 200
    assert owner.post("/board/sign-out", data={"csrf": csrf}, headers={"Origin": owner.url}).status_code == 200
    assert owner.get("/board/").status_code == 401


@pytest.mark.parametrize(
    ("host", "is_ours"),
    [
        *((host, True) for host in ("localhost:1", "127.0.0.1", "[::1]:18790", "BOARD.example", "192.0.2.7:18790")),
        *((host, False) for host in ("", "localhost.example", "127.0.0.1.example", "a@localhost", "localhost/x", "[")),
        ("192.0.2.8", False),
    ],
)
def test_which_host_names_are_ours(host, is_ours):
    assert is_our_host(host, HttpConfig(host="192.0.2.7", url="https://board.example")) is is_ours


def test_the_command_needs_an_owner_and_can_sign_everyone_out(crew):
    token = crew.owner_token()
    crew.serve()
    refused = crew.cli("board")
    assert refused.returncode and "crew_" not in refused.stdout
    link, client = crew.cli("board", CREWLINE_OWNER_TOKEN=token).stdout.strip(), board.stranger(crew)
    assert client.get(link).status_code == 200
    assert client.post(link, follow_redirects=True).status_code == 200
    assert "1 session has ended" in crew.cli("board", "--sign-out", CREWLINE_OWNER_TOKEN=token).stdout
    assert client.get("/board/").status_code == 401


def test_the_chat_sends_a_link_only_in_private_and_with_the_askers_rank(crew):
    tg = crew.tg
    crew.config["telegram"]["members"] = [tg.member.id]
    crew.serve()

    def links():
        return [(one.chat_id, found[0]) for one in tg.messages if (found := re.search(r"http\S+code=\S+", one.text))]

    tg.second_owner.say("/board", forwarded=True)
    tg.second_owner.say("/board", anonymous=True)
    crew.owner.say("/board")
    tg.wait_for("goes to your private chat")
    tg.member.say("/board", chat=tg.member.id)
    tg.wait_until(lambda: len(links()) == 2)
    sent = dict(links())
    assert set(sent) == {crew.owner.id, tg.member.id}
    stored = str([crew.read(table.all) for table in (db.outbox, db.sessions, db.updates, db.messages)])
    assert not any(link.rpartition("=")[2] in stored for link in sent.values())
    for person, rank in ((crew.owner, Rank.OWNER), (tg.member, Rank.MEMBER)):
        assert crew.read(sessions.invited, sent[person.id].rpartition("=")[2]).rank is rank

    member = board.sign_in(crew, Sender("Member", Rank.MEMBER, person=str(tg.member.id)))
    assert member.post("/board/sign-out-everywhere").status_code == 403
    crew.owner.say("/board signout")
    tg.wait_for("Everyone is signed out")
    assert member.get("/board/").status_code == member.get(sent[crew.owner.id]).status_code == 401
