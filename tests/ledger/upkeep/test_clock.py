"""A sleep, an outage of the database, or a clock that jumps."""

from datetime import timedelta

import pytest

from orchestrator.ledger.journal import outbox
from orchestrator.ledger.money import budgets
from orchestrator.ledger.money.budgets import Charge
from orchestrator.ledger.runs import outages, runs
from orchestrator.ledger.upkeep import clock
from orchestrator.ledger.work import claims, provider_waits
from orchestrator.protocol.causes import Cause
from orchestrator.store import schema as db
from orchestrator.store.states import RunKind
from tests.support.till import till_fixture  # noqa: F401

HOUR = timedelta(hours=1)


def jump(desk, length):
    """As two processes would report it."""
    desk.now += length
    for _ in range(2):
        desk.write(clock.make_up, length)


@pytest.mark.parametrize("length", [HOUR, -HOUR])
def test_a_gap_costs_no_lease_and_a_dead_worker_is_still_found(desk, length):
    desk.configure(tasks={"lease": "30s"})
    claim = desk.start()
    jump(desk, length)
    desk.advance("29s")
    assert desk.read(runs.holding, claim)
    desk.advance("2s")
    assert desk.task().deaths == 1


@pytest.mark.parametrize("length", [HOUR, -HOUR])
def test_a_gap_counts_against_no_agent_and_silence_after_it_does(till, length):
    till.say("hello")
    held = [till.claim("jim", RunKind.CHAT), till.start(agent="clawdy")]
    till.say("@remote [TASK:queued] Count.")
    till.spend(till.start("asking"), "35")
    jump(till, length)
    till.advance("9m")
    assert all(till.read(runs.holding, claim) for claim in held)
    assert (till.task("queued").blocks, till.asked.peer) == (0, "clawdy")
    till.advance("61s")
    assert not any(till.read(runs.holding, claim) for claim in held)
    assert (till.task("queued").blocks, till.asked.peer) == (1, None)


def test_a_payment_under_way_is_not_given_up_for_a_sleep(till):
    till.spend(till.start(), "5")
    before = till.states
    jump(till, HOUR)
    till.advance("30s")
    assert till.states == before
    till.advance("5m")
    assert till.states == ["unknown"]


def test_nothing_waits_out_the_hour_that_the_clock_went_back(till):
    claim, blocked = till.start(), till.start("blocked", "clawdy")
    till.reply(blocked, "[BLOCKED] Stuck.")
    for _ in range(10):
        till.write(budgets.reserve, claim, Charge(cost=1))
    till.say("/schedule every 5m coder look")
    till.write(
        lambda tx: outbox.failed(tx, db.outbox.add(tx, db.Outgoing(place_id=1, view="note", priority=1)), "Down.")
    )
    jump(till, -HOUR)
    assert till.write(budgets.reserve, claim, Charge(cost=1)).delay == 0
    till.advance("5s")
    assert till.claim("clawdy") and till.rows(db.outbox)[-1].id in [shown.row.id for shown in till.chat]
    assert not any(row.pending for row in till.rows(db.outbox))
    till.advance("5m")
    assert len(till.rows(db.firings)) == 1
    till.write(claims.release, claim)
    assert sum(call.cost for call in till.rows(db.calls)) == 11


def test_a_schedule_does_not_run_twice_for_one_time_nor_wait_for_a_wrong_year(till):
    till.say("/schedule every day at 09:30 jim look")
    till.advance("31m")
    jump(till, -HOUR)
    till.advance("2h")
    assert len(till.rows(db.firings)) == 1
    jump(till, timedelta(days=365))
    till.advance("1s")
    jump(till, -timedelta(days=365))
    assert till.rows(db.schedules)[0].deadline - till.now < timedelta(days=1)


def test_a_request_lives_no_longer_for_a_clock_that_went_back_while_crewline_was_stopped(till):
    till.spend(till.start(), "100")
    till.now -= timedelta(days=365)
    till.write(clock.notice_at_start)
    till.advance("25h")
    assert till.asked.state == "expired"


def test_a_provider_that_is_out_is_probed_again_though_the_clock_went_back(till):
    claim, route = till.start(), outages.route_of(till.database.config.agents["jim"])
    till.write(provider_waits.failed, claim, route, outages.Failure(Cause.BUSY, "HTTP 529."))
    till.write(provider_waits.choose, claim, [route])
    assert till.task().waiting_on == "provider"
    jump(till, -HOUR)
    till.advance("1m")
    assert till.claim("jim")


def test_a_service_that_starts_after_an_outage_lets_the_other_processes_come_back_first(till):
    till.configure(tasks={"lease": "30s"})
    alive, dead = till.start(), till.start("dead", "clawdy")
    till.spend(alive, "5")
    till.now += HOUR
    till.write(clock.notice_at_start)
    till.configure(tasks={"lease": "30s"})
    till.advance("10s")
    assert till.read(runs.holding, alive) and till.states == ["started"]
    till.write(claims.renew, [alive])
    till.advance("10s")
    assert till.read(runs.holding, alive) and not till.read(runs.holding, dead)
