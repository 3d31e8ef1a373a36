"""What the pages' buttons and forms do. A button is the chat's, and a form is the arguments of an owner operation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import RedirectResponse

from orchestrator.board.drawing import address
from orchestrator.board.visit import Visit
from orchestrator.chat import buttons
from orchestrator.chat.cards import schedule_card
from orchestrator.gateways.http.guard import json_response
from orchestrator.ledger.owner import control, money, scheduling, team, work
from orchestrator.ledger.owner.credentials import model_keys
from orchestrator.ledger.owner.table import Asker, Operation
from orchestrator.ledger.team import projects
from orchestrator.protocol import keys
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.signatures import Arguments, describe
from orchestrator.protocol.text import plain
from orchestrator.store import migrate
from orchestrator.store.tx import Tx

SHOWN = "shown."  # before the name of a field, the value that the form came with
NEW_TASK = (work.add_task, work.follow_up, work.restart_task)


def _scheduled(one: scheduling.ScheduleView) -> str:
    return f"{schedule_card.name(one)} is saved: {one.in_words}." + (f" {one.on_payments}" if one.watch else "")


# The operations that a form may call, and what is said of each one's result.
FORMS: dict[Operation[..., Any], Callable[[Any], str]] = {
    **dict.fromkeys(NEW_TASK, lambda task: f"{task.assignee} has {task.name}."),
    work.message_task: lambda task: f"Passed on to {task.assignee}.",
    work.retry_task: lambda task: f"{task.assignee} tries again.",
    work.update_task: lambda task: f"{task.name} is changed.",
    work.give_task: lambda task: f"{task.name} goes to {task.assignee}.",
    money.answer_question: buttons.said,
    scheduling.add_schedule: _scheduled,
    scheduling.remind: _scheduled,
    scheduling.change_schedule: _scheduled,
    control.pause: lambda _: "Paused. No model call, tool or payment starts.",
    team.set_model: lambda agent: f"{agent.name} uses {agent.model} from its next step.",
    team.take_offline: lambda _: "It is offline, and its tasks have moved on.",
    team.bring_online: lambda _: "It is back.",
    team.delete_note: lambda _: "The note is deleted.",
    model_keys.replace_key: str,
}

router = APIRouter(prefix="/board")


@dataclass(frozen=True)
class Outcome:
    said: str
    ok: bool = True
    go: str = ""  # the page to go on to


@router.post("/press")
async def press(visit: Visit) -> Response:
    data = (await _fields(visit)).get("data", "")
    return await _answer(visit, lambda tx, asker: Outcome(buttons.press(tx, asker.place(tx), asker.sender, data)))


@router.post("/resume")
async def resume(visit: Visit) -> Response:
    def both_switches(tx: Tx, asker: Asker) -> Outcome:
        control.resume(tx, asker)
        if not projects.is_normal(tx, asker.project):
            control.resume(tx, asker, asker.project)
        return Outcome("Work goes on.")

    return await _answer(visit, both_switches)


@router.post("/do/{name}")
async def submit(visit: Visit, name: str) -> Response:
    if not (operation := next((one for one in FORMS if one.name == name), None)):
        raise HTTPException(404, "The board has no such form.")
    fields = await _fields(visit)
    typed = {name: text for name, text in fields.items() if text.strip() and text != fields.get(SHOWN + name)}
    typed = {name: text for name, text in typed.items() if not name.startswith(SHOWN)}
    redact = visit.gate.settings.redact
    given = typed if operation.secret else {name: keys.hide(text, redact) for name, text in typed.items()}

    def call(tx: Tx, asker: Asker) -> Outcome:
        operation.check(asker)
        result = operation(tx, asker, **_checker(operation)(given))
        said = FORMS[operation](result) + ("" if given == typed else f" {keys.WARNING}. {keys.ADVICE}")
        return Outcome(said, go=address(f"tasks/{quote(result.name)}", asker.project) if operation in NEW_TASK else "")

    return await _answer(visit, call)


@cache
def _checker(operation: Operation[..., Any]) -> Callable[[Arguments], Arguments]:
    return describe(operation.function, skip=2)[1]


async def _fields(visit: Visit) -> dict[str, str]:
    """A form's fields. Of two with one name the last counts, so a hidden one can stand for an unticked box."""
    form = await visit.request.form()
    return {name: plain(value) for name, value in form.multi_items() if isinstance(value, str) and name != "csrf"}


async def _answer(visit: Visit, act: Callable[[Tx, Asker], Outcome]) -> Response:
    """Act and answer. A plain form gets a page; the script gets JSON, so a refusal leaves the form as it was typed."""

    def write(tx: Tx) -> Outcome:
        migrate.refuse_if_retired(tx)
        return act(tx, visit.asker(tx))

    is_script = visit.request.headers.get("accept") == "application/json"
    try:
        outcome = await visit.gate.store.write(write)
    except CrewlineError as error:
        if not is_script:
            raise
        outcome = Outcome(str(error), ok=False)
    if is_script:
        return json_response(vars(replace(outcome, said=visit.gate.settings.redact(outcome.said))))
    if outcome.go:
        return RedirectResponse(outcome.go, 303)
    return await visit.show("notice", lambda *_: {"title": outcome.said, "text": ""})
