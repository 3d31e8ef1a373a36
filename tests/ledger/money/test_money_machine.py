"""The gate against a plain model of its rules in seeded random stories, and against many processes at once."""

import json
import random
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from orchestrator.ledger.money import gate, guards, payments, tiers
from orchestrator.ledger.runs import approvals, outcomes
from orchestrator.ledger.talk import model_replies
from orchestrator.ledger.team import places
from orchestrator.ledger.upkeep import startup, sweep
from orchestrator.ledger.work import blocks, claims, decisions, tasks
from orchestrator.protocol.tags import Authorization
from orchestrator.store import schema as db
from orchestrator.store.states import PaymentState, RunKind
from tests.support.desk import TEAM
from tests.support.till import Till, till_fixture  # noqa: F401

SEED, STEPS = 2, 200
DAY = timedelta(days=1)
AMOUNTS = (2_00, 5_00, 5_00, 9_00, 19_00, 19_99, 20_00, 30_00, 50_00, 50_01, 100_00)
GONE, UNUSED = ("paid", "unknown"), ("peer", "owner", "yes")
SETTINGS = {
    "agents": {name: agent | {"max_tasks": 99} for name, agent in TEAM.items()},
    "tasks": {"timeout": "999d", "max_subtasks": 99, "max_depth": 99},
}


@dataclass(eq=False)
class Ask:
    """A request or a grant, as the model sees it."""

    task: int
    root: int
    amount: int
    payee: str = ""
    state: str = "new"
    call: str = ""
    key: str = ""
    reserved: bool = False
    attended: bool = False
    at: datetime | None = None  # when it last changed its state
    paid_at: datetime | None = None
    epoch: int = 0
    attempt: int = 0
    judges_lost: int = 0


class Rules:
    """The rules of docs/money.md over a list. It shares no code with the ledger, and never reads its money."""

    def __init__(self, clock):
        self.clock, self.asks, self.grants, self.epochs = clock, [], [], Counter()

    def move(self, ask, state, **changes):
        vars(ask).update(state=state, at=self.clock(), **changes)
        ask.reserved = state in (*GONE, "peer", "yes") or (state == "owner" and ask.reserved)

    def unattended(self, ask):
        """The totals of the tree and of the day, with this request."""
        counted = [one for one in self.asks if one is ask or (one.reserved and not one.attended)]
        failed = [one for one in self.asks if one.state == "failed" and not one.attended]
        today = [one for one in counted + failed if not one.paid_at or one.paid_at.date() == self.clock().date()]
        return sum(one.amount for one in counted if one.root == ask.root), sum(one.amount for one in today)

    def refusals(self, ask):
        denied = [no for no in self.asks if no.state == "denied"]
        return [no for no in denied if no.root == ask.root or (no.payee == ask.payee and self.clock() - no.at < DAY)]

    def duplicate(self, ask):
        same = [one for one in self.asks if (one.root, one.payee, one.amount) == (ask.root, ask.payee, ask.amount)]
        earlier = [one for one in same if (one.task, one.attempt) != (ask.task, ask.attempt)]
        paid = any(one.state == "paid" and one.epoch < self.epochs[ask.root] for one in earlier)
        recent = [one for one in self.lately(ask, GONE) if one.root != ask.root and one.amount == ask.amount]
        return paid or recent or any(one.state == "unknown" for one in same)

    def lately(self, ask, states):
        started = [one for one in self.asks if one.state in states and one.payee == ask.payee]
        return [one for one in started if self.clock() - one.paid_at < DAY]

    def failing(self, ask):
        in_job = [one for one in self.asks if one.state == "failed" and one.root == ask.root]
        return len(in_job) > 1 or len(self.lately(ask, ("failed",))) > 1

    def tier(self, ask):
        tree, day = self.unattended(ask)
        objects = self.refusals(ask) or self.duplicate(ask) or self.failing(ask)
        return 3 if tree > 50_00 or day > 100_00 or objects else 1 + (tree >= 20_00)

    def ask(self, ask, lineage):
        for left in self.asks:
            if (left.state, left.task, left.payee, left.amount) == ("yes", ask.task, ask.payee, ask.amount):
                left.call, left.attempt = ask.call, ask.attempt
                return left
        self.asks.append(ask)
        for grant in self.grants:
            fits = grant.state == "yes" and grant.task in lineage and grant.amount == ask.amount
            warned = self.duplicate(ask) or self.failing(ask)
            if fits and not warned and all(no.at < grant.at for no in self.refusals(ask)):
                self.move(grant, "used")
                self.move(ask, "yes", attended=True)
                return ask
        self.move(ask, ("yes", "peer", "owner")[self.tier(ask) - 1])
        return ask

    def verdict(self, ask):
        if ask.state == "yes" and not ask.attended and self.tier(ask) == 3:
            self.move(ask, "owner")
        return (
            outcomes.Go
            if ask.state == "yes"
            else outcomes.Waiting
            if ask.state in (*UNUSED, "unknown")
            else outcomes.Told
        )

    def drop(self, states, among, **same):
        for ask in among:
            if ask.state in states and same.items() <= vars(ask).items():
                self.move(ask, "void")

    def expire(self):
        for ask in self.asks + self.grants:
            if ask.state in ("owner", "yes") and self.clock() - ask.at >= DAY:
                self.move(ask, "expired")


class Story:
    """Does random things to a real ledger and to the model. Only who holds which task is read from the ledger."""

    def __init__(self, till, seed):
        self.till, self.random, self.rules = till, random.Random(seed), Rules(lambda: till.now)
        self.tasks, self.claims, self.judges, self.asking, self.ran, self.seen = {}, {}, {}, {}, set(), Counter()
        till.configure(**SETTINGS)

    def tell(self, steps):
        weights = {self.give: 4, self.spend: 18, self.owner: 6, self.peer: 4, self.grant: 1, self.block: 3}
        weights |= {self.hand_off: 1, self.cancel: 1, self.restart: 0.5, self.wait: 1}
        for step in self.random.choices(list(weights), list(weights.values()), k=steps):
            self.till.now += timedelta(seconds=1)
            self.rules.expire()
            step() if self.claims or step in (self.owner, self.peer) else self.give()
            self.till.write(self.catch_up)
        booked = Counter((p.root_id, p.amount, p.attended) for p in self.till.rows(db.payments) if counts(p))
        assert booked == Counter((one.root, one.amount, one.attended) for one in self.rules.asks if one.reserved)

    def catch_up(self, tx):
        for task in db.tasks.all(tx, db.tasks.c.state == "BLOCKED"):
            blocks.owner_retries(tx, task)
        for task in db.tasks.all(tx, tasks.OPEN | db.tasks.c.id.in_(self.tasks)):
            before = self.tasks.pop(task.id, task)
            if task.attempt != before.attempt or not task.is_open:
                kept = task.is_open and task.assignee == before.assignee
                self.rules.drop(
                    ("peer", "owner") if kept else UNUSED, self.rules.asks + self.rules.grants, task=task.id
                )
                self.rules.epochs[task.root] += 1
                self.asking.pop(task.id, None)
                self.claims.pop(task.id, None)
                self.seen["retry" if kept else "transfer" if task.is_open else "cancel"] += 1
            if task.is_open:
                self.tasks[task.id] = task
        for claim, run in claims.claim(tx, list(TEAM)):
            if run.kind is RunKind.TASK:
                self.claims[run.task_id] = claim
            else:
                self.judges[run.task_id] = claim

    def held(self):
        """One of the newest tasks, so that each gets a history."""
        task = self.tasks[self.random.choice(sorted(self.claims)[-3:])]
        return task, self.claims[task.id]

    def lineage(self, task_id):
        return [task_id, *self.lineage(self.tasks[task_id].parent_id)] if task_id else []

    def give(self):
        agent = self.random.choice(list(TEAM))
        if len(self.tasks) > 5:
            self.till.write(tasks.cancel, self.tasks[min(self.tasks)], "owner")
            self.till.write(self.catch_up)
        if self.claims and self.random.random() < 0.4:
            self.till.write(model_replies.hear, self.held()[1], f"@{agent} [TASK] Work.", final=False)
        else:
            self.till.write(lambda tx: tasks.create(tx, places.place(tx), tasks.NewTask("Work.", agent)))

    def spend(self):
        (task, claim), rules, pick = self.held(), self.rules, self.random.choice
        if not (ask := self.asking.get(task.id)):
            earlier = [(one.amount, one.payee) for one in rules.asks if one.root == task.root]
            terms = pick(earlier) if earlier and self.random.random() < 0.4 else (pick(AMOUNTS), pick("abcde"))
            wanted = Ask(task.id, task.root, *terms, call=str(self.random.random()), attempt=task.attempt)
            ask = self.asking[task.id] = rules.ask(wanted, self.lineage(task.id))
        expected = rules.verdict(ask)
        verdict = self.till.write(gate.spend, claim, ask.call, gate.Spend(ask.amount, ask.payee, "work"))
        assert type(verdict) is expected, ask
        row = self.till.read(db.approvals.first, db.approvals.c.call == ask.call)
        assert (row.state == "pending" and row.peer is not None) == (ask.state == "peer"), ask
        ask.key = row.key
        self.seen[ask.state] += 1
        if expected is outcomes.Go:
            self.run(ask, verdict.payment, claim)
        else:
            del (self.claims if expected is outcomes.Waiting else self.asking)[task.id]

    def run(self, ask, payment, claim):
        tree, day = self.rules.unattended(ask)
        assert ask.attended or (tree <= 50_00 and day <= 100_00), "a cap was passed"
        assert payment.key not in self.ran and payment.amount == ask.amount, "paid twice, or another amount"
        self.ran.add(payment.key)
        outcome = self.random.choice(["paid"] * 6 + ["failed", "unknown"])
        self.rules.move(ask, outcome, paid_at=self.till.now, epoch=self.rules.epochs[ask.root])
        if outcome == "unknown":
            self.restart()
            self.till.advance("2m")
            return
        self.till.write(payments.finish, payment.id, PaymentState(outcome), "")
        again = self.till.write(gate.spend, claim, ask.call, gate.Spend(ask.amount, ask.payee, "work"))
        assert isinstance(again, outcomes.Told), "paid twice"
        del self.asking[ask.task]
        if self.random.random() < 0.3:
            self.till.reply(claim, "[BLOCKED] No receipt.")

    def owner(self):
        """Mostly a card that waits, and sometimes an old one."""
        waiting = [ask for ask in self.rules.asks if ask.state in ("owner", "unknown")]
        if not (asks := waiting if self.random.random() < 0.8 else self.rules.asks):
            return
        ask, yes = self.random.choice(asks), self.random.random() < 0.65
        if ask.state == "unknown":
            question = self.till.read(
                lambda tx: payments.outcome_question(tx, payments.of(tx, approvals.by_key(tx, ask.key)))
            )
            assert self.till.write(decisions.decide, question.key, "owner", yes=yes)[1]
            self.rules.move(ask, "paid" if yes else "failed")
            return
        _, decided = self.till.write(decisions.decide, ask.key, "owner", yes=yes)
        assert decided == (ask.state in ("peer", "owner")), ask
        if decided:
            self.rules.move(ask, "yes" if yes else "denied", attended=yes)
            self.rules.drop(() if yes else ("yes",), self.rules.grants, root=ask.root)

    def peer(self):
        if asks := [ask for ask in self.rules.asks if ask.state == "peer"]:
            ask = self.random.choice(asks)
            words, state = self.random.choice([("APPROVED", "yes")] * 4 + [("REFUSED", "denied"), ("Hm.", "owner")])
            self.till.reply(self.judges[ask.task], words)
            self.rules.move(ask, state)

    def grant(self):
        task, now = self.held()[0], self.till.now
        pending = [ask for ask in self.rules.asks if ask.state in ("peer", "owner") and ask.root == task.root]
        if not pending and not any(one.task == task.id and one.state == "yes" for one in self.rules.grants):
            tag = Authorization(100_00, (), now, now, "Sam")
            self.till.write(decisions.authorize, task.project, tag, "owner", task)
            self.rules.grants.append(Ask(task.id, task.root, 100_00, state="yes", at=now))

    def block(self):
        self.till.reply(self.held()[1], "[BLOCKED] Stuck.")

    def hand_off(self):
        self.till.reply(self.held()[1], "[HANDOFF] Yours.")

    def cancel(self):
        self.till.write(tasks.cancel, self.random.choice(list(self.tasks.values())), "owner")

    def restart(self):
        """As after kill -9: new connections, and every claim is dead."""
        self.till.database.close()
        self.till.write(startup.start_up, alone=True)
        self.till.write(sweep.sweep)
        self.claims.clear()
        self.seen["restart"] += 1
        for ask in self.rules.asks:
            ask.judges_lost += ask.state == "peer"
            if ask.state == "peer" and ask.judges_lost == 3:
                self.rules.move(ask, "owner")

    def wait(self):
        self.till.advance(self.random.choice(["9h", "25h"]))


def counts(payment):
    return payment.state not in ("released", "failed")


def test_nothing_is_paid_without_its_approval_twice_or_past_a_cap(new_database):
    with Till(new_database()) as till:
        story = Story(till, SEED)
        story.tell(STEPS)
    assert {"yes", "peer", "owner", "denied", "retry", "transfer", "cancel", "restart"} <= set(story.seen)


BREAKS = {
    "no refusals": (guards, "refusals", lambda *_: []),
    "no duplicates": (guards, "duplicate", lambda *_: None),
    "no daily cap": (tiers, "unattended_today", lambda *_: 0),
    "no running total": (tiers, "unattended_in_job", lambda *_: 0),
    "a yes is never used up": (approvals, "use", lambda tx, approval: approval),
    "a yes is never withdrawn": (approvals, "void", lambda *_: None),
}


@pytest.mark.parametrize("fault", BREAKS)
def test_the_story_catches_a_broken_gate(till, monkeypatch, fault):
    monkeypatch.setattr(*BREAKS[fault])
    with pytest.raises(AssertionError, match=r"Ask\(|paid twice"):
        Story(till, SEED).tell(3 * STEPS)


def test_fifty_agents_in_several_processes_overshoot_nothing(new_database):
    agents = {f"a{n}": TEAM["jim"] | {"max_tasks": 99} for n in range(50)}
    config = {"agents": agents, "money": {"command": ["./pay"]}}

    def give(tx, names, **links):
        for name in names:
            tasks.create(tx, places.place(tx), tasks.NewTask("Work.", name, f"job{next(numbers)}"), **links)
        return [(claim.run_id, claim.fence) for claim, _ in claims.claim(tx, set(names))]

    def race(what, amount, claims):
        for at, racer in enumerate(racers):
            print(json.dumps([what, amount, claims[at :: len(racers)]]), file=racer.stdin, flush=True)
        return Counter(word for racer in racers for word in racer.stdout.readline().split())

    with Till(new_database(), **config) as till, ExitStack() as stack:
        command = [sys.executable, "-m", "tests.support.racer", till.url, till.now.isoformat(), json.dumps(config)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": Path(__file__).parents[3]}
        racers = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(3)]
        numbers = iter(range(999))
        till.write(give, ["a0"])
        one_tree, own_trees = till.write(give, list(agents), root_id=1), till.write(give, list(agents))
        one_agent = till.write(give, ["a1"] * 50)
        assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 3

        assert race("spend", 3_00, one_tree) == {"Go": 6, "Waiting": 44}
        assert sum(payment.amount for payment in till.rows(db.payments)) == 48_00
        assert race("spend", 7_00, own_trees) == {"Go": 7, "Waiting": 43}
        assert sum(payment.amount for payment in till.rows(db.payments)) == 97_00
        assert race("call", 900_000, one_agent) == {"Booked": 11, "Later": 39}
        assert race("call", 0, one_agent) == {"Booked": 50}
        minutes = Counter((call.starts_at - till.now).total_seconds() / 60 for call in till.rows(db.calls))
        assert minutes == {**dict.fromkeys(range(6), 10), 6: 1}
