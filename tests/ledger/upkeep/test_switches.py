"""Pausing, read-only mode and the roster."""

import pytest

from orchestrator.ledger.money import budgets
from orchestrator.ledger.money.budgets import Booked, Charge
from orchestrator.ledger.runs import outcomes, runs
from orchestrator.ledger.team import places, projects
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.ledger.work import tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.states import RunKind
from tests.support.desk import TEAM

SCRIPT = Sender("a script", Rank.SCRIPT)
AGENTS = {**TEAM, "coder": {"command": ["coder"]}, "remote": {"external": True}}
SHOP = {**AGENTS, "clerk": {**TEAM["jim"], "project": "shop"}}


@pytest.fixture(autouse=True)
def team(desk):
    desk.configure(agents=AGENTS, money={"command": ["./pay"]})


def in_the_shop(desk, name):
    desk.write(lambda tx: tasks.create(tx, places.home(tx, "shop"), tasks.NewTask("Sell.", name=name)))
    return desk.claim("clerk")


def test_with_one_project_the_word_never_comes_up(desk):
    for command in ("/pause", "/status", "/readonly", "/resume", "/agents", "/task jim count", "/tasks"):
        desk.say(command)
    assert desk.messages("project") == desk.messages("default") == []


def test_a_pause_holds_one_project_or_all_and_survives_a_restart(desk):
    desk.configure(agents=SHOP)
    held = in_the_shop(desk, "one")
    desk.say("/pause shop stocktaking")
    desk.configure(agents=SHOP)
    with pytest.raises(runs.Paused):
        desk.write(runs.proceed, held)
    assert (ours := desk.start())
    desk.say("/pause all")
    desk.say("@clawdy [TASK:queued] Wait.")
    desk.advance("5h")
    assert desk.claim("clawdy") is None and desk.messages("BLOCKED") == []
    assert "Only an owner" in desk.say("/resume all", sender=SCRIPT)
    assert "shop: ⏸ paused, by Owner (1), stocktaking" in desk.say("/resume all")
    desk.advance("9m")
    assert desk.write(runs.proceed, ours) and desk.claim("clawdy") and desk.messages("BLOCKED") == []


def test_read_only_answers_but_starts_no_task_program_or_payment(desk):
    claim = desk.start()
    desk.say("@coder [TASK:code] Write it.")
    desk.say("/schedule every 1h jim report")
    desk.say("/readonly")
    assert "read-only" in desk.say("/task jim count")
    with pytest.raises(CrewlineError, match="read-only"):
        desk.call("remote", "create_task", text="Count.")
    with pytest.raises(CrewlineError, match="read-only"):
        desk.spend(claim, "5.00")
    desk.say("What is left to do?")
    desk.reply(desk.claim("jim", RunKind.CHAT), "Only the code.")
    desk.reply(claim, "[DONE] Read it all.")
    desk.advance("2h")
    assert desk.message("Only the code.") and desk.claim("coder") is None and desk.rows(db.payments) == []
    assert [(task.name, task.state) for task in desk.rows(db.tasks)] == [("job", "DONE"), ("code", "TASK")]
    desk.say("/resume")
    assert desk.claim("coder")


def test_each_project_has_its_own_budget_and_its_own_unattended_money(desk):
    limits = {"shop": {"daily_budget": 1, "daily_unattended": 5}}
    desk.configure(agents=SHOP, projects=limits, money={"command": ["./pay"]})
    ours, dear = desk.start(), Charge(cost=1_500_000)
    assert isinstance(desk.write(budgets.reserve, ours, dear), Booked)
    assert isinstance(desk.spend(ours, "10.00"), outcomes.Go)
    assert not isinstance(desk.spend(in_the_shop(desk, "one"), "10.00"), outcomes.Go)
    assert not isinstance(desk.write(budgets.reserve, in_the_shop(desk, "two"), dear), Booked)


def test_thirty_silent_minutes_bring_one_alert_and_the_return_one_more(desk):
    desk.advance("1h")
    assert desk.messages("offline") == []  # it has sent no heartbeat, so it is not expected
    desk.call("remote", "heartbeat")
    desk.advance("29m")
    assert desk.messages("offline") == []
    desk.advance("5h")
    desk.call("remote", "heartbeat"), desk.call("remote", "heartbeat")
    assert [len(desk.messages(words)) for words in ("remote is offline", "remote is back")] == [1, 1]


def test_when_the_lead_dies_work_goes_on_and_nobody_is_promoted(desk):
    assert "Only an owner" in desk.say("/lead remote", sender=SCRIPT)
    desk.say("/lead remote")
    desk.configure(agents=AGENTS)
    desk.call("remote", "heartbeat")
    desk.advance("30m")
    assert "nobody is promoted" in desk.message("remote is offline").text
    desk.say("[TASK:job] Count.")
    assert desk.task().assignee == "jim" and desk.claim("jim")
    roster = desk.say("/agents")
    assert "🔴 remote ⭐ lead" in roster and roster.count("⭐") == 1
    assert all(words in roster for words in ("seen 30m ago", "jim · anthropic:claude-sonnet-5-5", "on job"))


def test_only_an_owner_takes_an_agent_offline_and_a_heartbeat_does_not_undo_it(desk):
    desk.say("@remote [TASK:job] Count.")
    assert "Only an owner" in desk.say("/offline remote", sender=SCRIPT)
    desk.say("/offline remote upgrade")
    desk.call("remote", "heartbeat")
    assert desk.task().assignee == "jim" and "remote is offline (upgrade)" in desk.say("/task remote count")
    desk.say("/online remote")
    desk.say("@remote [TASK:next] Count.")
    assert desk.call("remote", "claim_task")["task"]["name"] == "next"


def test_an_agent_that_leaves_hands_over_and_leaves_a_tombstone(desk):
    desk.say("@remote [TASK:job] Count.")
    desk.call("remote", "claim_task")
    desk.call("remote", "leave_team", reason="My trial has ended.")
    desk.configure(agents=AGENTS)
    assert desk.message("remote leaves the team", "My trial has ended.") and desk.task().assignee == "jim"
    assert "🪦 remote" in desk.say("/agents") and "Crewline runs jim" in desk.say("/remove jim")


def test_a_pause_from_the_days_of_one_project_covers_a_second(desk):
    desk.say("/pause")
    desk.configure(agents=SHOP)
    assert desk.read(projects.is_paused, "shop") and desk.read(projects.is_paused, "default")
    desk.say("/resume all")
    assert in_the_shop(desk, "sale") and desk.start()


def test_a_yes_that_read_only_holds_back_does_not_hold_up_the_queue(desk):
    assert isinstance(desk.spend(desk.start("first"), "100"), outcomes.Waiting)
    desk.say("@jim [TASK:second] Read the notes.")
    desk.say("/readonly")
    desk.tap(desk.message("Spend $100.00"), "Approve")
    desk.reply(desk.claim("jim"), "[DONE] They are short.")
    assert desk.task("second").result == "They are short." and desk.claim("jim") is None
    desk.say("/resume")
    assert isinstance(desk.spend(desk.claim("jim"), "100"), outcomes.Go)


@pytest.mark.parametrize("first", ["Buy $100 of bolts.", "Get bolts."], ids=["before its offer", "in its attempt"])
def test_nor_does_it_hold_up_an_outside_agents_next_offer(desk, first):
    desk.configure(agents={**TEAM, "remote": {"external": True}})
    desk.say(f"@remote [TASK:first] {first}")
    if first == "Get bolts.":
        desk.call("remote", "request_spend", amount="100", payee="Acme", purpose="bolts")
    desk.say("@remote [TASK:second] Read the notes.")
    desk.say("/readonly")
    desk.tap(desk.message("Spend $100.00"), "Approve")
    mail = desk.mail("remote")
    assert "[TASK:second] Read the notes." in mail and not any("APPROVED" in text for text in mail)
