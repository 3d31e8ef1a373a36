"""Subtotals change what a reservation reads, and never its answer. Two processes take turns, so neither remembers."""

import random
from contextlib import closing
from datetime import timedelta
from itertools import cycle, product

import pytest

from orchestrator.ledger.money import budgets, subtotals
from orchestrator.ledger.money.budgets import Booked, Charge
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import places
from orchestrator.ledger.work import claims, tasks
from orchestrator.store import schema as db
from orchestrator.store.database import Database
from tests.support.desk import TEAM

JIM = TEAM["jim"] | {"calls_per_minute": 1000, "daily_budget": 500, "daily_tokens": 10**9}
AGENTS = {"jim": JIM, "ann": JIM | {"project": "shop"}, "tool": {"command": ["true"], "daily_starts": 999}}


@pytest.fixture
def write(desk, monkeypatch):
    """Writes by two connections in turn."""
    monkeypatch.setattr(subtotals, "FEWEST_CALLS", 1)
    desk.configure(budget={"task": 900, "daily": 900, "monthly": 900}, agents=AGENTS)
    with closing(Database(desk.url, desk.database.config, clock=lambda: desk.now)) as other:
        turns = cycle((other, desk.database))
        yield lambda *given: next(turns).write(*given)


def call(write, claim, cost):
    write(budgets.settle, claim, write(budgets.reserve, claim, Charge(cost)), Charge(cost))


def test_a_reservation_adds_up_only_the_calls_since_the_minute_began(desk, write, monkeypatch):
    claim = desk.start()
    for _ in range(30):
        call(write, claim, 7)
    desk.now += timedelta(minutes=1)
    call(write, claim, 7)
    sums, total = [], db.calls.total
    monkeypatch.setattr(db.calls, "total", lambda *given: sums.append(found := total(*given)) or found)
    assert isinstance(write(budgets.reserve, claim, Charge(7)), Booked)
    assert sums == [7, 7, 7, 31 * 7]  # the month, the day and the agent's day; a job is added up whole


def test_a_late_answer_counts_at_once_in_every_process(desk, write):
    claim = desk.start("late")
    lost = write(budgets.reserve, claim, Charge(5))
    write(claims.release, claim)
    desk.now += timedelta(minutes=1)
    call(write, again := desk.claim("jim"), 1)
    assert desk.read(subtotals.STORED.get)[1] == lost.call_id
    write(budgets.settle, claim, lost, Charge(500_000_000))
    assert not isinstance(write(budgets.reserve, again, Charge(1)), Booked)


@pytest.mark.parametrize("seed", range(2))
def test_every_budget_agrees_with_its_calls_whatever_happens(desk, write, seed):
    def check(tx):
        for claim, charge in product(held.values(), (Charge(1), Charge(unpriced=1))):
            for budget in budgets._budgets(tx, runs.held(tx, claim), charge):
                assert budget.used(tx) == budget.add_up(tx)
                assert budget.used(tx, settled=True) == budget.add_up(tx, db.calls.c.settled)
                if subtotals.find(tx, budget.subtotal)[0]:
                    covered.add(budget.key.partition(":")[0])

    def start(agent, project):
        write(lambda tx: tasks.create(tx, places.place(tx, name=project), tasks.NewTask(f"For {agent}.", agent)))
        return desk.claim(agent)

    chance, in_flight, covered = random.Random(seed), [], set()
    held = {agent: start(agent, entry.get("project", "default")) for agent, entry in AGENTS.items()}
    for _ in range(120):
        roll, kind, agent = chance.random(), chance.choice(("cost", "unpriced")), chance.choice(list(held))
        if roll < 0.4:
            booked = write(budgets.reserve, held[agent], Charge(**{kind: chance.randint(1, 99)}))
            in_flight.append((held[agent], booked))
        elif roll < 0.75 and in_flight:
            write(budgets.settle, *in_flight.pop(0), Charge(**{kind: chance.randint(1, 99)}))
        elif roll < 0.85:
            write(claims.release, held[agent])
            held[agent] = desk.claim(agent)
        else:
            desk.now += timedelta(minutes=chance.choices((1, -1, 900, 29 * 24 * 60), (12, 2, 1, 1))[0])
            write(claims.renew, list(held.values()))
        desk.read(check)
    assert covered == {"month", "day", "agent", "tokens", "starts"}
