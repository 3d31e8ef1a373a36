"""Priority, start, due date and hold; a cancelled dependency; and restarting."""

from datetime import timedelta

import pytest

from orchestrator.agents import prompts
from orchestrator.ledger.money import budgets
from orchestrator.ledger.outside import attempts, offers, presence
from orchestrator.ledger.owner import control, work
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.runs import outcomes, runs
from orchestrator.ledger.work import claims, delegation, order, tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.states import PaymentState, RunKind, TaskState, Via
from tests.support.desk import OWNER, TEAM

ME = Asker(OWNER, "default")
WITH_OUTSIDER = {**TEAM, "ann": {"external": True}}


def update(desk, name="job", **changes):
    return desk.write(work.update_task, ME, name, **changes)


def shown(desk, name="job"):
    return desk.read(work.show_task, ME, name)


def startable(desk):
    return desk.write(claims.claim, ["jim", "clawdy"])


def do_next(desk, agent="jim"):
    claim = desk.claim(agent)
    name = desk.read(lambda tx: runs.task_of(tx, runs.held(tx, claim)).name)
    desk.reply(claim, "[DONE] Did it.")
    return name


def test_the_queue_goes_by_priority_and_then_by_age(desk):
    for name, options in [("a", "priority=low"), ("b", ""), ("c", "priority=HIGH"), ("d", ""), ("e", "")]:
        desk.say(f"@jim [TASK:{name}] {options} Count.")
    desk.say("/update e priority=high")
    assert [do_next(desk) for _ in range(5)] == ["c", "e", "b", "d", "a"]


def test_low_priority_does_not_starve(desk):
    desk.say("@jim [TASK:humble] priority=low Count.")
    done = []
    for number in range(order.MAX_OVERTAKEN + 1):
        desk.say(f"@jim [TASK:urgent{number}] priority=high Count.")
        done.append(do_next(desk))
    assert done.index("humble") == order.MAX_OVERTAKEN


def test_an_outside_agent_claims_by_priority_even_after_an_offer(desk):
    desk.configure(agents=WITH_OUTSIDER)
    for name, priority in [("a", "low"), ("b", "normal"), ("c", "high")]:
        desk.say(f"@ann [TASK:{name}] priority={priority} Count.")
        desk.write(offers.dispatch)
    for name in "cba":
        task = desk.call("ann", "claim_task")["task"]
        assert task["name"] == name
        desk.call("ann", "finish_task", task=name, result="Counted.")


def test_subtasks_inherit_priority_and_follow_a_change(desk):
    desk.reply(desk.start(text="priority=high Do it."), "@clawdy [TASK:a] Part.\n@clawdy [TASK:b] priority=low Part.")
    assert [desk.task(name).priority for name in "ab"] == ["high", "low"]
    update(desk, priority="normal")
    assert [desk.task(name).priority for name in "ab"] == ["normal", "normal"]


def test_a_task_waits_for_its_start_with_no_timeout(desk):
    desk.say("@jim [TASK:job] start=in 3 days Count the bolts.")
    assert desk.task().text == "Count the bolts."
    desk.advance("71h")
    assert (shown(desk).waiting_on, desk.task().blocks, startable(desk)) == ("start", 0, [])
    assert "its start" in desk.message("job · TASK").text
    desk.advance("1h")
    assert do_next(desk) == "job"


def test_dates_are_moved_cleared_and_put_back(desk):
    desk.say("@jim [TASK:job] start=tomorrow due=in 5 days Count.")
    before = shown(desk)
    assert (before.start.hour, before.start.minute) == (9, 0)
    assert update(desk, start="none").waiting_on is None
    assert f"{update(desk, due='in a week').due - desk.now}" == "7 days, 0:00:00"
    assert f"{update(desk, due='tomorrow').due:%H:%M}" == "23:59"
    after = update(desk, start=before.start.isoformat(), due=before.due.isoformat())
    assert (after.start, after.due, after.waiting_on) == (before.start, before.due, "start")
    past = desk.now - timedelta(days=1)
    assert update(desk, start=past.isoformat(), due=past.isoformat()).due == past
    assert do_next(desk) == "job"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("priority=urgent", "high, normal or low"),
        ("due=soon", 'due: "soon" is not a time'),
        ("due=2020-01-01", "in the past"),
        ('start="every day at 9am"', "repeats"),
        ("start=in 3 days due=tomorrow", "before it starts"),
        ("due=tomorrow 9am Tokyo time", "time zone"),
        ("hold=maybe", "no or yes"),
    ],
)
def test_bad_terms_make_no_task(desk, options, cause):
    desk.say(f"/task jim {options} Count.")
    assert desk.message(cause) and not desk.rows(db.tasks)


def test_a_hold_stops_a_task_at_its_next_step_and_loses_nothing(desk):
    claim = desk.start()
    desk.write(lambda tx: runs.save_step(tx, runs.held(tx, claim), "opening", {}))
    desk.say("/hold job")
    assert shown(desk).waiting_on == "hold"
    with pytest.raises(runs.Paused):
        desk.write(budgets.reserve, claim, budgets.Charge(cost=1))
    desk.write(claims.release, claim)
    desk.advance("30d")
    assert (desk.task().blocks, startable(desk)) == (0, [])
    desk.say("/status")
    desk.say("/digest")
    assert desk.message("Status", "On hold", "job") and desk.message("24 hours", "On hold: 1 (job)")
    desk.tap(desk.message("job · ACK", "owner → jim"), "Release")
    assert desk.claim("jim").run_id == claim.run_id and len(desk.rows(db.steps)) == 1


def test_no_payment_starts_under_a_held_task(desk):
    desk.reply(desk.start(), "@clawdy [TASK:part] Get bolts.")
    desk.spend(desk.claim("clawdy"), "100")
    update(desk, hold=True)
    desk.tap(desk.message("$100"), "Approve")
    assert startable(desk) == [] and shown(desk, "part").waiting_on == "hold"
    assert [payment.state for payment in desk.rows(db.payments)] == [PaymentState.RESERVED]
    with pytest.raises(CrewlineError, match="Release job"):
        update(desk, "part", hold=False)
    update(desk, hold=False)
    assert not isinstance(desk.spend(desk.claim("clawdy"), "100"), outcomes.Waiting)
    assert desk.rows(db.payments)[0].started_at


def test_a_reply_that_was_under_way_spends_nothing_in_a_hold(desk):
    claim = desk.start()
    update(desk, hold=True)
    desk.reply(claim, "PROPOSE: buy $5 of bolts")
    assert startable(desk) == [] and not any(payment.started_at for payment in desk.rows(db.payments))
    update(desk, hold=False)
    assert "APPROVED" in str(desk.news(desk.claim("jim")))


def test_a_subtask_keeps_its_own_hold_when_the_one_above_ends(desk):
    desk.reply(desk.start(), "@clawdy [TASK:a] Part.\n@clawdy [TASK:b] Part.")
    for name, hold in [("a", True), ("job", True), ("job", False)]:
        update(desk, name, hold=hold)
    assert [shown(desk, name).hold for name in ("job", "a", "b")] == [False, True, False]


def test_an_outside_agent_is_told_of_a_hold_and_may_not_spend(desk):
    desk.configure(agents=WITH_OUTSIDER)
    desk.say("@ann [TASK:job] Count.")
    desk.call("ann", "claim_task")
    asked = desk.call("ann", "request_spend", amount="5", payee="Acme", purpose="bolts")
    update(desk, hold=True)
    assert "Stop work on job" in str(desk.mail("ann"))
    assert desk.call("ann", "await_verdict", request=asked["request"])["state"] == "pending"
    with pytest.raises(CrewlineError, match="on hold"):
        desk.call("ann", "request_spend", amount="6", payee="Bolt", purpose="nuts")
    desk.advance("20m")
    update(desk, hold=False)
    assert "job goes on" in str(desk.mail("ann"))
    assert desk.call("ann", "finish_task", task="job", result="Seven.")["blocks"] == 0


def test_a_due_date_is_brought_up_once_and_only_for_an_open_task(desk):
    desk.say("@jim [TASK:quick] due=in 4h Count.")
    desk.say("@jim [TASK:job] due=in 4h hold=yes Count.")
    do_next(desk)
    desk.advance("179m")
    assert not desk.messages("⏳")
    desk.advance("2m")
    update(desk, priority="high", due=desk.task().due.isoformat())
    desk.advance("3d")
    assert "job is due" in desk.message("⏳").text
    update(desk, due="in 1h")
    desk.advance("1h")
    assert len(desk.messages("⏳")) == 2


def after_a_cancelled_task(desk):
    desk.say("@jim [TASK:first] priority=high due=in 9d reviewer=clawdy Count.")
    desk.say("@clawdy [TASK:job] after=first Sum up.")
    desk.say("/cancel first")
    desk.advance("1h")
    assert startable(desk) == []
    return desk.message("comes after first, which was cancelled", "needs you")


def test_the_owner_is_asked_about_a_task_whose_dependency_was_cancelled(desk):
    desk.tap(after_a_cancelled_task(desk), "Retry")
    assert do_next(desk, "clawdy") == "job"


def test_a_restart_keeps_the_options_and_what_came_after(desk):
    after_a_cancelled_task(desk)
    old = desk.task("first")
    desk.say("/restart first")
    new = desk.task("first")
    assert (new.follows_id, new.state) == (old.id, TaskState.TASK)
    assert (new.text, new.priority, new.due, new.reviewer) == ("Count.", "high", old.due, "clawdy")
    assert shown(desk).waiting_on == "tasks"
    with pytest.raises(CrewlineError, match="restarted already"):
        desk.write(work.restart_task, ME, f"#{old.id}")
    with pytest.raises(CrewlineError, match="only a CANCELLED"):
        desk.write(work.restart_task, ME, "first")


def test_a_restart_does_not_forget_a_refusal(desk):
    desk.spend(desk.start(), "100")
    desk.tap(desk.message("$100"), "Deny")
    desk.say("/cancel job")
    desk.say("/restart job")
    desk.spend(desk.claim("jim"), "5")
    assert not any(payment.started_at for payment in desk.rows(db.payments))


@pytest.mark.parametrize(
    ("answer", "state", "waits"),
    [("[RETRY] Go on.", "TASK", None), ("No, drop it.", "CANCELLED", None), (None, "BLOCKED", "owner")],
)
def test_the_agent_that_gave_a_subtask_is_asked_first(desk, answer, state, waits):
    desk.reply(desk.start(), "@clawdy [TASK:a] Part.\n@clawdy [TASK:b] after=a Part.")
    desk.say("/cancel a")
    desk.advance("1s")
    asked = desk.claim("jim", RunKind.HINT)
    if answer:
        desk.reply(asked, answer)
    else:
        desk.advance("1h")
    assert (desk.task("b").state, desk.task("b").waiting_on) == (state, waits)


def test_nobody_is_asked_when_a_whole_job_is_cancelled(desk):
    desk.reply(desk.start(), "@clawdy [TASK:a] Part.\n@clawdy [TASK:b] after=a Part.")
    desk.say("/cancel job")
    desk.advance("1h")
    assert not desk.messages("needs you") and startable(desk) == []


def test_a_later_start_stops_the_subtasks_too(desk):
    desk.reply(desk.start(), "@clawdy [TASK:part] Do a part.")
    update(desk, start="in 3 hours")
    assert shown(desk, "part").waiting_on == "start" and not startable(desk)
    update(desk, start="in 1 hour")
    desk.advance("61m")
    assert do_next(desk, "clawdy") == "part"
    assert do_next(desk) == "job"


def test_a_restart_keeps_the_hold_and_tells_the_agent_that_it_is_wanted_again(desk):
    desk.say("@jim [TASK:job] hold=yes Buy the stamps.")
    desk.say("/cancel job")
    desk.say("/restart job")
    assert shown(desk).waiting_on == "hold" and not startable(desk)
    desk.say("/release job")
    claim = desk.claim("jim")
    assert "the owner has restarted it" in desk.write(lambda tx: prompts.opening(tx, runs.held(tx, claim)))


def test_a_held_subtask_that_outlives_its_parent_is_still_shown_as_held(desk):
    desk.configure(agents=WITH_OUTSIDER)
    desk.say("@ann [TASK:job] Count.")
    desk.call("ann", "claim_task")
    part = tasks.NewTask("Count a part.", "jim", "part")
    desk.write(lambda tx: delegation.delegate(tx, runs.attempt_at(tx, tasks.find(tx, "default", "job")), part))
    update(desk, hold=True)
    desk.write(attempts.finish, presence.Caller("default", "ann", Via.DISCORD), "job", "Seven.")
    assert desk.read(control.show_status, ME).held == ["part"]
    desk.tap(desk.message("part ·"), "Release")
    assert do_next(desk) == "part"
