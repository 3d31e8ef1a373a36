"""The rules for a program on a subscription."""

import time
from datetime import datetime, timedelta

import pytest

from orchestrator.agents.providers.connect import check
from orchestrator.agents.providers.programs.codex import limit_left
from orchestrator.agents.providers.programs.preset import UNKNOWN_LIMIT_SECONDS
from orchestrator.ledger.money import budgets
from orchestrator.ledger.money.budgets import Booked, Charge
from orchestrator.ledger.runs import outages, runs
from orchestrator.ledger.runs.outcomes import Waiting
from orchestrator.ledger.team import roster
from orchestrator.ledger.work import provider_waits
from orchestrator.protocol.causes import Cause
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings import reach
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.config import Config
from orchestrator.settings.load import load
from orchestrator.store import schema as db
from orchestrator.store.states import RunKind

CLAUDE = {"command": ["claude"], "preset": "claude-code", "subscription": True}
CODEX = {"command": ["codex"], "preset": "codex", "subscription": True}
DAY = 86_400


def starts(desk, claim, limited_for=None):
    """Whether the run's program is started. If so, it meets a limit of that many seconds, or else works."""
    name = desk.read(runs.held, claim).agent
    routes = outages.routes_of(name, desk.read(roster.models_of, "default", name))
    if isinstance(desk.write(provider_waits.choose, claim, routes), Waiting):
        return False
    if limited_for:
        desk.write(provider_waits.failed, claim, routes[0], outages.Failure(Cause.LIMIT, "Used up.", limited_for))
        assert isinstance(desk.write(provider_waits.choose, claim, routes), Waiting)
    else:
        desk.write(provider_waits.answered, claim)
    return True


def test_a_limit_rings_once_with_its_end_and_holds_all_who_share_the_login(desk):
    team = {"coder": CLAUDE, "twin": CLAUDE, "inside": CLAUDE | {"sandbox": True}}
    desk.configure(agents=team)
    assert starts(desk, desk.start("one", "coder"), limited_for=DAY + 3600)
    assert not starts(desk, desk.start("two", "twin"))
    claim = desk.start("three", "inside")
    assert starts(desk, claim)
    desk.reply(claim, "[DONE] Done.")
    desk.advance("6m")
    (notice,) = desk.messages("claude, with your login, has reached its usage limit", "waits until Wed 02 Dec 10:00")
    assert "until Wed 02 Dec 10:00" in desk.say("/status")
    desk.configure(agents=team)
    assert not starts(desk, desk.claim("coder")) and not starts(desk, desk.claim("twin"))
    desk.now += timedelta(hours=24, minutes=50)
    desk.advance("2m")
    assert (desk.claim("coder"), desk.claim("twin"), desk.task("one").waiting_on) == (None, None, "provider")
    desk.advance("2m")
    assert starts(desk, desk.claim("coder")) and starts(desk, desk.claim("twin"))
    assert (desk.message("works again").row.id, desk.task("one").blocks) == (notice.row.id, 0)


@pytest.mark.parametrize("both_out", [False, True])
def test_a_task_moves_to_the_other_subscription_unless_that_is_used_up_too(desk, both_out):
    desk.configure(agents={"coder": CLAUDE | {"backup": "other"}, "other": CODEX})
    starts(desk, desk.start("one", "coder"), limited_for=DAY)
    starts(desk, desk.start("two", "other"), limited_for=DAY * both_out)
    desk.advance("3m")
    assert desk.task("one").assignee == ("coder" if both_out else "other")


def test_a_retry_probes_at_once_and_passes_its_hint_on(desk):
    desk.configure(agents={"coder": CLAUDE})
    starts(desk, desk.start(agent="coder"), limited_for=7 * DAY)
    assert "tried again now" in desk.say("/retry job Be brief.")
    claim = desk.claim("coder")
    assert starts(desk, claim) and "Be brief." in desk.news(claim)
    assert "only a BLOCKED task" in desk.say("/retry job")


@pytest.mark.parametrize(("days", "asked"), [(0.2, False), (5, True)])
def test_a_verdict_comes_to_the_owner_if_the_limit_lasts_for_days(desk, days, asked):
    desk.configure(agents={"coder": CLAUDE, "judge": CODEX})
    desk.spend(desk.start(agent="coder"), "30.00")
    starts(desk, desk.claim("judge", RunKind.VERDICT), limited_for=days * DAY)
    desk.advance("1m")
    assert bool(desk.messages("Spend $30.00?", "judge has reached its usage limit")) is asked


def test_in_read_only_mode_the_owner_is_told_why_a_leading_program_is_silent(desk):
    desk.configure(agents={"coder": CLAUDE})
    desk.say("/readonly")
    desk.say("What is going on?")
    assert desk.message("coder is a program", "after /resume")
    desk.say("/resume")
    assert desk.claim("coder", RunKind.CHAT)


def test_a_verdict_that_waits_already_comes_to_the_owner_when_the_limit_is_prolonged(desk):
    desk.configure(agents={"coder": CLAUDE, "judge": CODEX})
    starts(desk, desk.start("other", "judge"), limited_for=3600)
    desk.spend(desk.start(agent="coder"), "30.00")
    assert not starts(desk, desk.claim("judge", RunKind.VERDICT))
    desk.now += timedelta(minutes=59)
    desk.advance("90s")
    assert starts(desk, desk.claim("judge"), limited_for=5 * DAY)
    desk.advance("2m")
    assert desk.messages("Spend $30.00?", "judge has reached its usage limit")


def test_starts_take_the_place_of_the_dollar_budgets(desk):
    desk.configure(agents={"coder": CLAUDE | {"daily_starts": 2}}, budget={"daily": 1, "task": 1, "monthly": 1})
    claim, charge = desk.start(agent="coder"), Charge(covered=40_000_000)
    while isinstance(booked := desk.write(budgets.reserve, claim, charge), Booked):
        desk.write(budgets.settle, claim, booked, charge)
    assert "2 starts of 2 starts" in desk.message("Work waits").text
    assert [one.cost for one in desk.rows(db.calls)] == [0, 0]
    assert "(apart from about $80.00 on a subscription)" in desk.say("/task job")


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        ({"model": "anthropic:claude-sonnet-5-5", "subscription": True}, "for an agent with a command"),
        (CLAUDE | {"env": ["ANTHROPIC_API_KEY"]}, "billed by use"),
        (CLAUDE | {"command": ["gemini"], "preset": "acp", "env": ["GEMINI_API_KEY"]}, "billed by use"),
        (CODEX | {"daily_budget": 5}, "set daily_starts instead"),
    ],
)
def test_settings_that_would_hide_a_cost_are_refused(table, fault):
    with pytest.raises(CrewlineError, match=fault):
        check("coder", AgentConfig(**table), load())


@pytest.mark.parametrize(
    ("before", "words"),
    [({"subscription": False}, "No dollar budget holds"), ({"tools": []}, "can use send_file and spend")],
)
def test_a_card_says_what_the_change_allows(before, words):
    (said,) = reach.allowed_by(
        *(Config.model_validate({"agents": {"coder": one}}) for one in (CLAUDE | before, CLAUDE))
    )
    assert words in said


@pytest.fixture
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("ending", "seconds"),
    [
        ("or try again at 12:30 PM.", 1800 + 60),
        ("Try again at Mar 28th, 2027 12:00 PM.", DAY - 3600 + 60),  # the clocks go forward
        ("or try again at Apr 1st, 2027 9:05 AM.", 5 * DAY - 3600 - 175 * 60 + 60),
        ("or try again at 11:00 AM.", UNKNOWN_LIMIT_SECONDS),
        ("or try again at Feb 31st, 2028 1:00 AM.", UNKNOWN_LIMIT_SECONDS),
        ("or try again later.", UNKNOWN_LIMIT_SECONDS),
    ],
)
def test_the_end_of_codexs_limit_is_read_as_a_local_time(in_berlin, ending, seconds):
    assert limit_left(f"You’ve hit your usage limit. {ending}", datetime(2027, 3, 27, 12).astimezone()) == seconds
