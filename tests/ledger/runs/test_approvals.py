"""What all kinds of approval have in common."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.chat import buttons
from orchestrator.ledger.money import gate
from orchestrator.ledger.runs import outcomes, runs
from orchestrator.ledger.team import places
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.ledger.work import decisions, questions
from orchestrator.protocol.times import parse_duration
from orchestrator.store import schema as db
from tests.support.desk import OWNER
from tests.support.till import till_fixture  # noqa: F401


def ask(till, claim, kind):
    if kind == "money":
        return till.spend(claim, "100")
    if kind == "command":
        return till.write(gate.permit, claim, "1", gate.Action("Run a command", "ls"))
    return till.write(lambda tx: questions.ask(tx, runs.held(tx, claim), "1", "Which?", "owner", ["Red", "Blue"]))


@pytest.mark.parametrize(("kind", "told"), [("money", "expired"), ("command", "expired"), ("choice", "No answer")])
def test_one_reminder_then_expiry_and_the_agent_is_told(till, kind, told):
    ask(till, till.start(), kind)
    till.advance("3h59m")
    assert not till.messages("Reminder")
    till.advance("20h")
    assert len(till.messages("Reminder")) == 1
    till.advance("1m")
    assert len(till.messages("Expired")) == 2 and not any(shown.buttons for shown in till.chat[1:])
    assert told in ask(till, till.claim("jim"), kind).text


@pytest.mark.parametrize(("kind", "label"), [("money", "Approve"), ("command", "Approve"), ("choice", "Blue")])
def test_the_button_outlives_a_restart_and_works_once(till, kind, label):
    ask(till, till.start(), kind)
    card = till.message("Request ")
    till.configure()
    assert "Only an owner" in till.tap(card, label, Sender("Owner (1)", Rank.SCRIPT))
    assert "by Owner (1), Tue 01 Dec 09:00" in till.tap(card, label)
    assert "Already settled" in till.tap(card, label)
    assert not till.message("by Owner (1), Tue 01 Dec 09:00").buttons
    verdict = ask(till, till.claim("jim"), kind)
    assert "Blue" in verdict.text if kind == "choice" else isinstance(verdict, outcomes.Go)


def test_two_owners_at_once_make_one_decision(till):
    till.spend(till.start(), "100")
    key = till.asked.key
    with ThreadPoolExecutor(4) as pool:
        taps = list(pool.map(lambda n: till.write(decisions.decide, key, f"owner{n}", yes=n % 2 == 0), range(4)))
    assert sum(decided for _, decided in taps) == 1
    assert len({(approval.state, approval.decided_by) for approval, _ in taps}) == 1


def test_a_tap_or_a_use_after_expiry_fails_even_before_the_sweep(till):
    till.spend(till.start(), "100")
    till.decide("Approve")
    till.spend(till.start("late", "clawdy"), "200")
    till.now += parse_duration("24h")
    assert "Expired" in till.decide("Approve")
    assert "expired" in till.spend(till.claim("jim"), "100").text
    assert till.states == ["released"]


def test_button_data_that_was_never_shown_decides_nothing(till):
    till.spend(till.start(), "100")
    for data in (f"approval:{till.asked.key}:0", "approval:0000:yes", "approval:", "task:9:0:cancel", "\0"):
        assert till.write(lambda tx, data=data: buttons.press(tx, places.place(tx), OWNER, data))
    assert "Words decide nothing" in till.say("yes", till.message("Spend $100"))
    assert [one.state for one in till.rows(db.approvals)] == ["pending"]
