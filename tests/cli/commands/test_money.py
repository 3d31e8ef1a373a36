"""`approvals`, `approve`, `deny`, `token`, `spend` and `audit`."""

import csv
import io
import json
import os
import pty
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from orchestrator.cli.app import app
from orchestrator.ledger.money import budgets, gate
from orchestrator.ledger.money.budgets import Charge
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from tests.support.till import till_fixture  # noqa: F401


@pytest.fixture(autouse=True)
def _same_database(till, crew, monkeypatch):
    till.now = datetime.now(UTC)
    crew.env["CREWLINE_DATABASE_URL"] = till.url
    crew.save()
    for name, value in crew.env.items():
        monkeypatch.setenv(name, value)


def printed(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def on_a_terminal(crew, *arguments):
    ours, theirs = pty.openpty()
    try:
        assert crew.launch(*arguments, stdin=theirs, stdout=theirs).wait(60) == 0
        return os.read(ours, 4096).decode()
    finally:
        os.close(ours)
        os.close(theirs)


def asked(till, name="job", **details):
    till.spend(till.start(name), "100", **details)
    return till.asked.key


def test_approvals_shows_the_whole_request(till):
    assert printed("approvals") == "Nothing waits.\n"
    key = asked(till, payee="A" * 190 + "\x1b[2K Ltd")
    assert all(words in printed("approvals") for words in (key, "Amount: $100.00", "A" * 190 + "[2K Ltd"))
    (entry,) = json.loads(printed("approvals", "--json"))
    assert (entry["id"], entry["amount"], entry["task"], entry["tier"]) == (key, "100.00", "job", 3)


def test_a_pipe_decides_nothing_and_a_terminal_does(till, crew):
    first, second = asked(till), asked(till, "second")
    refused = crew.cli("approve", first, input="yes\n")
    assert (refused.returncode, refused.stderr.startswith("Only an owner")) == (1, True)
    for command in (["deny", first], ["token"]):
        with pytest.raises(CrewlineError, match="terminal"):
            printed(*command)
    assert "Approved by" in on_a_terminal(crew, "approve", first)
    assert "Denied by" in on_a_terminal(crew, "deny", second, "--reason", "too dear")
    assert [(one.state, one.answer) for one in till.rows(db.approvals)] == [("approved", ""), ("denied", "too dear")]


def test_the_owner_token_decides_but_only_from_the_environment(till, crew, monkeypatch):
    first, second = asked(till), asked(till, "second")
    line = on_a_terminal(crew, "token").split()[0]
    name, token = line.split("=")
    assert token not in str(till.rows(db.tokens))
    (crew.home / ".env").write_text(line)
    with pytest.raises(CrewlineError, match="Only an owner"):
        printed("approve", first)
    monkeypatch.setenv(name, token + "x")
    with pytest.raises(CrewlineError, match="not the current owner token"):
        printed("approve", first)
    monkeypatch.setenv(name, token)
    assert "Approved by the owner token" in printed("approve", first)
    assert "Denied by the owner token" in printed("deny", second)
    for key, answer in ((first, "Already settled"), ("nope", "There is no request")):
        with pytest.raises(CrewlineError, match=answer):
            printed("deny", key)


def test_spend_by_day_agent_and_task(till):
    till.pay(claim := till.start(), "12.50")
    till.write(budgets.settle, claim, till.write(budgets.reserve, claim, Charge(cost=9000)), Charge(cost=1234))
    figures = {"payments": "12.50", "model_cost": "0.001234", "unpriced_tokens": 0}
    report = json.loads(printed("spend", "--json", "--days", "2"))
    assert (report["total"], len(report["by_day"])) == (figures, 2)
    assert (report["by_agent"], report["by_task"]) == ([{"agent": "jim", **figures}], [{"task": "job", **figures}])
    assert printed("spend").count("$12.50") == 3
    assert printed("spend", "--by-payee").count("$12.50") == 4


def test_the_audit_says_who_asked_who_decided_and_what_ran(till):
    asked(till)
    till.decide("Approve")
    till.pay(claim := till.claim("jim"), "100")
    till.write(gate.permit, claim, "2", action := gate.Action("Run a command", "ls"))
    till.decide("Approve")
    till.write(gate.permit, till.claim("jim"), "2", action)
    lines = [json.loads(line) for line in printed("audit").splitlines()]
    rows = list(csv.DictReader(io.StringIO(printed("audit", "--format", "csv", "--since", "1d"))))
    for entries in (lines, rows):
        told = [(entry["asked_by"], entry["decided_by"], entry["ran"]) for entry in entries]
        assert told == [("jim", "Owner (1)", "./pay"), ("jim", "Owner (1)", "ls")]
        assert (entries[0]["payment_id"], entries[0]["payment_state"]) == (till.rows(db.payments)[0].key, "paid")


def test_no_cell_is_a_formula(till):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "＝1", "a;=1", 'a";"=1', "a\n=1"]
    for at, formula in enumerate(formulas):
        asked(till, f"job{at}", payee=formula)
    exported = printed("audit", "--format", "csv")
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(exported), delimiter=delimiter) for cell in row]
        assert not any(cell.lstrip(' "').startswith(tuple("=+-@＝\t\r")) for cell in cells)
    assert [json.loads(line)["payee"] for line in printed("audit").splitlines()] == formulas
