"""Deliveries over HTTP, signed as each service documents."""

import hashlib
import hmac
import json
import time
from urllib.parse import urlencode

from orchestrator.store import schema as db
from tests.servers.models import call
from tests.support.board import sign_in, stranger

SECRET = "whsec_ein schlüssel 42"


def set_up(crew, **settings):
    crew.config["agents"]["scout"], crew.env["HOOK_SECRET"] = {"external": True}, SECRET
    hook = {"agent": "scout", "text": "Look into it.", "secret_env": "HOOK_SECRET"} | settings
    crew.config["hooks"] = {scheme: hook | {"verify": scheme} for scheme in ("github", "stripe", "bearer")}
    client = stranger(crew)

    def post(name, body, headers):
        answer = client.post(f"/hooks/{name}", content=body, headers=headers)
        return answer.json().get("outcome", answer.status_code)

    return post


def mac(body, secret=SECRET):
    return hmac.new(secret.encode(), body.encode(), hashlib.sha256).hexdigest()


def github(body, event="issues", secret=SECRET):
    return {"X-Hub-Signature-256": f"sha256={mac(body, secret)}", "X-GitHub-Event": event}


def stripe(body, age=0, scheme="v1"):
    at = int(time.time()) - age
    return {"Stripe-Signature": f"t={at},v1={mac(f'{at}.{body}', 'the old one')},{scheme}={mac(f'{at}.{body}')}"}


def texts(crew):
    return [task.text for task in crew.read(db.tasks.all)]


def test_github(crew):
    post, body = set_up(crew), json.dumps({"action": "opened", "title": f"Grüße, {SECRET}"})
    crew.serve()
    unsigned = [{}, github(body, secret="wrong"), github(body + " "), {"X-Hub-Signature-256": "sha256=ü".encode()}]
    assert [post("github", body, headers) for headers in unsigned] == [401] * 4
    assert post("nothing", body, github(body)) == 404
    assert post("github", "{}", github("{}", "ping")) == "ignored"
    assert post("github", body, github(body) | {"X-GitHub-Delivery": "1"}) == "accepted"
    assert post("github", body, github(body, "push") | {"X-GitHub-Delivery": "2"}) == "duplicate"
    form = urlencode({"payload": json.dumps({"ref": "a & b"})})
    assert post("github", form, github(form, "push")) == "accepted"
    first, second = texts(crew)
    assert "> Event: issues.opened" in first and "Grüße, [secret]" in first and '"ref": "a & b"' in second


def test_stripe(crew):
    post, event = set_up(crew, events=["charge"]), {"id": "evt_1", "type": "charge.failed", "pending_webhooks": 2}
    crew.serve()
    body, again, other = (json.dumps(event | one) for one in ({}, {"pending_webhooks": 1}, {"type": "payout.paid"}))
    unsigned = [{}, stripe(body, age=400), stripe(body, scheme="v0"), stripe(again), {"Stripe-Signature": "t=x,v1"}]
    assert [post("stripe", body, headers) for headers in unsigned] == [401] * 5
    assert [post("stripe", one, stripe(one)) for one in (other, body, again)] == ["ignored", "accepted", "duplicate"]
    assert len(texts(crew)) == 1


def test_a_bearer_may_send_any_body_within_the_limit(crew):
    post, bearer = set_up(crew), {"Authorization": f"Bearer {SECRET}".encode()}
    token = crew.owner_token()
    crew.serve()
    assert [post("bearer", "x", headers) for headers in ({}, {"Authorization": f"Bearer {token}"})] == [401, 401]
    bodies = ["", "[" * 100_000, b"\x00\xff\x01", '{"event": 5, "a": "\\ud800\\u0000"}', "Grüße".encode("utf-16")]
    assert [post("bearer", body, bearer) for body in bodies] == ["accepted"] * 5
    assert "> Grüße" in texts(crew)[-1]
    keys = [{}, {"Idempotency-Key": "1"}, {"Idempotency-Key": "1"}]
    assert [post("bearer", "", bearer | key) for key in keys] == ["duplicate", "accepted", "duplicate"]
    assert post("bearer", "x" * 5_000_001, bearer) == 413


def test_a_hook_added_from_the_chat_works_at_once_and_an_answer_outlasts_a_kill(crew):
    post = set_up(crew)
    del crew.config["hooks"]
    crew.start()
    crew.owner.say('/hook add new agent=scout verify=github secret_env=HOOK_SECRET text="Look into it."')
    crew.owner.tap(crew.tg.wait_for("/hooks/new", button="Approve"), "Approve")
    crew.tg.wait_for("It is in force")
    assert post("new", "{}", github("{}")) == "accepted"
    crew.kill()
    assert len(texts(crew)) == 1 and SECRET not in crew.log


def test_a_hook_and_its_secret_need_only_a_phone(crew):
    post, secret = set_up(crew), "whsec_0123456789abcdefghijklmn"
    del crew.config["hooks"]
    crew.script("jim", [call("add_hook", name="New", verify="github", text="Look.", settings="agent=scout"), "Tap it."])
    crew.serve().owner.say("Have scout look at each new issue.")
    card = crew.tg.wait_for("YOUR-HOST/hooks/new", "HOOK_NEW_SECRET on the board", button="Approve")
    assert not (crew.home / ".env").exists()
    crew.owner.tap(card, "Approve")
    crew.tg.wait_for("It is in force")
    assert [post("new", "{}", github("{}", secret=one)) for one in (secret, "")] == [401, 401]
    board = sign_in(crew)
    assert "For the hook new" in board.get("/board/team").text
    assert board.post("/board/do/replace_key", data={"variable": "HOOK_NEW_SECRET", "key": secret}).status_code < 400
    assert post("new", "{}", github("{}", secret=secret)) == "accepted"
    crew.owner.say("/hook set new max_per_hour=5")  # which is made only once the new .env has been taken up
    crew.owner.tap(crew.tg.wait_for("max_per_hour", button="Approve"), "Approve")
    crew.tg.wait_for("max_per_hour", "It is in force")
    assert "restart" not in crew.tg.transcript() and secret not in crew.tg.transcript()
