"""Subtasks, dependencies, questions, checks, debates and the limits on all of them."""

import pytest

from orchestrator.ledger.runs import runs
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.ledger.work import checks, claims, questions
from orchestrator.store import schema as db
from orchestrator.store.states import RunKind
from tests.support.desk import TEAM
from tests.support.till import till_fixture  # noqa: F401

TRIO = TEAM | {"local": {"model": "openai-chat:llama3"}}


def test_subtasks_run_side_by_side_and_the_parent_wakes_once(desk):
    desk.configure(agents=TRIO)
    desk.reply(desk.start(), "@clawdy [TASK:a] One.\n@local [TASK:b] Two.")
    a, b = desk.claim("clawdy"), desk.claim("local")
    desk.reply(a, "[DONE:a] First.")
    assert desk.claim("jim") is None
    desk.reply(b, "[DONE:b] Second.")
    assert desk.news(desk.claim("jim")) == "[DONE:a] First.\n[DONE:b] Second."


@pytest.mark.parametrize("ending", ["done", "cancelled"])
def test_a_task_starts_only_once_those_before_it_are_done(desk, ending):
    first = desk.start("first")
    desk.say("/task clawdy [TASK:second] after=first Go on.")
    assert (desk.task("second").waiting_on, desk.claim("clawdy")) == ("tasks", None)
    desk.reply(first, "[DONE:first] Ready.") if ending == "done" else desk.say("/cancel first")
    assert bool(desk.claim("clawdy")) == (ending == "done")


def test_giving_a_waiting_task_away_does_not_start_it_early(desk):
    desk.start("first")
    desk.say("@jim [TASK:second] after=first Go on.")
    desk.say("/give second clawdy")
    assert desk.claim("clawdy") is None


def test_a_subtask_cannot_come_after_its_own_parent(desk):
    desk.reply(claim := desk.start(), "@clawdy [TASK:sub] after=job Check it.")
    assert "would itself be waiting" in desk.news(claim)
    assert len(desk.rows(db.tasks)) == 1


def test_two_agents_cannot_wait_on_each_others_tasks(desk):
    one, other = desk.start("one"), desk.start("other", "clawdy")
    desk.reply(one, "@jim [TASK:a] after=other Use it.")
    desk.reply(other, "@clawdy [TASK:b] after=one Use it.")
    assert "would itself be waiting" in desk.news(other)


def test_two_agents_that_ask_each_other_both_get_answers(desk):
    one, other = desk.start("one"), desk.start("other", "clawdy")
    desk.reply(one, "@clawdy [QUESTION:size] How big?")
    desk.reply(other, "@jim [QUESTION:colour] Which colour?")
    desk.reply(desk.claim("clawdy", RunKind.ANSWER), "Large.")
    desk.reply(desk.claim("jim", RunKind.ANSWER), "Red.")
    assert desk.news(desk.claim("jim")) == "clawdy answers: Large."
    assert desk.news(desk.claim("clawdy")) == "jim answers: Red."


def test_an_open_question_comes_before_a_new_task(desk):
    desk.reply(desk.start(), "@clawdy [QUESTION:size] How big?")
    assert desk.start("new", "clawdy") is None
    desk.reply(desk.claim("clawdy", RunKind.ANSWER), "Large.")
    assert desk.claim("clawdy")


def test_an_unanswered_question_goes_to_the_owner_whose_reply_is_the_answer(desk):
    desk.reply(desk.start(), "@clawdy [QUESTION:size] How big?")
    desk.advance("10m")
    desk.say("Medium.", reply_to=desk.message("How big?", "clawdy did not answer"))
    assert desk.news(desk.claim("jim")) == "Owner (1) answers: Medium."


def test_the_owner_gets_a_button_for_each_choice(desk):
    def ask(claim):
        return desk.write(lambda tx: questions.ask(tx, runs.held(tx, claim), "1", "Which?", choices=["Red", "Blue"]))

    ask(desk.start())
    desk.tap(desk.message("Which?"), "Blue")
    assert ask(desk.claim("jim")).text == "Owner (1) answers: Blue"


def test_an_agent_holds_as_many_tasks_as_it_is_configured_to(desk):
    desk.configure(agents={"jim": TEAM["jim"] | {"max_tasks": 2}})
    assert [bool(desk.start(name)) for name in "abc"] == [True, True, False]


@pytest.mark.parametrize("filler", ["Acknowledged.", "standing by", "OK, will do! Awaiting further instructions.", "…"])
def test_filler_is_no_result(desk, filler):
    desk.reply(claim := desk.start(), f"[DONE:job] {filler}")
    assert "no result" in desk.news(claim)


@pytest.mark.parametrize("result", ["OK", "42", "👍", "Acknowledged receipt of invoice 7.", "Noted: the price fell."])
def test_a_short_result_is_still_a_result(desk, result):
    desk.reply(desk.start(), f"[DONE:job] {result}")
    assert desk.task().result == result


def test_a_refused_review_is_a_block_whose_findings_are_the_hint(desk):
    desk.reply(desk.start(text="reviewer=clawdy Add them up."), "[DONE:job] 41")
    assert (desk.task().state, desk.task().result) == ("ACK", None)
    desk.reply(desk.claim("clawdy", RunKind.REVIEW), "REFUSED: row 3 is missing.")
    desk.message("is BLOCKED", "row 3 is missing.")
    desk.message("Hint from clawdy: row 3 is missing.")
    desk.reply(desk.claim("jim"), "[DONE:job] 42")
    desk.reply(desk.claim("clawdy", RunKind.REVIEW), "APPROVED: it adds up.")
    assert desk.message("is DONE (jim, checked by clawdy)").card.prose == "42\n\nReview by clawdy: it adds up."


def test_an_agents_own_checks_run_in_turn(desk):
    desk.configure(agents=TEAM | {"jim": TEAM["jim"] | {"check": "make test", "reviewer": "clawdy"}})
    desk.reply(desk.start(), "[DONE:job] Fixed.")
    assert desk.claim("clawdy", RunKind.REVIEW) is None
    check = desk.claim("jim", RunKind.CHECK)
    desk.write(lambda tx: checks.conclude(tx, runs.held(tx, check), passed=True, findings=""))
    desk.reply(desk.claim("clawdy", RunKind.REVIEW), "APPROVED")
    desk.message("checked by a command and clawdy")


def test_nobody_reviews_their_own_work(desk):
    assert "cannot review" in desk.say("/task jim reviewer=jim Add them up.")
    desk.start(text="reviewer=clawdy Add them up.")
    desk.say("/give job clawdy")
    desk.reply(desk.claim("clawdy"), "[DONE:job] 42")
    assert desk.claim("jim", RunKind.REVIEW)


@pytest.mark.parametrize("failure", ["silence", "outage", "waffle"])
def test_a_result_that_cannot_be_checked_goes_to_the_owner(desk, failure):
    desk.reply(desk.start(text="reviewer=clawdy Add them up."), "[DONE:job] It is 42.")
    review = desk.claim("clawdy", RunKind.REVIEW)
    if failure == "silence":
        desk.advance("10m")
    elif failure == "outage":
        desk.write(claims.give_up, review, "The provider stayed down.")
    else:
        desk.reply(review, "Looks plausible?")
        desk.reply(review, "Hard to say.")
    desk.message("needs you", "could not be checked", "It is 42.")
    assert "without passing its checks" in desk.say("/accept job")
    assert (desk.task().result, desk.task().blocks) == ("It is 42.", 0)


def test_only_an_owner_or_the_delegate_tool_names_a_check_command(desk):
    assert "Only an owner" in desk.say('/task jim check="rm x" Do it.', sender=Sender("a script", Rank.SCRIPT))
    desk.reply(claim := desk.start(), '@clawdy [TASK:sub] check="rm x" Do it.')
    assert "only through the delegate tool" in desk.news(claim)


def test_a_debate_has_a_fixed_opener_bounded_rounds_and_one_summary(desk):
    desk.say("/debate clawdy jim rounds=2 Should we move to Postgres?")
    for turn, agent in enumerate(["clawdy", "jim", "clawdy", "jim"]):
        desk.reply(desk.claim(agent, RunKind.DEBATE), f"[DONE] Point {turn}.")
    desk.reply(desk.claim("clawdy", RunKind.DEBATE), "We should.")
    assert [shown.card.prose for shown in desk.messages("is DONE")] == ["We should."]
    assert len(desk.messages("round")) == 4
    assert all(run.state == "ended" for run in desk.rows(db.runs))


def test_a_debate_whose_speaker_keeps_failing_is_summed_up(desk):
    desk.say("/debate rounds=1 Tabs or spaces?")
    desk.reply(desk.claim("jim", RunKind.DEBATE), "Spaces.")
    for _ in range(2):
        desk.write(claims.give_up, desk.claim("clawdy", RunKind.DEBATE), "The provider stayed down.")
        desk.advance("5s")
    desk.reply(desk.claim("jim", RunKind.DEBATE), "Only one side spoke.")
    assert desk.rows(db.tasks)[0].result == "Only one side spoke."


@pytest.mark.parametrize(
    ("command", "cause"),
    [("/debate", "Say what about"), ("/debate rounds=9 x", "1 to 5 rounds"), ("/debate jim jim x", "two different")],
)
def test_a_debate_that_cannot_be_held_says_why(desk, command, cause):
    assert cause in desk.say(command)


def test_a_debate_is_no_way_to_get_an_order_to_a_command_agent(desk):
    desk.configure(agents=TEAM | {"coder": {"command": ["true"]}})
    assert "order to spend" in desk.say("/debate coder jim buy $500 of X")


def test_delegating_without_end_is_a_block(desk):
    desk.configure(tasks={"max_depth": 2})
    desk.say("@jim [TASK:t0] Pass it on.")
    for depth in range(3):
        desk.reply(desk.claim("jim"), f"@jim [TASK:t{depth + 1}] Pass it on.")
    desk.message("t2 is BLOCKED", "tasks.max_depth")


def test_too_many_subtasks_are_a_block(desk):
    desk.reply(desk.start(), "\n".join(f"[TASK:s{n}] One more." for n in range(30)))
    desk.message("job is BLOCKED", "tasks.max_subtasks")
    assert len(desk.rows(db.tasks)) == 11


def test_asking_without_end_is_a_block(desk):
    desk.configure(tasks={"max_questions": 1})
    desk.reply(desk.start(), "@clawdy [QUESTION:a] Sure?")
    desk.reply(desk.claim("clawdy", RunKind.ANSWER), "Yes.")
    desk.reply(desk.claim("jim"), "@clawdy [QUESTION:b] Really?")
    desk.message("job is BLOCKED", "tasks.max_questions")


def test_the_owners_reply_during_a_review_still_reaches_the_holder(till):
    till.reply(till.start(text="reviewer=clawdy Write a poem."), "[DONE] A poem.")
    review = till.claim("clawdy", RunKind.REVIEW)
    till.say("In French, please.", reply_to=till.message("job · ACK"))
    till.reply(review, "APPROVED: it rhymes.")
    assert (till.task().state, till.task().blocks) == ("TASK", 0)
    assert till.read(runs.held, till.claim("jim")).prompt == "In French, please."


def test_a_change_of_settings_during_one_check_skips_no_other(till):
    till.configure(agents=TEAM | {"jim": TEAM["jim"] | {"check": "make test", "reviewer": "clawdy"}})
    till.reply(till.start(), "[DONE] Fixed.")
    check = till.claim("jim", RunKind.CHECK)
    till.configure(agents=TEAM | {"jim": TEAM["jim"] | {"reviewer": "clawdy"}})
    till.write(lambda tx: checks.conclude(tx, runs.held(tx, check), passed=True, findings=""))
    till.reply(till.claim("clawdy", RunKind.REVIEW), "APPROVED")
    till.message("is DONE (jim, checked by clawdy)")


def test_each_speaker_in_a_debate_answers_for_its_own_blocks(till):
    till.say("/debate rounds=1 Tabs or spaces?")
    for speaker in ("jim", "clawdy"):
        till.write(claims.give_up, till.claim(speaker, RunKind.DEBATE), "The provider stayed down.")
        till.advance("5s")
        till.message(f"is BLOCKED ({speaker},")
        till.message(f"Retry: {speaker}")
        till.reply(till.claim(speaker, RunKind.DEBATE), "Spaces.")
    till.reply(till.claim("jim", RunKind.DEBATE), "Acknowledged.")
    assert till.rows(db.tasks)[0].is_open
