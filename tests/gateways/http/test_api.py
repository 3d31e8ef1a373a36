"""The HTTP API, and the same operations on the command line."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from orchestrator.gateways.operations import OPERATIONS
from orchestrator.ledger.owner import table
from orchestrator.store import schema as db
from tests.support.crew import eventually


@pytest.fixture
def ann(crew):
    ann = crew.invite("ann")
    crew.serve()
    return ann


def test_a_task_from_telegram_is_claimed_by_a_long_poll_and_reported(crew, ann):
    with ThreadPoolExecutor() as pool:
        claiming = pool.submit(ann.do, "/v1/tasks/claim", wait=60)
        crew.owner.say("@ann [TASK:job] Count the bolts.")
        held = claiming.result()
    assert held["brief"] == "[TASK:job] Count the bolts."
    assert ann.do("/v1/tasks/renew")["expires"] > held["expires"]
    ann.do("/v1/tasks/checkpoint", task="job", text="Half way.")
    crew.tg.wait_for("job · ACK", "Half way.")
    ann.do("/v1/tasks/finish", task="job", result=f"847, says {ann.token}", fence=held["fence"])
    crew.tg.wait_for("job is DONE (ann)", "847, says [secret]")
    assert ann.post("/v1/tasks/finish", json={"task": "job", "result": "again"}).status_code == 409


def test_a_retry_with_the_same_key_acts_once(crew, ann):
    with ThreadPoolExecutor() as pool:
        made = list(pool.map(lambda _: ann.do("/v1/tasks", "k1", text="Buy it later.", to="ann"), range(5)))
    assert made == made[:1] * 5
    ann.do("/v1/tasks/claim")
    asked = [ann.do("/v1/spend", "k2", amount="5", payee="Acme", purpose="bolts") for _ in range(2)]
    assert (asked[0], len(crew.read(db.payments.all)), crew.payments) == (asked[1], 1, [])
    assert ann.post("/v1/tasks", json={"text": "Other."}, headers={"Idempotency-Key": "k1"}).status_code == 409


def test_the_token_is_the_identity_and_reads_only_its_own(crew, ann):
    bob, cy = crew.invite("bob"), crew.invite("cy")
    ann.do("/v1/messages", text="[TASK:plan] The plan is X.", to="bob")
    assert [(one["from"], one["text"]) for one in bob.ask("/v1/messages")["messages"]] == [
        ("ann", "[TASK:plan] The plan is X.")
    ]
    assert (cy.ask("/v1/messages")["messages"], cy.ask("/v1/tasks")["tasks"]) == ([], [])
    assert cy.get("/v1/tasks/show", params={"task": "plan"}).status_code == 409
    assert cy.post("/v1/tasks/claim", json={"task": "plan"}).status_code == 409
    assert cy.post("/v1/messages", json={"text": "hi", "from": "owner"}).status_code == 400
    assert ann.token not in str(crew.read(db.tokens.all))
    assert crew.caller(crew.owner_token()).get("/v1/tasks").status_code == 401
    assert crew.cli("approve", "x", CREWLINE_OWNER_TOKEN=ann.token).stderr.startswith("CREWLINE_OWNER_TOKEN is not")


def test_revoking_a_token_ends_its_wait(crew, ann):
    with ThreadPoolExecutor() as pool:
        before = crew.read(db.agents.last).last_seen
        waiting = pool.submit(ann.get, "/v1/messages", params={"wait": 60})
        eventually(lambda: crew.read(db.agents.last).last_seen > before)
        assert crew.cli("agent", "revoke", "ann").returncode == 0
        assert waiting.result().status_code == 401


def test_a_wait_that_was_given_up_claims_nothing(crew, ann):
    ann.ask("/v1/tasks")
    with pytest.raises(httpx.ReadTimeout):
        ann.post("/v1/tasks/claim", json={"wait": 60}, timeout=0.5)
    crew.owner.say("@ann [TASK:job] Count.")
    assert ann.ask("/v1/messages", wait=60)["messages"]
    assert ann.do("/v1/tasks/claim")["task"]["name"] == "job"


def test_each_limit_has_a_clear_refusal(crew):
    crew.config["http"] = {"requests_per_minute": 8}
    ann, bob = crew.invite("ann"), crew.invite("bob")
    crew.serve()
    for answer, status, words in (
        (ann.post("/v1/messages", content=b"x" * 1_000_001), 413, "1,000,000 bytes"),
        (ann.post("/v1/messages", json={"text": "x" * 100_001}), 400, "100,000 characters"),
        (ann.post("/v1/messages", content=b"[" * 100_000), 400, "not JSON"),
        (ann.post("/v1/messages", json={}), 400, "text: Field required"),
        (ann.get("/v1/messages?wait=61"), 400, "0 to 60 seconds"),
        (ann.get("/v1/messages?wait=nan"), 400, "0 to 60 seconds"),
        (ann.get("/v1/nothing"), 404, "Not Found"),
        (ann.get("/api/health"), 404, "Not Found"),
    ):
        assert (answer.status_code, words in answer.json()["error"]) == (status, True), answer.text
    slowed = [ann.get("/v1/tasks") for _ in range(8)][-1]
    assert (slowed.status_code, int(slowed.headers["Retry-After"]) > 0) == (429, True)
    assert bob.ask("/v1/tasks") == {"tasks": []}


def test_a_port_that_is_taken_stops_nothing_and_shows_in_status(crew):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        crew.env["ACP_BRIDGE_PORT"] = str(taken.getsockname()[1])
        crew.serve()
        eventually(lambda: "unhealthy:http" in [one.name for one in crew.read(db.preferences.all)])
        crew.owner.say("/status")
        crew.tg.wait_for("Outside agents cannot reach", "ACP_BRIDGE_PORT")


def test_the_command_line_has_the_same_operations_and_needs_no_service(crew):
    def agent(*arguments):
        done = crew.cli("agent", *arguments, AGENT_CHAT_NAME="ann")
        return done.returncode, json.loads(done.stdout)

    assert agent("heartbeat")[1]["you"] == "ann"
    assert agent("claim")[0] == 3
    crew.cli("task", "add", "--to", "ann", "--name", "job", "Renew the server.")
    assert agent("claim")[1]["task"]["state"] == "ACK"
    code, asked = agent("spend", "100", "Example Hosting", "a year")
    assert (code, asked["state"], asked["payer"]) == (3, "pending", "ann")
    crew.cli("approve", asked["request"], CREWLINE_OWNER_TOKEN=crew.owner_token())
    assert agent("verdict", asked["request"], "--wait", "30")[0] == 0
    assert agent("finish", "job", "Renewed.")[1]["state"] == "DONE"


def test_the_manual_lists_every_route():
    manual = (Path(__file__).parents[3] / "docs" / "api.md").read_text()
    assert [name for name, one in OPERATIONS.items() if f"`{one.method} {one.path}` | `{name}`" not in manual] == []


@pytest.mark.parametrize("as_owner", [False, True], ids=["agent", "owner"])
def test_schemathesis_finds_no_server_error(crew, tmp_path, as_owner):
    crew.config["http"] = {"requests_per_minute": 1_000_000}
    crew.script("jim", lambda seen: "[DONE] Fine.")
    ann = crew.invite("ann")
    token = crew.owner_token() if as_owner else ann.token
    crew.start()
    ann.do("/v1/rooms/join", room="0")
    ann.do("/v1/tasks", text="Something to hold.", name="0", to="ann")
    schema = ann.ask("/openapi.json")
    del schema["paths"]["/v1/leave"]  # it would end the token
    schema["paths"] = {path: one for path, one in schema["paths"].items() if path.startswith("/v1/owner") == as_owner}
    for route in (route for path in schema["paths"].values() for route in path.values()):
        route["parameters"] = [one for one in route.get("parameters", ()) if one["name"] != "wait"]
        body = route.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
        body.get("properties", {}).pop("wait", None)  # waits would only make the run slow
    (tmp_path / "openapi.json").write_text(json.dumps(schema))
    command = [Path(sys.executable).with_name("schemathesis"), "run", "openapi.json", "--url", ann.url, "--seed", "1"]
    command += ["-H", f"Authorization: Bearer {token}", "--phases", "fuzzing", "--generation-database", "none"]
    command += ["--checks", "not_a_server_error,response_schema_conformance,status_code_conformance"]
    command += ["--max-examples", os.environ.get("SCHEMATHESIS_EXAMPLES", "4" if as_owner else "15")]
    done = subprocess.run(command, cwd=tmp_path, env={"HOME": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:]
    assert f"Tested: {len(table.operations()) if as_owner else len(OPERATIONS) - 1}" in done.stdout
    assert "Traceback" not in crew.log
