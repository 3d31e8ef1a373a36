"""Tools for working together. Each reaches the same ledger operation as its tag."""

from orchestrator.agents.tools.base import Use, ledger_tool
from orchestrator.ledger import questions, runs, tasks
from orchestrator.ledger.gate import Told, Waiting
from orchestrator.store.states import RunKind
from orchestrator.store.tx import Tx


@ledger_tool
def delegate(tx: Tx, use: Use, agent: str, text: str, name: str = "") -> Told:
    """Give a task to an agent. It sees only the text, so put in all that it needs. The name is optional and short."""
    run = runs.held(tx, use.job.claim)
    task = tasks.delegate(tx, run, tasks.Order(text, agent, name))
    if run.kind is RunKind.CHAT:
        return Told(f"{task.assignee} has the task {task.name}. The owner will get its result.")
    return Told(f"{task.assignee} has the subtask {task.name}. To wait for its result, reply without a closing tag.")


@ledger_tool
def hand_off(tx: Tx, use: Use, agent: str, text: str) -> Told:
    """Give your whole task to another agent for good, with what it needs to know. This ends your work on it."""
    task = tasks.hand_off(tx, runs.held(tx, use.job.claim), agent, text)
    return Told(f"{task.assignee} has the task now.")


@ledger_tool
def report_status(tx: Tx, use: Use, text: str) -> Told:
    """Save a checkpoint: what is done and what is next. The owner sees it, and so does whoever takes over from you."""
    tasks.report_progress(tx, runs.held(tx, use.job.claim), text)
    return Told("Saved.")


@ledger_tool
def ask(tx: Tx, use: Use, question: str, to: str = "", choices: tuple[str, ...] = ()) -> Told | Waiting:
    """Ask a question and wait for the answer. `to` is an agent's name or "owner"; by default it goes to whoever gave
    you the task. The owner gets a button for each choice."""
    return questions.ask(tx, runs.held(tx, use.job.claim), use.key, question, to, choices)


# Every model has these, whatever else it is granted.
BY_RUN_KIND = {RunKind.CHAT: (delegate,), RunKind.TASK: (delegate, hand_off, report_status, ask)}
