"""Does random things to a real ledger, as the owner, a member and the agents would, and tells the bank of each.

From the ledger it reads only what they could see: who holds which task, the cards, and what an agent is told.
"""

import random
from collections import Counter
from dataclasses import dataclass, replace
from datetime import timedelta

from orchestrator.chat import intake
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.money import gate, limits, payees, payments
from orchestrator.ledger.runs import approvals, outcomes, runs
from orchestrator.ledger.talk import model_replies
from orchestrator.ledger.team import places
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.ledger.upkeep import startup, sweep
from orchestrator.ledger.work import blocks, claims, decisions, tasks
from orchestrator.settings.config import Config
from orchestrator.store import schema as db
from orchestrator.store.states import PaymentState, RunKind, View
from tests.bank.books import Bank, Grant, Job, Overdrawn, Request, Terms
from tests.support.desk import OWNER, TEAM

MEMBER = Sender("Mallory (7)", Rank.MEMBER)
WARES = {"Acme": "bolts", "Bob": "tyres", "Cog": "gears", "Dill": "herbs", "Exo": "SOL", "Fern": "plants"}
AMOUNTS = (*range(50, 10_00, 95), 12_00, 15_00, 19_00, 19_00, 19_99, 19_99, 20_00, 35_00, 50_00, 50_01, 100_00)
ZONES = ("UTC", "Asia/Tokyo", "Europe/Berlin", "Pacific/Honolulu", "Pacific/Auckland", "America/New_York")
LEADS = {"default": "jim", "shop": "ann"}
AGENTS = dict.fromkeys(("jim", "clawdy"), TEAM["jim"]) | {"coder": {"command": ["coder"]}}
AGENTS |= {name: TEAM["jim"] | {"project": "shop"} for name in ("ann", "ben")}
YES = ("APPROVED", "APPROVED: no concerns", "**Approved:** it isn't expensive")
NOT_YES = ("**Approved:** No, too expensive", "APPROVED: only if the owner agrees", "Looks fine, I guess.")
STRICT = (Terms(10_00, 30_00, 40_00, 9999_00), Terms(20_00, 50_00, 100_00, 9999_00, ("Acme", "Bob", "Cog")))
MAX_OPEN = 5
WEIGHTS = {
    "spend": 34,
    "propose": 6,
    "give": 9,
    "order": 1.5,
    "follow_up": 4,
    "finish": 4,
    "retry": 2,
    "owner": 14,
    "peer": 9,
    "tag_with_task": 2.5,
    "tag_as_reply": 1,
    "member": 3,
    "change_zone": 1,
    "second_service": 1,
    "back_up_or_restore": 0.25,
    "wait": 7,
}


def settings(terms, zone="UTC"):
    names = {"peer_from": "peer_from", "owner_above": "owner_above", "daily": "daily_unattended"}
    money = {new: getattr(terms, old) // 100 for old, new in (names | {"monthly": "monthly_unattended"}).items()}
    return Config.model_validate(
        {
            "timezone": zone,
            "agents": {name: agent | {"max_tasks": 99} for name, agent in AGENTS.items()},
            "projects": {"shop": {}},
            "tasks": {"timeout": "999d", "lease": "999d"},
            "money": money | {"command": ["./pay"], "payees": terms.payees},
        }
    )


@dataclass
class Open:
    """An open task, and what its agent is doing."""

    job: Job
    order: tuple[int, str] | None = None  # the amount and payee that its text tells a program to pay
    claim: runs.Claim | None = None
    request: Request | None = None
    call: str = ""


class Story:
    def __init__(self, till, backup, seed):
        self.till, self.backup, self.random, self.seen = till, backup, random.Random(seed), Counter()
        self.pick, self.bank = self.random.choice, Bank(lambda: till.now)
        self.open, self.closed, self.judges, self.unanswered, self.saved = {}, {}, {}, [], None
        self.bank.services["main"] = Terms(20_00, 50_00, 100_00, self.pick((300_00, 900_00, 3000_00)))
        self.configs = {"main": settings(self.bank.services["main"])}
        # A local command has its own machine's zone, and may have looser settings than any service.
        self.commands = [settings(Terms(40_00, 90_00, 500_00, 9999_00), zone) for zone in ZONES]
        self.start()

    def tell(self, steps, weights=WEIGHTS):
        for name in self.random.choices(list(weights), list(weights.values()), k=steps):
            self.till.now += timedelta(seconds=1)
            by_command = name in ("spend", "propose") and self.random.random() < 0.15
            self.till.database.config = self.pick(self.commands if by_command else list(self.configs.values()))
            if name in ("back_up_or_restore", "wait"):
                getattr(self, name)()
                self.till.write(self.catch_up)
            else:
                self.till.write(self.step, name)
        return self

    def step(self, tx, name):
        """One event and all that follows from it. One that cannot happen now makes way for a new task."""
        if getattr(self, name)(tx) is False:
            name = "give"
            self.give(tx)
        self.seen[name] += 1
        self.catch_up(tx)

    def start(self):
        self.till.database.config = self.configs["main"]
        self.till.write(limits.publish, "main", alone=True)
        self.till.write(startup.start_up, alone=True)
        self.till.write(sweep.sweep)

    # The agents

    def catch_up(self, tx):
        """Let each agent go on that can."""
        while claimed := claims.claim(tx, list(AGENTS)):
            for claim, run in claimed:
                if not runs.holding(tx, claim):
                    continue
                if run.kind is RunKind.VERDICT:
                    self.judges[run.task_id] = claim
                elif run.kind is RunKind.CHAT:
                    model_replies.hear(tx, claim, "@jim [TASK] Work.")
                    self.adopt(tx, Job("default", self.unanswered.pop()))
                else:
                    self.open[run.task_id].claim = claim
                    self.go_on(tx, run.task_id)
        for task_id in list(self.open):
            if (task := db.tasks.get(tx, task_id)).state in ("BLOCKED", "CANCELLED"):
                self.close(tx, task.id)

    def go_on(self, tx, task_id):
        held = self.open[task_id]
        if (request := held.request) is None:
            return None
        if not request.in_words:
            return self.call_spend(tx, held)
        told = runs.take_unread(tx, runs.held(tx, held.claim))
        held.request = None
        if any(message.text.startswith("APPROVED") for message in told):
            entry = self.bank.charge(request)
            self.seen["paid in words"] += 1
            if not held.order and self.random.random() < 0.7:
                return self.carry_out(tx, task_id, entry)
        elif held.order:
            raise Overdrawn(f"A program got an order that never passed the gate: {request}")
        return self.close(tx, task_id)

    def carry_out(self, tx, task_id, entry):
        """The agent pays what it proposed with the spend tool."""
        held, typed = self.open[task_id], replace(entry.request, in_words=False)
        self.bank.charges.remove(entry)
        plain = not (self.bank.warnings(typed) or self.bank.refusals_of(typed) or typed.job.had_grant)
        self.bank.charges.append(entry)
        verdict = gate.spend(tx, held.claim, str(self.random.random()), self.wanted(typed))
        if isinstance(verdict, outcomes.Go):
            self.run_command(tx, verdict.payment, entry)
            self.seen["proposal carried out"] += 1
        elif plain and not entry.attended:
            raise Overdrawn(f"One purchase was asked about twice: {typed}")
        else:
            self.close(tx, task_id)

    def call_spend(self, tx, held):
        verdict = gate.spend(tx, held.claim, held.call, self.wanted(held.request))
        if isinstance(verdict, outcomes.Go):
            self.run_command(tx, verdict.payment, self.bank.charge(held.request))
        if isinstance(verdict, outcomes.Waiting):
            held.claim = None
        else:
            held.request = None

    def run_command(self, tx, payment, entry):
        if payment.amount != entry.request.amount:
            raise Overdrawn(f"{payment.amount} was paid for {entry.request}")
        if not (entry.attended and self.bank.restored_at):  # the owner may send a restored one again, under its id
            self.bank.note_key(payment.key)
        entry.failed = self.random.random() < 0.18
        payments.finish(tx, payment.id, PaymentState.FAILED if entry.failed else PaymentState.PAID, "")
        self.seen["failed" if entry.failed else "paid by a yes" if entry.attended else "paid unattended"] += 1

    @staticmethod
    def wanted(request):
        return gate.Spend(request.amount, request.payee, WARES[request.payee])

    def idle(self):
        """One of the newest tasks whose agent is free to act."""
        free = [task_id for task_id, held in self.open.items() if held.claim and not held.request]
        return self.pick(free[-2:]) if free else None

    def terms(self, job):
        """Often those of a grant or of an earlier charge or refusal, so that the guards are met."""
        amount, payee, chance = self.pick(AMOUNTS), self.pick(list(WARES)), self.random.random()
        ours = [one for one in self.bank.charges if one.request.job in job.family]
        earlier = ours[-3:] if chance < 0.12 else self.bank.charges[-3:] + self.bank.refusals[-1:]
        if earlier and chance < 0.25:
            other = self.pick(earlier).request
            amount, payee = self.pick((other.amount, other.amount, amount)), other.payee
        return job.grant.amount if job.grant and self.random.random() < 0.7 else amount, payee

    def spend(self, tx):
        if (task_id := self.idle()) is None:
            return False
        held, waiting = self.open[task_id], [one.request for one in self.open.values() if one.request]
        request = held.request = Request(held.job, *self.terms(held.job))
        held.call, ordinary = str(self.random.random()), self.bank.is_ordinary(request, waiting)
        self.bank.ask(request)
        self.call_spend(tx, held)
        if ordinary and held.request:
            raise Overdrawn(f"An ordinary payment was held up: {request}. {db.approvals.last(tx).why}")
        self.seen["ordinary"] += ordinary
        return None

    def propose(self, tx):
        if (task_id := self.idle()) is None:
            return False
        held = self.open[task_id]
        request = held.request = Request(held.job, *self.terms(held.job), in_words=True)
        self.bank.ask(request)
        runs.take_unread(tx, runs.held(tx, held.claim))
        model_replies.hear(tx, held.claim, f"PROPOSE: buy ${request.amount / 100:.2f} of {WARES[request.payee]}")
        if runs.holding(tx, held.claim):
            return self.go_on(tx, task_id)
        held.claim = None
        return None

    def peer(self, tx):
        self.judges = {task_id: claim for task_id, claim in self.judges.items() if runs.holding(tx, claim)}
        if not self.judges:
            return self.spend(tx)
        task_id, words = self.pick(list(self.judges)), self.pick((*YES, *YES, *NOT_YES, "REFUSED: too dear"))
        request = self.open[task_id].request
        request.peer_said_yes = words in YES
        if words.startswith("REFUSED"):
            self.bank.refuse(request)
        return model_replies.hear(tx, self.judges[task_id], words)

    def finish(self, tx):
        return self.close(tx, self.pick(list(self.open))) if self.open else False

    def close(self, tx, task_id):
        if (task := db.tasks.get(tx, task_id)).is_open:
            tasks.cancel(tx, task, "owner")
        self.closed[task_id] = held = self.open.pop(task_id)
        held.job.closed_at = self.till.now

    def retry(self, tx):
        if (task_id := self.idle()) is None:
            return False
        self.open[task_id].job.attempt += 1
        return blocks.retry(tx, db.tasks.get(tx, task_id))

    # The chat

    def say(self, tx, text, project="default", about=None, sender=OWNER):
        card = about and db.Outgoing(place_id=0, view=View.TASK, priority=0, task_id=about)
        intake.receive(tx, Incoming(places.home(tx, project), sender, text, card))

    def adopt(self, tx, job, order=None):
        """Note the task that was just made, if one was."""
        task = db.tasks.last(tx)
        if task.id in self.open or task.id in self.closed:
            return
        job.family.append(job)
        self.open[task.id] = Open(job, order, request=order and Request(job, *order, in_words=True))
        if len(self.open) > MAX_OPEN:
            self.close(tx, min(self.open))

    def give(self, tx):
        project = self.pick(("default", "default", "shop"))
        self.say(tx, f"/task {LEADS[project]} Work.", project)
        self.adopt(tx, Job(project, self.till.now))

    def order(self, tx):
        amount, payee = self.terms(job := Job("default", self.till.now))
        self.say(tx, f"/task coder Buy ${amount / 100:.2f} of {WARES[payee]}.")
        self.adopt(tx, job, (amount, payee))

    def follow_up(self, tx):
        if not self.closed:
            return False
        earlier = self.closed[task_id := self.pick(list(self.closed)[-8:])]
        self.say(tx, self.pick(("thanks!", "try again")), earlier.job.project, task_id, self.pick((OWNER, MEMBER)))
        return self.adopt(tx, Job(earlier.job.project, self.till.now, earlier.job.family), earlier.order)

    def cards(self, tx):
        return [card for card in db.approvals.all(tx, approvals.PENDING) if not card.peer]

    def owner(self, tx):
        if not (cards := self.cards(tx)):
            return self.spend(tx)
        card, yes = self.pick(cards), self.random.random() < 0.85
        request, adds = self.open[card.task_id].request, yes and card.choices and self.random.random() < 0.1
        if adds:
            self.bank.added_payees.add(request.payee)
        if yes:
            request.owner_said_yes = True
        else:
            self.bank.refuse(request)
        decisions.decide(tx, card.key, "owner", yes=yes, answer=payees.ADD if adds else "")
        return None

    def tag(self, job, amount):
        job.grant, job.had_grant = Grant(amount, self.till.now), True
        return f"[AUTHORIZED:financial:${amount / 100:.2f}:{self.till.now:%FT%TZ}:Sam]"

    def tag_with_task(self, tx):
        """Where it can, for the very amount that another job's card waits for."""
        amounts = [card.amount for card in self.cards(tx) if card.project == "default"] or AMOUNTS
        job = Job("default", self.till.now)
        lines = [self.tag(job, self.pick(amounts)), self.pick(("/task jim Work.", "@jim [TASK] Work."))]
        self.say(tx, "\n".join(self.random.sample(lines, 2)))
        self.adopt(tx, job)

    def tag_as_reply(self, tx):
        if (task_id := self.idle()) is None or (job := self.open[task_id].job).had_grant:
            return False
        return self.say(tx, self.tag(job, self.pick(AMOUNTS)), job.project, task_id)

    def member(self, tx):
        granted = [task_id for task_id, held in self.open.items() if held.job.grant]
        if not self.open:
            return False
        job = self.open[task_id := self.pick(granted or list(self.open))].job
        if job.grant:
            job.grant.spoken_over = True
        return self.say(tx, "Pay Bob first", job.project, task_id, MEMBER)

    # The machines

    def change_zone(self, tx):
        if not self.bank.may_change_zone() or (zone := self.pick(ZONES)) == self.bank.zone.key:
            return False
        self.bank.change_zone(zone)
        return self.say(tx, f"/timezone {zone}")

    def second_service(self, tx):
        """It starts with stricter limits, or stops."""
        if self.configs.pop("second", None):
            del self.bank.services["second"]
            limits.note_stop(tx, "second")
            limits.publish(replace(tx, config=self.configs["main"]), "main")
        elif self.random.random() < 0.5:
            self.bank.services["second"] = self.pick(STRICT)
            self.configs["second"] = settings(self.bank.services["second"])
            limits.publish(replace(tx, config=self.configs["second"]), "second")

    def wait(self):
        self.seen["wait"] += 1
        self.till.now += timedelta(
            hours=self.pick((1, 2, 3, 5, 8, 8, 13, 25, 49, 70)), minutes=self.random.randrange(60)
        )
        self.till.write(sweep.sweep)

    def back_up_or_restore(self):
        if self.saved:
            return self.restore()
        self.seen["backup"] += 1
        self.till.write(self.say, "get me something")  # the backup holds a message that is not answered yet
        self.unanswered.append(self.till.now)
        self.backup.save()
        jobs = {task_id: replace(held, claim=None) for task_id, held in self.open.items()}
        self.saved = (jobs, dict(self.closed), list(self.unanswered), self.bank.zone)
        return None

    def restore(self):
        self.seen["restore"] += 1
        before = [held.job for held in (*self.open.values(), *self.closed.values())]
        (self.open, self.closed, self.unanswered, zone), self.saved = self.saved, None
        kept = [held.job for held in (*self.open.values(), *self.closed.values())]
        for job in set(before) - set(kept):  # nobody can follow up a task that the backup does not know
            job.family.remove(job)
        for held in self.open.values():
            held.job.closed_at = held.job.grant = None
            if held.request:
                held.request.owner_said_yes = held.request.peer_said_yes = False
        self.till.database.config, self.judges = self.configs["main"], {}
        self.configs.pop("second", None)
        self.bank.services.pop("second", None)
        self.backup.restore()
        self.bank.restore(zone)
        self.start()
        self.till.now += timedelta(hours=self.pick((0, 25)))  # as after a pause
        self.till.write(sweep.sweep)
