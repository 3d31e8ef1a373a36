from datetime import timedelta

import pytest

from orchestrator.ledger.runs import outages, runs
from orchestrator.ledger.runs.outcomes import Waiting
from orchestrator.ledger.team import roster
from orchestrator.ledger.upkeep import clock
from orchestrator.ledger.work import claims, provider_waits
from orchestrator.protocol.causes import Cause
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.states import Priority, RunKind, TaskState, Wait
from tests.support.desk import TEAM

SAME = {"jim": TEAM["jim"], "clawdy": TEAM["jim"]}


def choose(desk, claim):
    """The route that a run's next call takes, or None if the run now waits."""
    name = desk.read(runs.held, claim).agent
    routes = [outages.route_of(one) for one in desk.read(roster.models_of, "default", name)]
    choice = desk.write(provider_waits.choose, claim, routes)
    return None if isinstance(choice, Waiting) else routes[choice.index]


def fail(desk, claim, cause=Cause.BUSY, retry_after=None):
    """Have its next call fail, unless it makes none. Returns what it chooses then."""
    if route := choose(desk, claim):
        desk.write(provider_waits.failed, claim, route, outages.Failure(cause, "It said no.", retry_after))
    return route and choose(desk, claim)


def answer(desk, claim, text):
    assert choose(desk, claim)
    desk.write(provider_waits.answered, claim)
    desk.reply(claim, text)


def stay_down(desk, seconds, agent="jim", kind=RunKind.TASK, cause=Cause.BUSY):
    """Returns the second of each call."""
    start, calls = desk.now, []
    while (left := seconds - (desk.now - start).total_seconds()) > 0:
        timers = [one.deadline for one in desk.rows(db.outages) if one.deadline]
        desk.advance(f"{min([left, *((one - desk.now).total_seconds() for one in timers)]):g}s")
        while claim := desk.claim(agent, kind):
            if choose(desk, claim):
                calls.append((desk.now - start).total_seconds())
                fail(desk, claim, cause)
    return calls


def next_probe(desk, agent="jim", kind=RunKind.TASK):
    desk.advance("50s")
    return desk.claim(agent, kind)


def rings(desk):
    return [shown.text for shown in desk.chat if not shown.card.silent]


def test_tasks_and_a_schedule_sit_out_an_outage_with_one_message(desk):
    desk.configure(agents=SAME)
    desk.say("/schedule every 2m jim Report the stock.")
    before = len(rings(desk))
    for number in range(5):
        fail(desk, desk.start(f"job{number}"))
    assert stay_down(desk, 290) == [1, 3, 7, 15, 31, 63, 113, 163, 213, 263]
    assert len(rings(desk)) == before and "is unavailable" in desk.say("/status")
    before = len(rings(desk))
    stay_down(desk, 900)
    (notice,) = rings(desk)[before:]
    assert "claude-sonnet-5-5 at anthropic is unavailable" in notice
    assert {(task.waiting_on, task.deadline, task.blocks) for task in desk.rows(db.tasks)} == {(Wait.PROVIDER, None, 0)}
    answer(desk, next_probe(desk), "[DONE] Got it.")
    while claim := desk.claim("jim"):
        answer(desk, claim, "[DONE] Got it.")
    assert [task.state for task in desk.rows(db.tasks)] == [TaskState.DONE] * 6
    assert [(one.paused, one.failures) for one in desk.rows(db.schedules)] == [(False, 0)]
    assert len(desk.messages("works again")) == 1 and not desk.messages("is skipped")
    assert "is unavailable" not in desk.say("/status") and "job0: outlasted an outage" in desk.say("/digest")


def test_no_probe_comes_before_the_wait_that_was_asked_for_even_after_a_restart(desk):
    desk.configure(agents=SAME)
    fail(desk, desk.start(), retry_after=90)
    desk.configure(agents=SAME)
    assert choose(desk, desk.claim("jim")) is None and choose(desk, desk.start("other", "clawdy")) is None
    assert stay_down(desk, 90) == [90]


def test_one_probe_at_a_time_and_a_dead_one_is_replaced(desk):
    desk.configure(agents=SAME)
    early = desk.start("early", "clawdy")
    assert choose(desk, early)
    fail(desk, desk.start())
    desk.write(provider_waits.answered, early)  # it began before the outage
    probe = next_probe(desk)
    assert choose(desk, probe) and choose(desk, early) is None
    assert next_probe(desk, "clawdy") is None
    desk.write(claims.on_death, desk.read(runs.held, probe))
    assert choose(desk, next_probe(desk, "clawdy"))


def test_nothing_is_timed_or_told_while_no_work_waits(desk):
    fail(desk, desk.start())
    desk.say("/cancel job")
    desk.advance("1d")
    assert [(one.deadline, one.told) for one in desk.rows(db.outages)] == [(None, False)]
    fail(desk, desk.start())
    assert not desk.messages("is unavailable") and desk.task().assignee == "jim"


@pytest.mark.parametrize(
    ("cause", "other_model", "other_key"),
    [(Cause.BUSY, True, True), (Cause.MODEL, True, True), (Cause.CREDIT, False, True), (Cause.KEY, False, True)],
)
def test_what_an_outage_covers(desk, cause, other_model, other_key):
    opus, own = {"model": "anthropic:claude-opus-5-5"}, TEAM["jim"] | {"api_key_env": "MINE"}
    desk.configure(agents=SAME | {"opus": opus, "own": own})
    fail(desk, desk.start(), cause)
    works = [bool(choose(desk, desk.start(name, name))) for name in ("clawdy", "opus", "own")]
    assert works == [False, other_model, other_key]
    assert len(desk.messages("Only you can cure")) == (not cause.passes)


def test_an_empty_account_rings_once_and_a_relapse_not_again(desk):
    desk.configure(agents=SAME)
    for number in range(20):
        fail(desk, desk.start(f"job{number}"), Cause.CREDIT)
    stay_down(desk, 600, cause=Cause.CREDIT)
    assert len(rings(desk)) == 1
    notice = desk.message("out of credit")
    answer(desk, next_probe(desk), "[DONE] Got it.")
    assert desk.message("works again").row.id == notice.row.id
    fail(desk, desk.claim("jim"), Cause.CREDIT)
    assert [shown.row.id for shown in desk.messages("out of credit")] == [notice.row.id]


def test_a_fallback_is_used_at_once_and_left_when_the_model_is_back(desk):
    desk.configure(agents={"jim": TEAM["jim"] | {"fallback": ["claude-opus-5-5", "gpt-6.1-terra"]}})
    claim = desk.start()
    assert fail(desk, claim).model == "claude-opus-5-5"
    assert fail(desk, claim, Cause.CREDIT).model == "gpt-6.1-terra"
    desk.advance("2s")
    assert choose(desk, claim).model == "claude-sonnet-5-5"


def test_after_two_minutes_a_task_moves_and_two_real_blocks_still_end_in_a_takeover(desk):
    fail(desk, desk.start())
    stay_down(desk, 119)
    assert desk.task().assignee == "jim"
    stay_down(desk, 1)
    assert (desk.task().assignee, desk.task().blocks, rings(desk)) == ("clawdy", 0, [])
    for _ in range(2):
        answer(desk, desk.claim("clawdy"), "[BLOCKED] The site is down.")
        desk.advance("5s")
    assert (desk.task().assignee, desk.task().taken_over) == ("jim", True)
    fail(desk, desk.claim("jim"))
    stay_down(desk, 200)
    assert desk.task().assignee == "jim"


def test_a_task_moves_only_once_its_backup_works_and_not_in_a_pause(desk):
    fail(desk, desk.start())
    fail(desk, desk.start("other", "clawdy"))
    desk.say("/pause")
    desk.advance("10m")
    desk.say("/resume")
    fail(desk, desk.claim("jim"))
    assert desk.task().assignee == "jim"
    answer(desk, desk.claim("clawdy"), "[DONE] Got it.")
    stay_down(desk, 50)
    assert desk.task().assignee == "clawdy"


def test_another_model_ends_the_wait_for_an_unknown_one(desk):
    fail(desk, desk.start(), Cause.MODEL)
    desk.say("/model jim claude-opus-5-5")
    assert choose(desk, desk.claim("jim")).model == "claude-opus-5-5"
    assert desk.message("no longer used")


def test_a_verdict_waits_instead_of_coming_to_the_owner(desk):
    desk.spend(desk.start(), "30.00")
    fail(desk, desk.claim("clawdy", RunKind.VERDICT))
    stay_down(desk, 1200, "clawdy", RunKind.VERDICT)
    answer(desk, next_probe(desk, "clawdy", RunKind.VERDICT), "APPROVED: It is fair.")
    assert [(one.state, one.decided_by) for one in desk.rows(db.approvals)] == [("approved", "clawdy")]


def test_an_answer_and_a_review_wait_too(desk):
    desk.reply(desk.start(text="reviewer=clawdy Do it."), "@clawdy [QUESTION:job] Which one?")
    for kind, text in ((RunKind.ANSWER, "The red one."), (RunKind.REVIEW, "APPROVED: Good.")):
        fail(desk, desk.claim("clawdy", kind))
        stay_down(desk, 700, "clawdy", kind)
        answer(desk, next_probe(desk, "clawdy", kind), text)
        if kind is RunKind.ANSWER:
            claim = desk.claim("jim")
            assert "The red one." in desk.news(claim)
            desk.reply(claim, "[DONE] It is red.")
    assert (desk.task().state, desk.task().blocks) == (TaskState.DONE, 0)


def test_a_debate_goes_on_with_the_same_speaker(desk):
    desk.say("/debate Tea or coffee?")
    fail(desk, desk.claim("jim", RunKind.DEBATE))
    stay_down(desk, 700, kind=RunKind.DEBATE)
    answer(desk, next_probe(desk, kind=RunKind.DEBATE), "Tea, as it is cheaper.")
    assert desk.claim("clawdy", RunKind.DEBATE)


@pytest.mark.parametrize(("agents", "waits"), [(SAME, True), (TEAM, False)])
def test_a_hint_is_awaited_only_while_the_assignee_could_not_work_either(desk, agents, waits):
    desk.configure(agents=agents)
    desk.reply(desk.start(), "@clawdy [TASK:part] Do a part.")
    desk.reply(desk.claim("clawdy"), "[BLOCKED] The site is down.")
    fail(desk, desk.claim("jim", RunKind.HINT))
    stay_down(desk, 700 if waits else 120, kind=RunKind.HINT)
    assert (desk.task("part").waiting_on is Wait.PROVIDER) == waits
    if waits:
        answer(desk, next_probe(desk, kind=RunKind.HINT), "[RETRY] Use the mirror.")
    assert desk.claim("clawdy")


def test_a_conversation_says_quietly_that_it_waits_and_is_answered_in_order(desk):
    desk.say("First?")
    fail(desk, desk.claim("jim", RunKind.CHAT))
    desk.say("Second?")
    stay_down(desk, 100, kind=RunKind.CHAT)
    assert [shown.row.priority for shown in desk.messages("as soon as")] == [Priority.ROUTINE]
    asked, claim = [], next_probe(desk, kind=RunKind.CHAT)
    while claim:
        asked.append(desk.read(runs.held, claim).prompt)
        answer(desk, claim, "Yes.")
        claim = desk.claim("jim", RunKind.CHAT)
    assert asked == ["First?", "Second?"]


@pytest.mark.parametrize("gap", ["sleep", "pause"])
def test_a_hiccup_before_a_sleep_or_a_pause_does_not_ring(desk, gap):
    fail(desk, desk.start())
    if gap == "sleep":
        desk.now += timedelta(hours=1)
        desk.write(clock.make_up, timedelta(hours=1))
        desk.advance("1s")
    else:
        desk.say("/pause")
        desk.advance("1h")
        desk.say("/resume")
    answer(desk, desk.claim("jim"), "[DONE] Got it.")
    assert not desk.messages("works again")


def test_a_clock_that_goes_back_does_not_put_off_the_probe(desk):
    fail(desk, desk.start())
    desk.now -= timedelta(hours=1)
    assert choose(desk, desk.start("other"))


def test_a_conversation_says_that_it_waits_though_other_work_makes_the_probes(desk):
    desk.configure(agents=SAME)
    for number in range(9):
        fail(desk, desk.start(f"job{number}"))
    desk.say("Hello?")
    fail(desk, desk.claim("jim", RunKind.CHAT))
    stay_down(desk, 20)
    assert len(desk.messages("as soon as")) == 1


@pytest.mark.parametrize("label", ["Approve", "Deny"])
def test_the_owner_can_decide_what_a_peer_cannot_reach_its_model_for(desk, label):
    desk.spend(desk.start(), "30.00")
    fail(desk, desk.claim("clawdy", RunKind.VERDICT), Cause.CREDIT)
    desk.say("/approvals")
    desk.tap(desk.message("Spend $30.00?"), label)
    desk.advance("2m")
    assert desk.claim("clawdy", RunKind.VERDICT) is None and desk.claim("jim")


def test_a_task_that_is_held_in_an_outage_neither_probes_nor_moves_and_goes_on_once_released(desk):
    fail(desk, desk.start())
    desk.say("/hold job")
    assert stay_down(desk, 600) == [] and (desk.task().assignee, desk.task().waiting_on) == ("jim", Wait.HOLD)
    desk.say("/release job")
    answer(desk, desk.claim("jim"), "[DONE] Got it.")
    assert desk.task().state is TaskState.DONE and not desk.rows(db.outages)


@pytest.mark.parametrize(("cause", "count"), [(Cause.CREDIT, 1), (Cause.BUSY, 0)])
def test_an_outage_needs_the_owner_while_work_waits_for_their_cure(desk, cause, count):
    fail(desk, desk.start(), cause)
    assert f"Needs you: {count}" in desk.say("/digest")
    assert ("Nothing needs you" in desk.say("/status")) == (not count)
    desk.say("/cancel job")
    assert "Nothing needs you" in desk.say("/status")


def test_a_request_that_one_model_fails_on_waits_for_a_fallback_that_is_out(desk):
    desk.configure(agents={"jim": {**TEAM["jim"], "fallback": [TEAM["clawdy"]["model"]]}})
    claim = desk.start("odd")
    routes = [outages.route_of(one) for one in desk.read(roster.models_of, "default", "jim")]
    desk.write(provider_waits.failed, claim, routes[1], outages.Failure(Cause.BUSY, "It said no.", None))
    assert isinstance(desk.write(provider_waits.choose, claim, routes, (), {0: "HTTP 500"}), Waiting)
    claim = next_probe(desk)
    assert desk.write(provider_waits.choose, claim, routes, (), {0: "HTTP 500"}).index == 1
    with pytest.raises(CrewlineError, match="fails on this one: HTTP 500"):
        desk.write(provider_waits.choose, claim, routes, (), {0: "HTTP 500", 1: "HTTP 502"})
