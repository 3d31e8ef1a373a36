"""The wiring of the gate's rules in real processes. The rules themselves are in tests/ledger/money/test_seams.py."""

import sys

from orchestrator.ledger.money import limits
from orchestrator.store import schema as db
from tests.servers.models import call
from tests.support.crew import PAY, eventually


def pays(amount, tries=1):
    def answer(seen):
        if seen.step >= tries:
            return f"[DONE] {seen.last}"
        return call("spend", amount=amount, payee="Acme", purpose=f"bolts, try {seen.step}")

    return answer


def test_a_peer_approves_by_its_tool_and_a_command_that_charges_and_fails_runs_twice(crew):
    crew.script("jim", pays("25", tries=9))
    crew.script("clawdy", lambda _: call("give_verdict", verdict="approve", reason="No worse than usual."))
    (crew.home / "pay.py").write_text(f"{PAY}\nraise SystemExit(28)\n")
    crew.serve().owner.say("@jim [TASK:job] Get bolts.")
    crew.tg.wait_for("Spend $25.00", "2 payments in this job have failed", button="Deny")
    assert len(crew.payments) == 2
    assert [one.decided_by for one in crew.read(db.approvals.all)] == ["clawdy", "clawdy", None]


def test_a_payment_script_in_the_workspace_is_refused_at_the_start_and_never_run(crew):
    crew.script("jim", pays("5"))
    crew.serve()
    (crew.home / "pay.py").rename(crew.workspace / "pay.py")
    (crew.home / "pay.py").symlink_to("workspace/pay.py")
    crew.owner.say("@jim [TASK:job] Get bolts.")
    crew.tg.wait_for("job is DONE", "money.command is not run")
    assert crew.payments == []
    crew.config["money"]["command"] = [sys.executable, "workspace/pay.py"]
    crew.save()
    for command in ("run", "doctor"):
        done = crew.cli(command)
        assert done.returncode and "which agents can write" in done.stdout + done.stderr


def test_a_stricter_service_binds_the_other_until_it_stops(crew, other, postgres):
    for one in (crew, other):
        one.env["CREWLINE_DATABASE_URL"] = crew.env.get("CREWLINE_DATABASE_URL") or postgres.create_database()
        one.script("jim", pays("5"))
    other.config["money"]["daily_unattended"] = 0
    other.start().owner.say("/status")
    other.tg.wait_for("Open tasks")  # only one service has the chat
    crew.start()
    other.owner.say("@jim [TASK:first] Get bolts.")
    other.tg.wait_for("Spend $5.00", "past $0.00", button="Deny")
    assert {one.daily[""] for one in crew.read(limits.SERVICES.get).values()} == {0, 100_00}
    other.stop()
    crew.stop()
    assert crew.start().cli("task", "add", "Get bolts.").returncode == 0
    eventually(lambda: crew.payments)


def test_a_typed_yes_whose_reason_says_no_goes_to_the_owner_and_the_audit_file_holds_no_secret(crew):
    crew.env["BANK_KEY"] = secret = "bank-key-0123456789"
    crew.config["money"] |= {"command": [sys.executable, "pay.py", secret], "env": ["BANK_KEY"]}
    crew.script("jim", pays("25"))
    crew.script("clawdy", lambda _: call("give_verdict", verdict="approve", reason="No, do not pay this."))
    crew.serve().owner.say("@jim [TASK:job] Get bolts.")
    card = crew.tg.wait_for("Spend $25.00", "clawdy gave no clear answer", button="Deny")
    assert crew.payments == []
    crew.owner.tap(card, "Approve")
    crew.tg.wait_for("job is DONE")
    crew.owner.say("/spend csv")
    (sent,) = crew.tg.wait_until(lambda: [one.document for one in crew.tg.messages if one.document])
    assert "pay.py …".encode() in sent and secret.encode() not in sent
