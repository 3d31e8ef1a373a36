"""No order of events leaves a task with two holders, or open with nothing due to move it.

To explore further, with new examples each time: CREWLINE_TEST_EXAMPLES=1000 pytest tests/ledger/test_machine.py
"""

import os
import sys
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from orchestrator.ledger.journal import events, outbox
from orchestrator.ledger.money import budgets, payments
from orchestrator.ledger.runs import outcomes, runs
from orchestrator.ledger.upkeep import startup, sweep
from orchestrator.ledger.work import blocks, checks, claims, dependencies, tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.states import ApprovalState, PaymentState, RunKind, RunState, TaskState, View
from tests.support.desk import Desk

EXPLORE = int(os.environ.get("CREWLINE_TEST_EXAMPLES", 0))
MODEL = {"model": "anthropic:claude-sonnet-5-5", "calls_per_minute": 1000}
ROSTERS = [
    {"jim": MODEL, "clawdy": MODEL},
    {"jim": MODEL | {"max_tasks": 2}, "clawdy": MODEL, "remote": {"external": True}},
    {"clawdy": {"command": ["true"]}, "jim": MODEL},
    {"jim": MODEL},
    {"remote": MODEL | {"reviewer": "clawdy"}, "clawdy": MODEL},
    {"jim": {"external": True}, "clawdy": MODEL},
]
SAID_IN_A_TASK = [
    "[BLOCKED] The site is down.",
    "@clawdy [TASK:{new}] Do a part.",
    "@jim [TASK:{new}] Do a part.\n@remote [TASK:{new}b] Do another.",
    "@clawdy [TASK:{new}] Buy $35 of bolts.\n[BLOCKED] Nothing else works.",
    "@clawdy [TASK:{new}] after=first Do a part.",
    "@clawdy [TASK:{new}] reviewer=jim Do a part.\n@jim [TASK:{new}b] after={new} Do another.",
    "[DONE] The result.",
    "[DONE]",
    "Let me think.",
    "[HANDOFF] Over to you.",
    "[QUESTION] Which size?",
    "@clawdy [QUESTION] Which colour?",
    "PROPOSE: buy $35 of bolts",
    "PROPOSE: buy $100 of bolts",
]
SAID = {
    RunKind.TASK: SAID_IN_A_TASK,
    RunKind.CHAT: ["Hello.", "@clawdy [TASK:{new}] Count them.", "@clawdy [HANDOFF:{new}] Count them.", ""],
    RunKind.HINT: ["[RETRY] Try the mirror.", "[RETRY] Buy $100 of credit.", ""],
    RunKind.VERDICT: ["APPROVED: fine.", "REFUSED: too much.", "Perhaps."],
    RunKind.ANSWER: ["The large one.", ""],
    RunKind.REVIEW: ["APPROVED: fine.", "REFUSED: wrong.", "Perhaps."],
    RunKind.DEBATE: ["A point.", "Another point.", ""],
}
COOPERATIVE = {RunKind.TASK: "[DONE] The result.", RunKind.VERDICT: "APPROVED: fine.", RunKind.REVIEW: "APPROVED"}
ASKED = [
    "@{agent} [TASK:{new}] Do the job.",
    "@{agent} [TASK:{new}] Buy $100 of bolts.",
    "@{agent} hello",
    "@{agent} [TASK:{new}] after=first reviewer=clawdy Do the job.",
    "@{agent} [TASK:{new}] check=true Do the job.",
    "@{agent} [TASK:{new}] start=in 20m due=in 2h priority=low Do the job.",
    "@{agent} [TASK:{new}] hold=yes priority=high Buy $35 of bolts.",
    "/restart first",
    "/debate rounds=1 {new}",
    "/schedule every 2h {agent} Do the job.",
]
agents, picks = st.sampled_from(["jim", "clawdy", "remote"]), st.integers(0, 59)


def pick(options, number):
    return options[number % len(options)] if options else None


def check(desk):
    """The promises, read from the rows and from what the chat shows."""
    offered = {(shown.row.view, shown.row.subject) for shown in desk.chat if shown.buttons or "Reply to" in shown.text}
    live = desk.read(db.runs.all, runs.LIVE)
    open_tasks = {task.id: task for task in desk.read(db.tasks.all, tasks.OPEN)}
    pending = {one.id: one for one in desk.read(db.approvals.all, db.approvals.c.state == ApprovalState.PENDING)}

    def will_move(task):
        attempt = next((run for run in live if run.task_id == task.id and run.holds_task), None)
        match task.waiting_on, attempt and attempt.state:
            case "owner", None:
                return any(shown.buttons for shown in desk.chat if shown.row.merge_key == task.stuck_card)
            case None | "answer", None:
                return task.state is TaskState.BLOCKED and task.deadline
            case None, RunState.READY | RunState.RUNNING:
                return task.deadline
            case "start", RunState.WAITING:
                return task.start and task.deadline == task.start and not task.hold
            case "hold", RunState.WAITING:
                return task.held_by in desk.read(runs.lineage, task.id) and task.deadline is None
            case "tasks", None:
                needed = [one for one in desk.read(dependencies.needed_by, task) if one.is_open]
                return needed and all(map(will_move, needed))
            case "tasks", RunState.WAITING:
                children = [child for child in open_tasks.values() if child.parent_id == task.id]
                return children and all(map(will_move, children))
            case "approval" | "answer" | "budget", RunState.WAITING:
                return attempt.approval_id in pending
        return False

    for approval in pending.values():
        assert approval.deadline if approval.peer else (View.APPROVAL, approval.id) in offered, f"Unseen: {approval}"
    for run in live:
        if run.kind is RunKind.TASK:
            assert run.task_id in open_tasks and open_tasks[run.task_id].assignee == run.agent, f"A stray hold: {run}"
        elif run.state is RunState.WAITING:
            assert run.approval_id in pending, f"Nothing will move {run}"
    assert set(Counter(run.task_id for run in live if run.holds_task).values()) <= {1}, "Two holders"
    for task in open_tasks.values():
        assert will_move(task), f"Nothing will move {task}"
        assert task.hold or not (task.parent_id in open_tasks and open_tasks[task.parent_id].hold), f"Not held: {task}"
    for run in live:
        assert run.state is not RunState.READY or not desk.read(runs.stopped_by, run), f"It would start: {run}"
        assert not (run.holds_task and desk.read(dependencies.cancelled, open_tasks[run.task_id])), f"Unasked: {run}"


class Crewline(RuleBasedStateMachine):
    def __init__(self, desk):
        super().__init__()
        self.desk, self.claims, self.paying, self.numbers = desk, [], [], count()
        desk.write(lambda tx: [tx.execute(table.delete()) for table in db.tasks.table.metadata.sorted_tables[::-1]])
        desk._shown.clear()

    def held(self):
        return self.desk.read(lambda tx: [(claim, run) for claim, run in self.claims if runs.holding(tx, claim)])

    def holder(self, number, *kinds):
        """Someone at work, after the workers have claimed what they can."""
        self.workers_claim()
        return pick([(claim, run) for claim, run in self.held() if not kinds or run.kind in kinds], number)

    def conclude(self, claim, passed):
        self.desk.write(lambda tx: checks.conclude(tx, runs.held(tx, claim), passed=passed, findings="Exit code."))

    def open_task(self, number):
        return pick(self.desk.read(db.tasks.all, tasks.OPEN), number)

    @initialize(roster=st.sampled_from(ROSTERS))
    def start(self, roster):
        self.restart(roster, alone=False)
        self.desk.say("[TASK:first] Do the job.")

    @rule(roster=st.sampled_from(ROSTERS), alone=st.booleans())
    def restart(self, roster, alone):
        self.desk.configure(agents=roster, tasks={"lease": "30s"}, money={"command": ["pay"]})
        if alone:
            self.desk.write(startup.start_up, alone=True)

    # The owner

    @rule(agent=agents, text=st.sampled_from(ASKED))
    def owner_asks(self, agent, text):
        self.desk.say(text.format(agent=agent, new=f"job{next(self.numbers)}"))

    @rule(number=picks, button=picks)
    def owner_taps(self, number, button):
        if shown := pick([shown for shown in self.desk.chat[::-1] if shown.buttons], number):
            self.desk.tap(shown, pick(list(shown.buttons), button))

    @rule(number=picks)
    def owner_replies(self, number):
        if shown := pick([shown for shown in self.desk.chat[::-1] if shown.row.merge_key], number):
            self.desk.say("Use the other one.", reply_to=shown)

    @rule(number=picks, agent=st.none() | agents)
    def owner_cancels_or_gives(self, number, agent):
        if (task := self.open_task(number)) and agent:
            with suppress(CrewlineError):
                self.desk.write(blocks.owner_gives, task, agent)
        elif task:
            self.desk.say(f"/cancel {task.name}")

    @rule(number=picks, terms=st.sampled_from(["hold=yes", "hold=no", "start=in 20m", "start=none", "priority=high"]))
    def owner_changes_terms(self, number, terms):
        if task := self.open_task(number):
            self.desk.say(f"/update {task.name} {terms}")

    @rule(command=st.sampled_from(["/resume", "/resume", "/pause"]))
    def owner_switches(self, command):
        self.desk.say(command)

    # The agents and their workers

    @rule()
    def workers_claim(self):
        for name, agent in self.desk.database.config.agents.items():
            self.claims += self.desk.write(claims.claim, [name], leased=not agent.external)

    @rule(turns=st.lists(st.tuples(picks, picks), min_size=1, max_size=4))
    def agents_reply(self, turns):
        for who, what in turns:
            if (found := self.holder(who)) and found[1].kind is RunKind.CHECK:
                self.conclude(found[0], passed=what % 2)
            elif found:
                if what % 5:  # otherwise the news arrived during its model call
                    self.desk.news(found[0])
                self.desk.reply(found[0], pick(SAID[found[1].kind], what).format(new=f"part{next(self.numbers)}"))
                check(self.desk)

    @rule(number=picks, amount=st.sampled_from(["5", "35", "100"]), call=st.sampled_from("12"))
    def agent_spends(self, number, amount, call):
        if found := self.holder(number, RunKind.TASK):
            with suppress(runs.Paused, CrewlineError):
                if isinstance(verdict := self.desk.spend(found[0], amount, call), outcomes.Go):
                    self.paying.append(verdict.payment)

    @rule(outcome=st.sampled_from([PaymentState.PAID, PaymentState.FAILED, PaymentState.UNKNOWN]))
    def payment_ends(self, outcome):
        if self.paying:
            self.desk.write(payments.finish, self.paying.pop().id, outcome, "")

    @rule(number=picks, dollars=st.sampled_from([3, 11]))
    def agent_meets_a_budget(self, number, dollars):
        if found := self.holder(number, RunKind.TASK, RunKind.CHAT):
            with suppress(runs.Paused):
                self.desk.write(budgets.reserve, found[0], budgets.Charge(cost=dollars * 1_000_000))

    @rule(number=picks, fails=st.booleans())
    def worker_lets_go(self, number, fails):
        if (found := self.holder(number)) and fails:
            self.desk.write(claims.give_up, found[0], "The provider stayed down.")
        elif found:
            self.desk.write(claims.release, found[0])

    @rule(number=picks, text=st.sampled_from(SAID_IN_A_TASK))
    def former_holder_reports(self, number, text):
        held = self.held()
        if found := pick([one for one in self.claims[::-1] if one not in held], number):
            before = [self.desk.rows(table) for table in (db.tasks, db.runs, db.approvals)]
            self.desk.reply(found[0], text.format(new="late"))
            self.desk.write(claims.renew, [found[0]])
            self.desk.write(claims.release, found[0])
            self.desk.write(claims.give_up, found[0], "Too late.")
            assert [self.desk.rows(table) for table in (db.tasks, db.runs, db.approvals)] == before

    # The clock

    @rule(seconds=st.sampled_from([6, 31, 601, 5 * 3600, 25 * 3600]), renewed=st.booleans())
    def time_passes(self, seconds, renewed):
        """In one jump, so that many deadlines fall due together. Without a renewal the leases run out."""
        self.desk.now += timedelta(seconds=seconds)
        if renewed:
            self.desk.write(claims.renew, [claim for claim, run in self.claims if run.lease_until])
        for _ in range(3):
            self.desk.write(sweep.sweep)
            if (wait := self.desk.read(sweep.time_to_next)) is None or wait > timedelta():
                return
        raise AssertionError("The sweep spins.")

    @invariant()
    def promises_hold(self):
        check(self.desk)
        holders = Counter(run.task_id for _, run in self.held() if run.holds_task)
        assert set(holders.values()) <= {1}, "Two holders"

    def drain(self):
        """Everyone now does their best, using only what they are shown."""
        desk = self.desk
        desk.configure(agents=dict.fromkeys(("jim", "clawdy", "remote"), MODEL))
        desk.say("/resume")
        for task in desk.read(db.tasks.all, tasks.OPEN):
            if task.hold:
                desk.say(f"/release {task.name}")
        desk.write(db.schedules.update_all, deleted=True, deadline=None)
        for _ in range(60):
            if not desk.read(db.tasks.count, tasks.OPEN) and not desk.read(db.runs.count, runs.LIVE):
                return
            for shown in desk.chat:
                if shown.row.view in (View.STUCK, View.APPROVAL) and shown.buttons:
                    desk.tap(shown, next(iter(shown.buttons)))
                elif "Reply to this message to answer" in shown.text:
                    desk.say("The large one.", reply_to=shown)
            self.workers_claim()
            for claim, run in self.held():
                if desk.read(runs.holding, claim) and run.kind is RunKind.CHECK:
                    self.conclude(claim, passed=True)
                elif desk.read(runs.holding, claim):
                    desk.news(claim)
                    desk.reply(claim, COOPERATIVE.get(run.kind, "Go ahead."))
            self.time_passes(120, renewed=True)
        raise AssertionError(f"Never closed: {desk.read(db.tasks.all, tasks.OPEN)} {desk.read(db.runs.all, runs.LIVE)}")

    def teardown(self):
        if sys.exception():
            return
        self.drain()
        results = Counter(row.task_id for row in self.desk.rows(db.outbox) if " is DONE (" in row.title)
        done = [task.id for task in self.desk.rows(db.tasks) if task.state is TaskState.DONE and not task.parent_id]
        assert results == Counter(done), "A result was lost or repeated"


def test_no_order_of_events_leaves_a_task_adrift(desk):
    size = settings(max_examples=EXPLORE or 15, stateful_step_count=30, derandomize=not EXPLORE)
    run_state_machine_as_test(lambda: Crewline(desk), settings=size)


def forget_the_deadline(tx, task):
    db.tasks.update(tx, task, waiting_on=None, deadline=None)


def ignore_the_fence(tx, claim):
    run = db.runs.get(tx, claim.run_id)
    return run if run.state is RunState.RUNNING else None


def tell_nobody(*given, record=events.record, **options):
    record(*given, **options | {"tell": None})


@pytest.mark.parametrize(
    ("module", "name", "broken", "complaint"),
    [
        (blocks, "go_without_hint", forget_the_deadline, "Nothing will move"),
        (outbox, "add_card", lambda *_, **__: None, "Nothing will move"),
        (runs, "holding", ignore_the_fence, "Two holders"),
        (events, "record", tell_nobody, "A result was lost"),
    ],
    ids=["deadline", "card", "fence", "result"],
)
def test_the_machine_notices_a_rule_that_is_broken_on_purpose(tmp_path, monkeypatch, module, name, broken, complaint):
    def story():
        machine = Crewline(desk)
        machine.start(ROSTERS[0])
        machine.worker_lets_go(0, fails=False)
        for _ in range(4):
            machine.workers_claim()
            machine.promises_hold()
            machine.agents_reply([(0, SAID_IN_A_TASK.index("[BLOCKED] The site is down."))])
            machine.time_passes(6, renewed=True)
        machine.teardown()

    with Desk(f"sqlite:///{tmp_path}/crewline.db") as desk:
        story()
        monkeypatch.setattr(module, name, broken)
        with pytest.raises(AssertionError, match=complaint):
            story()
