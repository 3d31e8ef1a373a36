"""What an agent may do with the owner's operations. That depends on who began its turn, and on what it has seen."""

import re
from dataclasses import dataclass
from typing import Any

from orchestrator.ledger.owner import (
    changes,
    control,
    money,
    repos,
    scheduling,
    skills,
    team,
    team_settings,
    undo,
    work,
)
from orchestrator.ledger.owner.changes import Arguments, Change, Wording
from orchestrator.ledger.owner.table import Asker, Effect, Operation
from orchestrator.ledger.talk import turns, with_owner
from orchestrator.ledger.team.authority import Rank
from orchestrator.ledger.work import tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import clip
from orchestrator.store import schema as db
from orchestrator.store.schema import Run
from orchestrator.store.states import ApprovalKind, TaskState
from orchestrator.store.tx import Tx

MAX_CHANGES = 20  # in one turn


@dataclass(frozen=True)
class Offer:
    """An operation that changes something, as the lead has it."""

    operation: Operation[..., Any]
    harmless: tuple[str, ...] = ()  # with only these arguments, no text of the model's reaches an agent
    passes_on: bool = False  # its `text` may be the owner's own message, word for word
    hidden: tuple[str, ...] = ()  # arguments that the lead does not have
    asks: bool = False  # always by card, since nothing takes it back


OFFERS = (
    Offer(work.cancel_task, ("name",)),
    Offer(work.update_task, ("name", "priority", "due", "start", "hold")),
    Offer(work.message_task, passes_on=True),
    Offer(work.follow_up, passes_on=True),
    Offer(money.answer_question, passes_on=True),
    Offer(work.retry_task, passes_on=True),
    Offer(work.give_task),
    Offer(scheduling.remind, ("when", "text")),
    Offer(scheduling.add_schedule),
    Offer(scheduling.change_schedule, ("id", "when", "paused", "delete")),
    Offer(scheduling.run_schedule, hidden=("instead_of",)),
    Offer(control.pause, ("which",), hidden=("which", "reason")),
    Offer(control.resume, hidden=("which", "reason")),
    Offer(work.accept_result),
    Offer(repos.merge_task, hidden=("commit",)),
    Offer(repos.push_task, hidden=("commit",)),
    Offer(repos.discard_task, hidden=("commit",), asks=True),
    Offer(repos.add_repo),
    Offer(money.set_budget),
    Offer(team.set_model),
    Offer(team_settings.add_agent),
    Offer(team_settings.change_agent),
    Offer(team_settings.allow_hosts),
    Offer(team_settings.delete_agent),
    Offer(team_settings.change_rules),
    Offer(team_settings.add_hook),
    Offer(skills.add_skill, hidden=("replace",)),
    Offer(skills.remove_skill),
    Offer(undo.undo_task),
)


def asker(tx: Tx, run: Run) -> Asker:
    return Asker(turns.speaker(run), run.project, db.places.get(tx, run.place_id))


def steer(tx: Tx, run: Run, offer: Offer, given: Arguments) -> tuple[Wording, bool]:
    """Make the change or else propose it. Also returns whether it is made."""
    who, c = asker(tx, run), db.approvals.c
    who.sender.require(min(offer.operation.least, Rank.CAPTION))  # from that rank up, the owner can be asked
    if db.approvals.count(tx, c.run_id == run.id, c.kind == ApprovalKind.CHANGE) >= MAX_CHANGES:
        raise CrewlineError(f"One turn makes at most {MAX_CHANGES} changes. Tell the owner what is left.")
    given = {name: value for name, value in given.items() if value not in (None, "")}
    if "which" in offer.hidden:
        given["which"] = run.project
    if offer.passes_on and offer.operation is not work.retry_task:
        given.setdefault("text", run.prompt)
    verbatim = who.sender.rank is Rank.OWNER and given.get("text", "").strip() == run.prompt.strip()
    change = Change(offer.operation.name, given, run.agent if "text" in given and not verbatim else "")
    if _may_act_at_once(run, offer, given, verbatim):
        return changes.make_at_once(tx, who, change, run), True
    return changes.propose(tx, who, change, run), False


def _may_act_at_once(run: Run, offer: Offer, given: Arguments, verbatim: bool) -> bool:
    if offer.operation.effect is Effect.WIDEN or offer.asks or _lets_a_watch_spend(offer, given):
        return False
    if run.rank == Rank.MEMBER or offer.operation is scheduling.remind:  # no more than they could do without a model
        return True
    if run.rank < Rank.OWNER:  # a forward, a caption, a voice note or a script
        return False
    revives = given.get("delete") is False  # which would hand an agent a text that the owner had thrown out
    harmless = bool(offer.harmless) and set(given) <= set(offer.harmless) and not revives
    return not run.seen_outside or harmless or (offer.passes_on and verbatim)


def _lets_a_watch_spend(offer: Offer, given: Arguments) -> bool:
    """By its argument, or by an option in the schedule's text."""
    is_schedule = offer.operation in (scheduling.add_schedule, scheduling.change_schedule)
    return is_schedule and bool(given.get("spend") or re.search(r"(?i)\bspend=", given.get("text", "")))


def steer_subtask(tx: Tx, run: Run, name: str, text: str | None) -> None:
    """Send one of a task's own subtasks a message or, with no text, cancel it."""
    task = tasks.find(tx, run.project, name)
    if task.parent_id is None or task.parent_id != run.task_id:
        raise CrewlineError(f"{task.name} is not a subtask of your task, so you cannot steer it.")
    if text is None:
        tasks.cancel(tx, task, run.agent)
    elif task.state not in (TaskState.TASK, TaskState.ACK) or task.draft is not None:
        # A message would be the owner's retry.
        raise CrewlineError(f"{task.name} is closed, blocked or being checked, so nobody would read that.")
    else:
        with_owner.steer(tx, task, clip(text, tasks.MAX_TEXT), run.agent)
