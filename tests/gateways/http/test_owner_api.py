"""The owner's routes, and the owner's commands from another machine."""

import json
import re
from pathlib import Path

from orchestrator.gateways.operations.owner import route
from orchestrator.ledger.owner import table
from orchestrator.ledger.upkeep import shared_rules
from orchestrator.store import schema as db
from tests.support.crew import eventually

ROUTES = [route(operation) for operation in table.operations().values()]


def test_only_the_owner_token_opens_the_routes_and_a_key_acts_once(crew):
    crew.config["agents"]["scout"] = {"external": True}
    ann, owner = crew.invite("ann"), crew.caller(crew.owner_token())
    nobody, wrong = crew.caller("x"), crew.caller("crew_wrong")
    del nobody.headers["Authorization"]
    crew.serve()
    described = owner.ask("/openapi.json")["paths"]
    for one in ROUTES:
        assert one.method.lower() in described[one.path]
        assert [who.request(one.method, one.path).status_code for who in (nobody, wrong, ann)] == [401, 401, 403]
    assert owner.get("/v1/tasks").status_code == 401
    assert "No token was sent" in nobody.get("/v1/owner/tasks").json()["error"]

    first, again = (owner.do("/v1/owner/tasks", "key", text="Count.", to="scout") for _ in range(2))
    assert first == again and owner.ask("/v1/owner/tasks") == {"tasks": [first], "total": 1}
    assert owner.post("/v1/owner/tasks", json={"text": "Other."}, headers={"Idempotency-Key": "key"}).status_code == 409
    assert owner.post("/v1/owner/tasks", content=b" " * 1_000_001).status_code == 413
    assert "no project" in owner.get("/v1/owner/tasks", params={"project": "shop"}).json()["error"]

    token = owner.do("/v1/owner/agents/invite", "invitation", name="bea")
    repeated = owner.post("/v1/owner/agents/invite", json={"name": "bea"}, headers={"Idempotency-Key": "invitation"})
    assert repeated.status_code == 409 and token not in str(crew.read(db.receipts.all))
    assert crew.caller(token).do("/v1/heartbeat")["you"] == "bea"


def test_the_owners_commands_work_from_another_machine(crew, other):
    ann, token = crew.invite("ann"), crew.owner_token()
    crew.serve()
    ann.do("/v1/heartbeat")

    def far(*arguments):
        done = other.cli(*arguments, CREWLINE_URL=ann.url, CREWLINE_OWNER_TOKEN=token)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert far("task", "add", "--to", "ann", "--name", "server", "Renew it.") == "Task 1, server, is with ann.\n"
    request = ann.do("/v1/spend", amount="100", payee="Example Hosting", purpose="a year")["request"]
    assert "Schedule 1 added" in far("schedule", "add", "every weekday at 9am", "Look.")
    for look in (
        ["approvals"],
        ["task", "show", "server"],
        ["schedule", "list", "--json"],
        ["spend"],
        ["audit"],
        ["status"],
    ):
        assert far(*look) == crew.cli(*look).stdout
    assert "Approved by the owner token" in far("approve", request)
    assert ann.ask("/v1/spend", request=request, wait=30)["state"] == "approved"
    assert "Paused" in far("pause") and json.loads(far("project", "list", "--json"))[0]["mode"] == "paused"
    assert "To go on: crewline resume" in far("status")
    assert "with no path" in other.cli("status", CREWLINE_URL=f"{ann.url}/v1/owner", CREWLINE_OWNER_TOKEN=token).stderr
    assert not (other.home / "crewline.db").exists()

    refused = other.cli("resume", CREWLINE_URL=ann.url, CREWLINE_OWNER_TOKEN=ann.token)
    assert refused.returncode == 1 and "agent's token" in refused.stderr
    assert "not on CREWLINE_URL" in other.cli("task", "list", CREWLINE_URL=ann.url).stderr


def test_with_one_variable_missing_no_pause_only_seems_to_work(crew, tmp_path):
    address, empty = {"CREWLINE_URL": "http://127.0.0.1:1"}, {"CREWLINE_HOME": str(tmp_path / "empty")}
    added = crew.cli("task", "add", "Count.", **address, **empty)
    assert (added.returncode, added.stderr.count("not on CREWLINE_URL")) == (0, 1)
    refused = crew.cli("pause", **address, **empty)
    assert (refused.returncode, refused.stdout, "Set both variables" in refused.stderr) == (1, "", True)
    assert "Without CREWLINE_URL" in crew.cli("approvals", CREWLINE_OWNER_TOKEN="x", **empty).stderr

    assert "Paused" in crew.cli("pause", **address).stdout  # crewline.toml names a team
    del crew.config["agents"]
    crew.write(shared_rules.publish)  # as a service does when it starts
    assert "Paused" in crew.cli("pause", **address).stdout


def test_the_manual_lists_every_owner_route_with_its_class_and_rank():
    manual = (Path(__file__).parents[3] / "docs" / "owner-api.md").read_text()
    listed = set(re.findall(r"^\| `(\w+) (\S+)` \| (\w+) \| (\w+) \|", manual, re.MULTILINE))
    assert listed == {
        (route(one).method, one.path, one.effect.capitalize(), one.least.name.lower())
        for one in table.operations().values()
    }


def test_a_setting_is_changed_by_its_key(crew):
    owner = crew.caller(crew.owner_token())
    crew.serve()
    empty = owner.post("/v1/owner/settings/change", json={"project": "default"})
    assert (empty.status_code, "like that already" in empty.text) == (400, True)
    change = owner.do("/v1/owner/settings/change", keys={"money.owner_above": 30})
    eventually(lambda: change["id"] in owner.ask("/v1/owner/settings")["outcomes"])
    assert "owner_above = 30" in (crew.home / "crewline.toml").read_text()
