"""What a pressed button does. Its data is untrusted: it need not match any button that was ever shown."""

import re
from functools import partial

from orchestrator.chat.card import Card
from orchestrator.chat.cards import browser, reminder_card, schedule_card, spending, stuck_card, task_details
from orchestrator.chat.commands import repos
from orchestrator.chat.commands.money import send_audit
from orchestrator.chat.incoming import reply
from orchestrator.ledger.journal import outbox, stuck
from orchestrator.ledger.owner import changes, money, requests, undo, work
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.runs import approvals
from orchestrator.ledger.team import roster
from orchestrator.ledger.team.authority import Sender
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.schema import Place, Task
from orchestrator.store.states import Priority, View, Wait
from orchestrator.store.tx import Tx

UNKNOWN = "That button is not one that Crewline knows."


def press(tx: Tx, place: Place, sender: Sender, data: str) -> str:
    """Act, and return a short line for whoever pressed."""
    asker = Asker(sender, place.project, place)
    matches = partial(re.fullmatch, string=data, flags=re.ASCII)
    try:
        with tx.savepoint():
            if found := matches(r"approval:(\w+):(yes|no|\d)"):
                return _decide(tx, asker, found[1], found[2])
            if found := matches(r"by-hand:(\w+):(yes|no)"):
                mark = money.mark_paid if found[2] == "yes" else money.mark_not_paying
                return said(mark(tx, asker, found[1]))
            if data == spending.SEND_AUDIT:
                send_audit(tx, asker)
                return "Here it is."
            if found := matches(r"undo:(\w+)"):
                return changes.undo_change(tx, asker, found[1])
            if found := matches(r"task:(\d{1,18}):(\d{1,9}):(\w+)"):
                task = db.tasks.first(tx, db.tasks.c.id == int(found[1]), db.tasks.c.project == place.project)
                return _on_task(tx, asker, task, int(found[2]), found[3]) if task else UNKNOWN
            if found := matches(r"schedule:(\d+):(pause|resume|run|delete|show|replace(\d{1,18}))"):
                return schedule_card.act(tx, asker, found[1], found[2], int(found[3] or 0)) or "Here it is."
            if found := matches(r"(stuck:\d+:\d+):(\d{1,18}):(retry|cancel)"):
                return _on_all(tx, asker, found[1], int(found[2]), found[3])
            if found := matches(r"show:(\w+)"):
                return _show(tx, asker, found[1])
            if found := matches(r"reminder:(\d{1,18}):(done|snooze|tomorrow)"):
                return reminder_card.act(tx, asker, int(found[1]), found[2])
            if found := matches(repos.TAP):
                return repos.press(tx, asker, *found.groups())
            if found := matches(browser.TAP):
                return browser.act(tx, asker, int(found[1]), found[2], found[3])
            if found := matches(r"page:(\d{1,18}):(\d{1,6})"):
                outbox.turn_page(tx, place.project, int(found[1]), int(found[2]))
                return f"Page {int(found[2]) + 1}"
            return UNKNOWN
    except CrewlineError as error:
        return str(error)


def _decide(tx: Tx, asker: Asker, key: str, choice: str) -> str:
    answers = {str(at): answer for at, answer in enumerate(approvals.by_key(tx, key).choices or ())}
    if choice.isdigit() and choice not in answers:
        return UNKNOWN
    decision = money.deny(tx, asker, key) if choice == "no" else money.approve(tx, asker, key, answers.get(choice, ""))
    return said(decision)


def said(decision: money.Decision) -> str:
    return ("" if decision.decided else "Already settled. ") + decision.request.outcome


def _show(tx: Tx, asker: Asker, key: str) -> str:
    """Bring a request's card, or those of all that waits."""
    money.list_approvals.check(asker)
    here = asker.place(tx).id
    if key == "all":
        return "Here they are." if outbox.show_again(tx, asker.project, here) else "Nothing waits for you."
    if (request := approvals.by_key(tx, key)).project != asker.project:
        return UNKNOWN
    if request not in outbox.undecided(tx, asker.project):
        return f"Already settled. {requests.view(tx, request).outcome}".strip()
    outbox.add_card(tx, View.APPROVAL, request, Priority.ANSWER, place_id=here)
    return "Here it is."


def _on_all(tx: Tx, asker: Asker, card: str, last_shown: int, action: str) -> str:
    """Act on the tasks that a shared card showed, and that have been stuck ever since."""
    ours = (task for task in stuck.on_card(tx, card) if task.project == asker.project)
    if not (shown := [task for task in ours if task.stuck_event <= last_shown]):
        return "Those tasks have moved on."
    if action == "retry":
        work.retry_all(tx, asker, names=tuple(f"#{task.id}" for task in shown))
        return f"Tried again: {', '.join(task.name for task in shown)}."
    for task in shown:
        if db.tasks.get(tx, task.id).is_open:  # it may have gone with its parent
            work.cancel_task(tx, asker, f"#{task.id}")
    return f"Cancelled: {', '.join(task.name for task in shown)}."


def _on_task(tx: Tx, asker: Asker, task: Task, attempt: int, action: str) -> str:
    name, team = f"#{task.id}", {f"to{agent.id}": agent.name for agent in roster.team(tx, task.project)}
    if action == "details":
        reply(tx, asker.place(tx), task_details.card(work.show_task(tx, asker, name)), task.id)
        return "Here they are."
    if action == "undo":
        return undo.undo_task(tx, asker, name)
    if action == "release":
        return f"{work.update_task(tx, asker, name, hold=False).name} is released."
    if action != "stop" and (task.waiting_on is not Wait.OWNER or task.attempt != attempt):
        return f"{task.name} has moved on: it is {task.state}, with {task.assignee}."
    if action in ("stop", "cancel"):
        return f"{work.cancel_task(tx, asker, name).name} is cancelled."
    if action == "retry":
        return f"{work.retry_task(tx, asker, name).assignee} tries again."
    if action == "accept":
        return f"The result of {work.accept_result(tx, asker, name).name} is accepted."
    if action == "give":
        work.give_task.check(asker)
        choices = tuple((one,) for one in stuck_card.takers(tx, task))
        reply(tx, asker.place(tx), Card(text=f"Who should take {task.name}?", buttons=choices), task.id)
        return "Choose an agent."
    if action not in team:
        return "That agent is no longer on the team." if action.startswith("to") else UNKNOWN
    return f"{task.name} goes to {work.give_task(tx, asker, name, team[action]).assignee}."
