"""Retention, downtime, a hung conversation, and the gate after a restore."""

from datetime import timedelta

from orchestrator.ledger.journal import events, messages
from orchestrator.ledger.runs import runs
from orchestrator.ledger.upkeep import downtime, restoring, retention
from orchestrator.store import schema as db
from orchestrator.store.states import RunKind
from tests.support.till import till_fixture  # noqa: F401

MONTH = timedelta(days=30)


def with_a_step(desk, claim):
    desk.write(lambda tx: runs.save_step(tx, runs.held(tx, claim), "said", {"text": "Go."}))
    return claim


def test_retention_keeps_open_jobs_and_the_money_trail(desk):
    desk.configure(tasks={"timeout": "100d"})
    closed = with_a_step(desk, desk.start("closed"))
    desk.spend(closed, "5.00")
    desk.write(lambda tx: events.send_file(tx, runs.held(tx, closed), "a.txt", b"a"))
    desk.reply(closed, "[DONE] Bought.")
    desk.reply(desk.start("open"), "@clawdy [TASK:part] Do a part.")
    desk.reply(part := with_a_step(desk, desk.claim("clawdy")), "[DONE] The part.")
    desk.write(messages.say, "default", messages.IMPORTED, "ann", "From long ago.")
    assert desk.chat and desk.read(retention.expired, MONTH, MONTH) == []
    desk.advance("31d")
    desk.say("A new word.")
    kept = {table: desk.rows(table) for table in (db.tasks, db.events, db.approvals, db.payments, db.calls)}
    assert desk.read(retention.expired, None, None) == []
    for batch in desk.read(retention.expired, MONTH, MONTH):
        desk.write(retention.delete, *batch)
    assert {table: desk.rows(table) for table in kept} == kept and desk.rows(db.attachments) == []
    assert [step.run_id for step in desk.rows(db.steps)] == [part.run_id]
    left = "\n".join(message.text for message in desk.rows(db.messages))
    assert all(words in left for words in ("[TASK:open]", "[TASK:part]", "long ago", "A new word."))
    assert "closed" not in left and "Bought." in desk.say("/task closed")
    parent = desk.claim("jim")
    assert "The part." in desk.news(parent)
    desk.reply(parent, "[DONE] All of it.")
    assert desk.message("open is DONE")


def test_after_downtime_the_owner_hears_what_was_missed_and_sees_the_approvals_again(desk):
    desk.spend(desk.start("early"), "70.00")
    desk.advance("20h")
    desk.spend(desk.start("late"), "100.00")
    desk.say("/schedule every 2h jim check the prices")
    desk.write(downtime.note_life)
    desk.now += timedelta(seconds=100)
    desk.write(downtime.note_life)
    assert desk.messages("away") == []
    desk.now += timedelta(hours=6, minutes=5)
    desk.write(downtime.note_life), desk.write(downtime.note_life)
    (notice,) = desk.messages("Crewline was away for 6h 5m")
    assert notice.text.split("\n")[1:4] == [
        "Schedules that fell due: check the prices",
        "Requests that expired: $70.00 to Acme",
        "Tasks still open: early; late",
    ]
    assert "Spend $100.00" in desk.chat[-1].text and desk.chat[-2].text == notice.text
    assert "Approved" in desk.tap(desk.chat[-1], "Approve")


def test_a_hung_conversation_is_ended_and_told_once_and_the_next_is_answered(desk):
    desk.say("Are you there?"), desk.say("Hello?")
    hung = desk.claim("jim", RunKind.CHAT)
    desk.say("/pause"), desk.advance("1h"), desk.say("/resume"), desk.advance("9m")
    assert desk.read(runs.holding, hung)
    desk.advance("2m")
    assert len(desk.messages("jim could not answer", "No sign of life")) == 1
    desk.reply(desk.claim("jim", RunKind.CHAT), "Here I am.")
    assert desk.message("Here I am.")


def restore(till):
    till.write(restoring.take_precautions, till.now)
    till.advance("3d")  # until it is started
    till.configure(tasks={"timeout": "100d"})


def test_after_a_restore_old_jobs_and_the_first_day_need_the_owner(till):
    till.configure(tasks={"timeout": "100d"})
    old = till.start("old")
    till.say("/pause")
    till.say("/schedule every 2d clawdy get bolts")
    restore(till)
    till.advance("2d"), till.say("/resume"), till.advance("1s")
    for claim in (old, till.claim("clawdy")):  # the schedule catches up long after the start
        assert not till.pay(claim, "1.00") and "restored from a backup" in till.asked.why
    assert till.pay(till.start("new"), "1.00")


def test_a_restore_takes_back_every_yes(till):
    unused = till.start("unused")
    till.spend(unused, "100.00"), till.decide("Approve")
    till.start("granted", "clawdy")
    till.say(f"[AUTHORIZED:financial:$60:{till.now:%F}:Owner]", till.message("granted · ACK"))
    till.say("@remote [TASK:outside] Buy $5 of bolts.")
    till.call("remote", "claim_task")
    till.write(db.updates.add, db.Update(source="telegram:1", key="1", body={"text": "[Authorized:financial:$100]"}))
    till.write(restoring.take_precautions, till.now)
    assert not till.pay(till.claim("jim"), "100.00") and till.rows(db.updates)[0].handled
    assert [one.state for one in till.rows(db.approvals)] == ["pending", "void", "used"]
    ended = "That attempt at outside has ended, and so has its leave to spend. If you have not paid, do not."
    assert till.task("outside").waiting_on == "owner" and till.mail("remote") == [ended]
