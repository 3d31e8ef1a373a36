"""An agent's question to another agent or to the owner. It is an approval whose verdict is the answer."""

from collections.abc import Sequence
from contextlib import suppress

from orchestrator.ledger.journal import messages
from orchestrator.ledger.runs import approvals, outcomes, runs
from orchestrator.ledger.team import authority, roster
from orchestrator.ledger.work import tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent, Approval, Run
from orchestrator.store.states import ApprovalKind, ApprovalState, News, Wait
from orchestrator.store.tx import Tx

MAX_QUESTION = 2000
MAX_CHOICES = 8
MAX_CHOICE = 100


def ask(
    tx: Tx, run: Run, request_key: str | None, text: str, to: str | None = None, choices: Sequence[str] = ()
) -> outcomes.Told | outcomes.Waiting:
    """Ask, or on a later call collect the answer. With nobody named, whoever asked for the task is asked."""
    asked = approvals.of_request(tx, run, request_key) if request_key else None  # a tag has no key
    question = asked or _open(tx, run, request_key, text, to, choices)
    if question.state is not ApprovalState.PENDING:
        return outcomes.Told(answer_text(question))
    runs.wait(tx, run, Wait.ANSWER, question)
    return outcomes.Waiting()


def to_owner(tx: Tx, project: str, name: str) -> Approval:
    """The question with this id, or the one that the task of this name waits on."""
    if named := db.approvals.first(tx, db.approvals.c.key == name.lower(), db.approvals.c.project == project):
        if named.kind is not ApprovalKind.QUESTION:
            raise CrewlineError("Words decide nothing here. Use the buttons on that card.")
        return named
    waiting = [one for one in approvals.pending(tx, project) if one.kind is ApprovalKind.QUESTION and not one.peer]
    asking = {db.tasks.get(tx, one.task_id or 0).name: one for one in waiting}
    with suppress(CrewlineError, KeyError):
        return asking[tasks.find(tx, project, name).name]
    others = f"These tasks ask one: {', '.join(asking)}." if asking else "None waits at all."
    raise CrewlineError(f'No question from "{one_line(name, 64)}" waits for the owner. {others}')


def answer_text(question: Approval) -> str:
    if question.state is ApprovalState.USED:
        return f"{question.decided_by} answers: {question.answer}"
    return "No answer came. Use your own judgement, or report the task blocked."


def _open(tx: Tx, run: Run, request_key: str | None, text: str, to: str | None, choices: Sequence[str]) -> Approval:
    if not 0 < len(text.strip()) <= MAX_QUESTION:
        raise CrewlineError(f"A question has 1 to {MAX_QUESTION:,} characters.")
    if len(choices) > MAX_CHOICES or not all(0 < len(choice.strip()) <= MAX_CHOICE for choice in choices):
        raise CrewlineError(f"A question has at most {MAX_CHOICES} choices, each of 1 to {MAX_CHOICE} characters.")
    most, c = tx.config.tasks.max_questions, db.approvals.c
    if db.approvals.count(tx, c.run_id == run.id, c.kind == ApprovalKind.QUESTION) >= most:
        raise runs.Runaway(f"{run.agent} asked {most} questions (tasks.max_questions) and still could not finish.")
    task = runs.task_of(tx, run)
    peer: Agent | None
    if to and to.lower() != authority.OWNER:
        peer = roster.named(tx, run.project, to)
    else:
        peer = None if to else roster.find(tx, run.project, task.requester)
    peer_name = peer.name if peer and peer.name != run.agent else None
    said = f"[QUESTION:{task.name}] {text}"
    messages.say_on(tx, task, run.agent, said, to=peer_name or authority.OWNER, type=News.QUESTION)
    details = {"call": request_key, "by_tag": request_key is None, "choices": list(choices)}
    question = approvals.add(tx, run, ApprovalKind.QUESTION, text, **details)
    return approvals.ask_peer(tx, question, peer_name) if peer_name else approvals.ask_owner(tx, question)
