"""What the lead is shown at the start of a turn. Showing it outside words narrows what the turn may do."""

from dataclasses import dataclass

from orchestrator.ledger.journal import notes
from orchestrator.ledger.runs import approvals
from orchestrator.ledger.schedules import schedules
from orchestrator.ledger.talk import turns
from orchestrator.ledger.team import projects, roster
from orchestrator.ledger.team.authority import Rank
from orchestrator.ledger.work import tasks
from orchestrator.settings.prices import can_search
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Message, Run, Schedule, Task
from orchestrator.store.states import ApprovalKind, TaskState
from orchestrator.store.tx import Tx

MESSAGES = 40
LISTED = 20  # open tasks, schedules and requests; the tools list the rest
RECENT = 5  # closed tasks


@dataclass(frozen=True)
class Briefing:
    conversation: list[Message]
    open_tasks: list[Task]  # each with its text and, if it is blocked, the reason
    closed_tasks: list[Task]  # of which only Crewline's own facts may be shown
    schedules: list[Schedule]
    questions: list[Approval]
    requests: list[Approval]  # likewise only the facts


def open_turn(tx: Tx, run: Run) -> Briefing:
    t = db.tasks.c
    waiting = [one for one in approvals.pending(tx, run.project) if not one.peer]
    if turns.speaker(run).rank < Rank.CAPTION:
        waiting = []
    shown = Briefing(
        turns.earlier(tx, run, MESSAGES),
        db.tasks.latest(tx, LISTED, t.project == run.project, tasks.OPEN),
        [one for one in db.tasks.latest(tx, LISTED, t.project == run.project) if not one.is_open][-RECENT:],
        schedules.active(tx, run.project)[-LISTED:],
        [one for one in waiting if one.kind is ApprovalKind.QUESTION][-LISTED:],
        [one for one in waiting if one.kind is not ApprovalKind.QUESTION][-LISTED:],
    )
    if (
        any(one.outside for one in shown.conversation)
        or any(task.outside or task.state is TaskState.BLOCKED for task in shown.open_tasks)
        or any(one.outside for one in shown.schedules)
        or shown.questions
        or _always_sees_outside(tx, run)
    ):
        turns.saw_outside(tx, run)
    return shown


def _always_sees_outside(tx: Tx, run: Run) -> bool:
    """Whether outside words are in the agent's standing prompt or tools, or can reach it unseen by Crewline."""
    agent = tx.config.agents[run.agent]
    from_elsewhere = [name for name, server in tx.config.mcp.items() if not server.sandbox]
    written = {name: its.role for name, its in tx.config.agents.items()}  # an outside agent can rewrite its own
    return bool(
        any(map(can_search, roster.models_of(tx, run.project, run.agent)))
        or any(name.partition("__")[0] in from_elsewhere for name in agent.tools or ())
        or notes.notes_of(tx, run.project, run.agent)
        or notes.recent_decisions(tx, run.project)
        or any(one.role and one.role != written.get(one.name) for one in roster.team(tx, run.project))
        or (tx.config.network.repo_url and projects.CONSTITUTION.of(run.project).get(tx))
    )
