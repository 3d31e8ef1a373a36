"""Each row of the task table, and the rules on closing tags."""

import pytest

from orchestrator.ledger.runs import runs
from orchestrator.ledger.work import claims
from orchestrator.store import schema as db
from orchestrator.store.states import RunKind
from tests.support.desk import TEAM

OUTSIDER = {"remote": {"external": True}}
THIRD = {"local": {"model": "openai-chat:llama3"}}


def state(task):
    return task.state, task.assignee, task.blocks, task.waiting_on


def block(desk, agent, name="job", reason="The site is down."):
    desk.reply(desk.claim(agent), f"[BLOCKED:{name}] {reason}")


def block_twice(desk, agent):
    block(desk, agent)
    desk.advance("5s")
    block(desk, agent)


def delegate(desk, to="clawdy"):
    desk.reply(desk.start(), f"@{to} [TASK:sub] Check the sums.")


def test_one_card_follows_the_task_and_the_result_is_a_new_message(desk):
    desk.say("@jim [TASK:prices] Fetch the price list.")
    assert [shown.card.title for shown in desk.chat] == ["📋 prices · TASK"]
    claim = desk.claim("jim")
    assert [shown.card.title for shown in desk.chat] == ["⚙️ prices · ACK"]
    desk.reply(claim, "[DONE:prices] Bolts cost 12 cents.")
    card, result = desk.chat
    assert (card.card.title, result.card.prose) == ("✅ prices · DONE", "Bolts cost 12 cents.")
    assert desk.task("prices").result == "Bolts cost 12 cents."


def test_a_persons_task_is_retried_after_the_delay(desk):
    desk.say("@jim [TASK:job] Do it.")
    block(desk, "jim")
    desk.message("job is BLOCKED", "The site is down.")
    desk.advance("4s")
    assert desk.claim("jim") is None
    desk.advance("1s")
    desk.message("Retry")
    assert desk.claim("jim")
    assert state(desk.task()) == ("ACK", "jim", 1, None)


def test_a_reply_to_the_alert_is_the_hint(desk):
    desk.say("@jim [TASK:job] Do it.")
    block(desk, "jim")
    assert "Use the mirror." in desk.say("Use the mirror.", reply_to=desk.message("is BLOCKED"))
    assert "[RETRY:job] Use the mirror." in [message.text for message in desk.rows(db.messages)]
    assert desk.claim("jim")


def test_the_asking_agent_gives_the_hint_and_then_takes_over(desk):
    delegate(desk)
    block(desk, "clawdy", "sub")
    desk.reply(desk.claim("jim", RunKind.HINT), "[RETRY:sub] Use the mirror.")
    desk.message("Hint from jim: Use the mirror.")
    block(desk, "clawdy", "sub")
    assert state(desk.task("sub")) == ("TASK", "jim", 2, None)
    desk.reply(desk.claim("jim"), "[DONE:sub] The sums hold.")
    assert "[DONE:sub] The sums hold." in desk.news(desk.claim("jim"))


def test_a_hint_does_not_queue_behind_the_askers_own_task(desk):
    delegate(desk)
    assert desk.start("other")
    block(desk, "clawdy", "sub")
    assert desk.claim("jim", RunKind.HINT)


def test_a_missing_hint_means_a_retry_without_one(desk):
    delegate(desk)
    block(desk, "clawdy", "sub")
    slow = desk.claim("jim", RunKind.HINT)
    desk.advance("10m")
    desk.reply(slow, "[RETRY:sub] Too late.")
    assert (desk.task("sub").state, desk.task("sub").attempt) == ("TASK", 1)


@pytest.mark.parametrize(("backup", "taker"), [(None, "clawdy"), ("local", "local")])
def test_the_second_block_goes_to_the_backup_or_the_next_agent(desk, backup, taker):
    desk.configure(agents=TEAM | {"jim": TEAM["jim"] | {"backup": backup}} | THIRD)
    desk.say("@jim [TASK:job] Do it.")
    block_twice(desk, "jim")
    assert state(desk.task()) == ("TASK", taker, 2, None)
    desk.message(f"{taker} takes over job from jim")


@pytest.mark.parametrize("attempt", ["@jim [HANDOFF:job] Yours again.", "@jim [TASK:same-job] Do it."])
def test_the_taker_may_not_pass_the_task_on(desk, attempt):
    desk.say("@jim [TASK:job] Do it.")
    block_twice(desk, "jim")
    desk.reply(claim := desk.claim("clawdy"), attempt)
    assert "may not pass it on" in desk.news(claim)
    assert [task.assignee for task in desk.rows(db.tasks)] == ["clawdy"]


@pytest.fixture
def stuck(desk):
    desk.say("@jim [TASK:job] Do it.")
    block_twice(desk, "jim")
    block_twice(desk, "clawdy")
    return desk.message("needs you")


def test_when_the_taker_blocks_twice_the_owner_gets_buttons(desk, stuck):
    assert list(stuck.buttons) == ["Retry", "Give to…", "Cancel"]
    desk.advance("30d")
    assert state(desk.task()) == ("BLOCKED", "clawdy", 4, "owner")


def test_with_nobody_to_take_over_the_owner_gets_buttons(desk):
    desk.configure(agents={"jim": TEAM["jim"]})
    desk.say("@jim [TASK:job] Do it.")
    block_twice(desk, "jim")
    assert "Retry" in desk.message("needs you").buttons


def test_retry_works_once_and_an_old_card_cannot_act_on_a_later_block(desk, stuck):
    desk.tap(stuck, "Retry")
    assert not desk.message("was stuck").buttons
    block_twice(desk, "clawdy")
    assert "moved on" in desk.tap(stuck, "Cancel")
    desk.tap(desk.message("needs you"), "Cancel")
    assert desk.task().state == "CANCELLED"


def test_give_to_offers_the_agents(desk, stuck):
    desk.tap(stuck, "Give to")
    desk.tap(desk.message("Who should take job?"), "jim")
    desk.reply(desk.claim("jim"), "[DONE:job] At last.")
    assert state(desk.task()) == ("DONE", "jim", 4, None)


def test_silence_is_a_block_and_renewing_the_lease_is_no_sign_of_life(desk):
    desk.configure(tasks={"lease": "7m"})
    claim = desk.start()
    desk.advance("6m")
    desk.write(claims.renew, [claim])
    desk.advance("4m")
    desk.message("No sign of life from jim for 10m")


def test_an_outside_agent_holds_a_task_for_its_own_timeout(desk):
    desk.configure(agents=TEAM | {"remote": {"external": True, "timeout": "1h"}}, tasks={"lease": "30s"})
    claim = desk.start(agent="remote")
    desk.advance("59m")
    desk.write(lambda tx: runs.sign_of_life(tx, runs.held(tx, claim)))
    desk.advance("59m")
    assert state(desk.task()) == ("ACK", "remote", 0, None)
    desk.advance("1m")
    assert desk.task().blocks == 1


def test_a_task_that_an_absent_agent_never_claims_moves_on(desk):
    desk.configure(agents=TEAM | OUTSIDER)
    desk.say("@remote [TASK:job] Do it.")
    desk.advance("21m")
    desk.message("remote did not take up the task")
    assert state(desk.task()) == ("TASK", "jim", 2, None)


def test_the_clock_stops_behind_other_work(desk):
    first = desk.start("first")
    assert desk.start("second") is None
    for _ in range(4):
        desk.advance("9m")
        desk.write(lambda tx: runs.sign_of_life(tx, runs.held(tx, first)))
    desk.reply(first, "[DONE:first] Finished.")
    desk.advance("9m")
    assert state(desk.task("second")) == ("TASK", "jim", 0, None)


def test_the_clock_stops_in_a_pause_and_while_crewline_is_down(desk):
    desk.say("@jim [TASK:job] Do it.")
    desk.say("/pause")
    desk.advance("5h")
    assert desk.claim("jim") is None
    desk.say("/resume")
    desk.advance("9m")
    desk.now += desk.database.config.approvals.expiry
    desk.configure()
    desk.advance("9m")
    assert state(desk.task()) == ("TASK", "jim", 0, None)


def test_a_dead_worker_is_no_block_until_the_third_death(desk):
    desk.configure(tasks={"lease": "30s"})
    taken = [desk.start()]
    for _ in range(2):
        desk.advance("30s")
        taken.append(desk.claim("jim"))
    assert [(claim.run_id, claim.fence) for claim in taken] == [(1, 1), (1, 2), (1, 3)]
    assert state(desk.task()) == ("ACK", "jim", 0, None)
    desk.advance("30s")
    desk.message("is BLOCKED", "died 3 times")


def test_a_former_holders_report_is_logged_and_changes_nothing(desk):
    desk.configure(tasks={"lease": "30s"})
    old = desk.start()
    desk.advance("30s")
    new = desk.claim("jim")
    desk.reply(old, "[DONE:job] Stale.")
    assert desk.task().state == "ACK"
    assert desk.rows(db.events)[-1].detail == "[DONE:job] Stale."
    desk.reply(new, "[DONE:job] Fresh.")
    assert desk.task().result == "Fresh."


def test_a_handoff_gives_the_task_away_outright(desk):
    desk.reply(desk.start(), "@clawdy [HANDOFF:job] Half is done. Reply [DONE:job] when finished.")
    assert state(desk.task()) == ("TASK", "clawdy", 0, None)
    block(desk, "clawdy")
    assert desk.claim("jim", RunKind.HINT) is None
    desk.advance("5s")
    desk.reply(desk.claim("clawdy"), "[DONE:job] The rest too.")
    heard = [message.text for message in desk.rows(db.messages) if message.recipient == "jim"][1:]
    assert heard == ["[BLOCKED:job] The site is down.", "[DONE:job] The rest too."]


def test_handing_a_task_back_and_forth_ends(desk):
    desk.say("@jim [TASK:job] Do it.")
    for agent in ("jim", "clawdy", "jim", "clawdy"):
        desk.reply(desk.claim(agent), "[HANDOFF:job] Yours.")
    desk.message("is BLOCKED", "handed off 3 times")


def test_a_waiting_parent_frees_its_agent_and_is_woken_by_a_cancel(desk):
    delegate(desk)
    assert state(desk.task()) == ("ACK", "jim", 0, "tasks")
    desk.say("/cancel sub")
    assert "sub was cancelled" in desk.news(desk.claim("jim"))


def test_cancel_reaches_the_whole_tree(desk):
    delegate(desk)
    claim = desk.claim("clawdy")
    desk.say("/cancel job")
    assert [task.state for task in desk.rows(db.tasks)] == ["CANCELLED", "CANCELLED"]
    assert desk.read(claims.lost, [claim]) == {claim}
    assert desk.claim("jim") is None


def test_done_waits_for_open_subtasks(desk):
    delegate(desk)
    desk.say("Hurry up.", reply_to=desk.message("job · ACK"))
    claim = desk.claim("jim")
    assert "Hurry up." in desk.news(claim)
    desk.reply(claim, "[DONE:job] Probably fine.")
    assert state(desk.task()) == ("ACK", "jim", 0, "tasks")


def test_only_the_holders_done_counts(desk):
    desk.start("theirs", "clawdy")
    desk.reply(desk.start(), "[DONE:theirs] I did that one too.")
    assert [task.state for task in desk.rows(db.tasks)] == ["ACK", "ACK"]


@pytest.mark.parametrize("reply", ["", "I looked into it.", "[DONE:job]", "```\n[DONE:job] x\n```", "[DONE job] x"])
def test_a_reply_that_closes_nothing_gets_one_reminder_and_then_blocks(desk, reply):
    desk.reply(claim := desk.start(), reply)
    assert "[DONE:job]" in desk.news(claim)
    desk.reply(claim, reply)
    desk.message("is BLOCKED", "even after a reminder")


@pytest.mark.parametrize("reply", ["It is 42. [DONE:job]", "**[done: Job]** It is 42.", "[ACK:job]\n[DONE] It is 42."])
def test_loosely_written_tags_act(desk, reply):
    desk.reply(desk.start(), reply)
    assert desk.task().result == "It is 42."


def test_an_agent_that_leaves_the_configuration_loses_its_tasks(desk):
    desk.start(agent="clawdy")
    desk.configure(agents={"jim": TEAM["jim"]})
    assert state(desk.task()) == ("TASK", "jim", 1, None)


def test_tasks_from_one_turn_of_conversation_share_a_root(desk):
    desk.say("Get two quotes.")
    desk.reply(desk.claim("jim", RunKind.CHAT), "On it.\n@clawdy [TASK:a] Ask Acme.\n@clawdy [TASK:b] Ask Bolt.")
    assert desk.task("a").root == desk.task("b").root
    assert desk.message("💬 jim").card.prose == "On it."


def test_text_that_no_database_takes_is_stored_anyway(desk):
    desk.reply(desk.start(text="a\x00b'); DROP TABLE tasks; --"), "[DONE:job] half \ud83d a pair")
    assert (desk.task().text, desk.task().result) == ("a\ufffdb'); DROP TABLE tasks; --", "half \ufffd a pair")


def test_a_conversation_with_an_agent_that_has_moved_outside_is_not_stranded(desk):
    desk.say("hello")
    desk.configure(agents=TEAM | {"jim": {"external": True}})
    desk.message("jim could not answer", "outside Crewline")


def test_a_timer_that_fails_does_not_stop_the_others(desk):
    desk.say("/schedule every 1m report")
    desk.write(db.schedules.update_all, spec="not a schedule")
    desk.start()
    desk.advance("10m")
    desk.message("No sign of life")
    assert len(desk.messages("The timer of schedules row 1 failed")) == 1
