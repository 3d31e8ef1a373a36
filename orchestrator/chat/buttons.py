"""What a pressed button does. Its data is untrusted: it need not match any button that was ever shown."""

import re

from orchestrator.chat.card import Card
from orchestrator.chat.cards import approval_card, cards, pages, schedule_card, task_details
from orchestrator.chat.incoming import reply
from orchestrator.ledger.runs import approvals
from orchestrator.ledger.team import roster
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.ledger.work import blocks, decisions, tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.schema import Place, Task
from orchestrator.store.states import Wait
from orchestrator.store.tx import Tx

UNKNOWN = "That button is not one that Crewline knows."


def press(tx: Tx, place: Place, sender: Sender, data: str) -> str:
    """Act, and return a short line for whoever pressed."""
    try:
        with tx.savepoint():
            if found := re.fullmatch(r"approval:(\w+):(yes|no|\d)", data, re.ASCII):
                return _decide(tx, sender, found[1], found[2])
            if found := re.fullmatch(r"task:(\d{1,18}):(\d{1,9}):(\w+)", data, re.ASCII):
                task = db.tasks.first(tx, db.tasks.c.id == int(found[1]), db.tasks.c.project == place.project)
                return _on_task(tx, place, sender, task, int(found[2]), found[3]) if task else UNKNOWN
            if found := re.fullmatch(r"schedule:(\d+):(pause|resume|run|delete|show|replace\d{1,18})", data, re.ASCII):
                return schedule_card.act(tx, place, sender, found[1], found[2]) or "Here it is."
            if found := re.fullmatch(r"page:(\d{1,18}):(\d{1,6})", data, re.ASCII):
                pages.turn(tx, place, int(found[1]), int(found[2]))
                return f"Page {int(found[2]) + 1}"
            return UNKNOWN
    except CrewlineError as error:
        return str(error)


def _decide(tx: Tx, sender: Sender, key: str, choice: str) -> str:
    sender.require(Rank.OWNER)
    answers = {str(at): answer for at, answer in enumerate(approvals.by_key(tx, key).choices or ())}
    if choice.isdigit() and choice not in answers:
        return UNKNOWN
    approval, decided = decisions.decide(tx, key, sender.name, yes=choice != "no", answer=answers.get(choice, ""))
    return ("" if decided else "Already settled. ") + approval_card.outcome(tx, approval)


def _on_task(tx: Tx, place: Place, sender: Sender, task: Task, attempt: int, action: str) -> str:
    if action == "details":
        reply(tx, place, task_details.card(tx, task), task.id)
        return "Here they are."
    sender.require(Rank.SCRIPT)
    if action == "stop":
        return f"{tasks.cancel(tx, task, sender.name).name} is cancelled."
    return _unstick(tx, place, sender, task, attempt, action)


def _unstick(tx: Tx, place: Place, sender: Sender, task: Task, attempt: int, action: str) -> str:
    if task.waiting_on is not Wait.OWNER or task.attempt != attempt:
        return f"{task.name} has moved on: it is {task.state}, with {task.assignee}."
    team = {f"to{agent.id}": agent.name for agent in roster.team(tx, task.project)}
    if action == "retry":
        blocks.owner_retries(tx, task)
        return f"{task.assignee} tries again."
    if action == "cancel":
        tasks.cancel(tx, task, sender.name)
        return f"{task.name} is cancelled."
    if action == "give":
        choices = tuple((cards.task_button(task, name, to),) for to, name in team.items())
        reply(tx, place, Card(text=f"Who should take {task.name}?", buttons=choices), task.id)
        return "Choose an agent."
    if action not in team:
        return "That agent is no longer on the team." if action.startswith("to") else UNKNOWN
    blocks.owner_gives(tx, task, team[action])
    return f"{task.name} goes to {team[action]}."
