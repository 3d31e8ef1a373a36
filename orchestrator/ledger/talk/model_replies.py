"""What an agent's words do: its tags become ledger operations, and no reply leaves a run hanging."""

from orchestrator.ledger.journal import events, messages
from orchestrator.ledger.money import in_words
from orchestrator.ledger.runs import approvals, runs
from orchestrator.ledger.runs.runs import Claim
from orchestrator.ledger.talk import with_outside
from orchestrator.ledger.team import authority
from orchestrator.ledger.work import (
    blocks,
    checks,
    claims,
    debates,
    decisions,
    delegation,
    dependencies,
    questions,
    tasks,
)
from orchestrator.protocol import tags, verdicts
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.tags import Kind, Parsed, Tag
from orchestrator.protocol.text import clip, one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Approval, Run, Task
from orchestrator.store.states import ApprovalKind, ApprovalState, EventKind, Priority, RunKind, RunState, Wait
from orchestrator.store.tx import Tx

# Beside tool calls, a tag that would end or suspend the run does not act: the tools have not run yet.
MIDWAY = (Kind.TASK, Kind.STATUS, Kind.ACK, Kind.AUTHORIZED)


def hear(tx: Tx, claim: Claim, text: str, *, final: bool = True) -> None:
    """Act on a reply. Afterwards the run has ended, waits, or has something new to read."""
    run = runs.holding(tx, claim)
    if run is None:
        claims.log_late(tx, claim, text)
        return
    runs.sign_of_life(tx, run)
    parsed = tags.parse(text, final=final)
    if any(tag.kind is Kind.AUTHORIZED for tag in parsed.tags):
        headline = f"⚠️ {run.agent} wrote an AUTHORIZED tag"
        detail = "It has no effect. Only an owner can authorise spending."
        events.record(tx, run, EventKind.FORGED, headline, detail, tell=Priority.URGENT, once=f"forged:{run.id}")
    if run.kind in (RunKind.TASK, RunKind.CHAT):
        _act_on_tags(tx, claim, parsed, final)
    if final and (run := runs.holding(tx, claim)):
        _CONCLUDE[run.kind](tx, run, parsed, text.strip())


def remind(tx: Tx, run: Run, reminder: str, reason: str) -> None:
    """Remind an agent once of a reply that cannot be used. The next such reply counts as a block."""
    if run.reminded:
        claims.fail(tx, run, reason)
    else:
        runs.tell(tx, db.runs.update(tx, run, reminded=True), reminder)


def _act_on_tags(tx: Tx, claim: Claim, parsed: Parsed, final: bool) -> None:
    for tag in parsed.tags:
        run = db.runs.get(tx, claim.run_id)
        if run.state is RunState.ENDED:
            return
        try:
            if tag.kind not in MIDWAY and not final:
                raise CrewlineError("It stood beside tool calls. Send it in a reply of its own.")
            if run.state is RunState.WAITING:
                raise CrewlineError("It came after a request that had to be answered first. Send it again if need be.")
            with tx.savepoint():
                _act(tx, run, tag)
        except runs.Runaway as error:
            claims.fail(tx, run, str(error))
        except CrewlineError as error:
            runs.tell(tx, run, f"Your {tag.kind} tag had no effect. {error}")


def _act(tx: Tx, run: Run, tag: Tag) -> None:
    if tag.kind is Kind.TASK or (tag.kind is Kind.HANDOFF and run.kind is RunKind.CHAT):
        new = tasks.NewTask.read(tag.text, tag.to, tag.name)
        if new.check:
            raise CrewlineError(
                "A check command can be named only through the delegate tool, by an agent with a shell."
            )
        delegation.delegate(tx, run, new, outright=tag.kind is Kind.HANDOFF)
    elif run.kind is RunKind.CHAT:
        return
    elif tag.kind is Kind.STATUS and tag.text:
        tasks.report_progress(tx, run, tag.text)
    elif tag.kind is Kind.QUESTION:
        questions.ask(tx, run, None, tag.text, tag.to)
    elif tag.kind is Kind.PROPOSE:
        in_words.propose(tx, run, tag.text)
    elif tag.kind is Kind.HANDOFF:
        if not _is_about(tx, runs.task_of(tx, run), tag):
            raise CrewlineError(f"You do not hold {tag.name}.")
        delegation.hand_off(tx, run, tag.to, tag.text)


def _is_about(tx: Tx, task: Task, tag: Tag) -> bool:
    """Whether a tag means the holder's task. Models misspell names, so it does unless it names another."""
    return tag.name in ("", task.name) or tasks.by_name(tx, task.project, tag.name) is None


def _conclude_task(tx: Tx, run: Run, parsed: Parsed, text: str) -> None:
    task = runs.task_of(tx, run)
    closing = next((tag for tag in parsed.tags[::-1] if tag.kind in tags.CLOSING and _is_about(tx, task, tag)), None)
    if closing and closing.kind is Kind.BLOCKED:
        return blocks.block(tx, task, closing.text or parsed.prose or "No reason was given.")
    unread, subtasks = runs.unread(tx, run), dependencies.open_subtasks(tx, task)
    if unread or subtasks:
        if closing:
            runs.tell(tx, run, "Your DONE was not taken, because there is news that you had not seen. Send it again.")
        return None if unread else runs.wait(tx, run, Wait.TASKS)
    if closing and not tags.is_filler(result := f"{parsed.prose}\n\n{closing.text}".strip()):
        return checks.submit(tx, task, result)
    fault = "a DONE with no result" if closing else "no closing tag" if text else "an empty reply"
    reminder = (
        f"You sent {fault}. {' '.join(parsed.problems[:3])}\n"
        f"If the work is finished, reply with [DONE:{task.name}] and then the whole result. "
        f"If you cannot finish it, reply with [BLOCKED:{task.name}] and then the reason."
    )
    last_words = f" Its last words: {clip(text, 500)}" if text else ""
    return remind(tx, run, reminder, f"{run.agent} sent {fault}, even after a reminder.{last_words}")


def _conclude_chat(tx: Tx, run: Run, parsed: Parsed, text: str) -> None:
    if runs.unread(tx, run):
        return
    gives_work = any(tag.kind in (Kind.TASK, Kind.HANDOFF) for tag in parsed.tags)
    answer = parsed.prose if gives_work else text
    cards = db.approvals.all(tx, db.approvals.c.run_id == run.id, db.approvals.c.kind == ApprovalKind.CHANGE)
    if answer and run.message_id:
        with_outside.reply(tx, run, answer)
    elif answer:
        room = messages.chat_room(run.place_id)
        messages.say(tx, run.project, room, run.agent, answer, to=authority.OWNER, outside=run.seen_outside)
        has_rung = any(card.state is ApprovalState.PENDING for card in cards)
        title = f"💬 {run.agent}"
        events.record(tx, run, EventKind.ANSWER, title, answer, tell=Priority.ANSWER, prose=True, silent=has_rung)
    if answer or run.root_id or cards:
        runs.move(tx, run, RunState.ENDED)
    else:
        remind(tx, run, "Your reply was empty. Answer the owner.", "Its reply was empty, even after a reminder.")


def _conclude_hint(tx: Tx, run: Run, parsed: Parsed, text: str) -> None:
    task, hint = runs.task_of(tx, run), next((tag.text for tag in parsed.tags if tag.kind is Kind.RETRY), None)
    if hint is None and dependencies.cancelled(tx, task):  # only a plain yes starts it without them
        tasks.cancel(tx, task, run.agent)
    else:
        blocks.retry(tx, task, text if hint is None else hint, run.agent)


def _conclude_verdict(tx: Tx, run: Run, parsed: Parsed, text: str) -> None:
    judge_in_words(tx, runs.approval_of(tx, run), run.agent, parsed, text)


def judge_in_words(tx: Tx, request: Approval, agent: str, parsed: Parsed, text: str) -> None:
    """Take any peer's verdict on spending from its words. Whatever can be read in two ways goes to the owner."""
    verdict = verdicts.read(parsed)
    if verdict and verdict.yes:
        whole = "\n".join([parsed.prose, *(tag.text for tag in parsed.tags if tag.kind is Kind.APPROVED)])
        if any(verdicts.names_other_amount(one, request.amount, request.currency) for one in (verdict.reason, whole)):
            verdict = None
    if verdict is None:
        leave_to_owner(tx, request, agent, text)
    else:
        decisions.peer_decides(tx, request, agent, yes=verdict.yes, answer=clip(verdict.reason, 1000))


def judge_typed(tx: Tx, request: Approval, agent: str, reason: str, *, yes: bool) -> None:
    """Take a model's verdict from its tool call. A yes whose reason takes it back, or is to another sum, is none."""
    if yes and (verdicts.takes_back(reason) or verdicts.names_other_amount(reason, request.amount, request.currency)):
        leave_to_owner(tx, request, agent, reason)
    else:
        decisions.peer_decides(tx, request, agent, yes=yes, answer=clip(reason, 1000))


def leave_to_owner(tx: Tx, request: Approval, agent: str, said: str) -> None:
    events.record(tx, request, EventKind.FAILED, f"{agent} gave no clear answer", one_line(said))
    approvals.ask_owner(tx, request, f"{request.why} {agent} gave no clear answer.".strip())


def _review_verdict(parsed: Parsed) -> Tag | None:
    given = [tag for tag in parsed.tags if tag.kind in (Kind.APPROVED, Kind.REFUSED)]
    if len({tag.kind for tag in given}) != 1:
        return None
    return None if given[0].kind is Kind.APPROVED and verdicts.opens_with_no(given[0].text) else given[0]


def _conclude_review(tx: Tx, run: Run, parsed: Parsed, text: str) -> None:
    if verdict := _review_verdict(parsed):
        findings = f"{parsed.prose}\n{verdict.text}".strip()
        task = runs.task_of(tx, run)
        messages.show_exchange(tx, task, run.agent, text, task.assignee)
        checks.conclude(tx, run, passed=verdict.kind is Kind.APPROVED, findings=findings)
    else:
        reminder = 'Start your reply with "APPROVED:" or "REFUSED:", and then give your findings.'
        remind(tx, run, reminder, f"{run.agent} gave no clear verdict: {one_line(text)}")


def _conclude_turn(tx: Tx, run: Run, parsed: Parsed, text: str) -> None:
    if not tags.is_filler(text):
        debates.take_turn(tx, run, text)
    else:
        remind(tx, run, "Your reply said nothing. Say your piece.", f"{run.agent} said nothing, even after a reminder.")


def _conclude_answer(tx: Tx, run: Run, parsed: Parsed, text: str) -> None:
    if not text:
        return claims.fail(tx, run, "Its reply was empty.")
    question = runs.approval_of(tx, run)
    messages.show_exchange(tx, runs.task_of(tx, run), run.agent, text, question.asker)
    return decisions.peer_decides(tx, question, run.agent, yes=True, answer=text)


_CONCLUDE = {
    RunKind.TASK: _conclude_task,
    RunKind.REVIEW: _conclude_review,
    RunKind.DEBATE: _conclude_turn,
    RunKind.CHAT: _conclude_chat,
    RunKind.HINT: _conclude_hint,
    RunKind.VERDICT: _conclude_verdict,
    RunKind.ANSWER: _conclude_answer,
}
