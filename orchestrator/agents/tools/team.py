"""Tools for working together. Each reaches the same ledger operation as its tag."""

from dataclasses import replace
from typing import Literal

from orchestrator.agents.tools import memory, registry
from orchestrator.agents.tools.base import Arguments, Tool, Use, ledger_tool
from orchestrator.agents.tools.scheduling import propose_schedule
from orchestrator.ledger.runs import runs
from orchestrator.ledger.runs.outcomes import Told, Waiting
from orchestrator.ledger.talk import model_replies
from orchestrator.ledger.work import claims, delegation, questions, tasks, terms
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store.states import RunKind
from orchestrator.store.tx import Tx


def _bounded(tool: Tool) -> Tool:
    """Make a tool end its run when it hits a limit. Any other refusal is only a failed result."""

    def act(tx: Tx, use: Use, arguments: Arguments) -> Told | Waiting:
        assert tool.act is not None
        try:
            return tool.act(tx, use, arguments)
        except runs.Runaway as error:
            claims.give_up(tx, use.held.claim, str(error))
            return Told(str(error), failed=True)

    return replace(tool, act=act)


@_bounded
@ledger_tool
def delegate(
    tx: Tx,
    use: Use,
    agent: str,
    text: str,
    name: str = "",
    after: tuple[str, ...] = (),
    reviewer: str = "",
    check: str = "",
    priority: str = "",
    start: str = "",
    due: str = "",
    hold: bool = False,
    repo: str = "",
) -> Told:
    """Give a task to an agent. It sees only the text, so put in all that it needs. Optional: a short name; `after`,
    the names of tasks that must close first, whose results it gets; a `reviewer`, another agent that must approve the
    result; `check`, a shell command that must exit with 0 in the workspace before the result counts; `priority`, high
    or low; `start` and `due`, times such as "Friday" or "tomorrow 14:00"; `hold`, to wait for the owner's word;
    and `repo`, the name of a repository to work in."""

    run = runs.held(tx, use.held.claim)
    if check and not registry.is_granted(tx.config, run.agent, "shell"):
        raise CrewlineError("You have no shell, so you cannot name a check command. Name a reviewer instead.")
    wanted = terms.Terms(priority, start, due, hold)
    new = tasks.NewTask(text, agent, name, after, reviewer, check, terms=wanted, repo=repo)
    task = delegation.delegate(tx, run, new)
    asked = terms.describe(tx, task)
    named = f"{task.name} ({asked})" if asked else task.name
    if run.kind is RunKind.CHAT:
        return Told(f"{task.assignee} has the task {named}. The owner will get its result.")
    return Told(f"{task.assignee} has the subtask {named}. To wait for its result, reply without a closing tag.")


@_bounded
@ledger_tool
def hand_off(tx: Tx, use: Use, agent: str, text: str) -> Told:
    """Give your whole task to another agent for good, with what it needs to know. This ends your work on it."""
    task = delegation.hand_off(tx, runs.held(tx, use.held.claim), agent, text)
    return Told(f"{task.assignee} has the task now.")


@ledger_tool
def report_status(tx: Tx, use: Use, text: str) -> Told:
    """Save a checkpoint: what is done and what is next. The owner sees it, and so does whoever takes over from you."""
    tasks.report_progress(tx, runs.held(tx, use.held.claim), text)
    return Told("Saved.")


@_bounded
@ledger_tool
def ask(tx: Tx, use: Use, question: str, to: str = "", choices: tuple[str, ...] = ()) -> Told | Waiting:
    """Ask a question and wait for the answer. `to` is an agent's name or "owner"; by default it goes to whoever gave
    you the task. The owner gets a button for each choice."""
    return questions.ask(tx, runs.held(tx, use.held.claim), use.key, question, to, choices)


@ledger_tool
def give_verdict(tx: Tx, use: Use, verdict: Literal["approve", "refuse", "ask_owner"], reason: str = "") -> Told:
    """Decide the request to spend. "approve" pays exactly what was asked, with no conditions. If you would set one,
    or are not sure, choose "ask_owner"."""
    run = runs.held(tx, use.held.claim)
    request = runs.approval_of(tx, run)
    if verdict == "ask_owner":
        model_replies.leave_to_owner(tx, request, run.agent, reason)
    else:
        model_replies.judge_typed(tx, request, run.agent, reason, yes=verdict == "approve")
    return Told("Noted.")


# Every model has these, whatever else it is granted.
BY_RUN_KIND = {
    RunKind.TASK: (delegate, hand_off, report_status, ask, propose_schedule, *memory.TOOLS),
    RunKind.CHAT: (delegate, propose_schedule, *memory.TOOLS),
    RunKind.VERDICT: (give_verdict,),
    RunKind.REVIEW: (memory.search_history,),
}
