"""Changing the settings files. They are outside the database, so a change waits here until a service has written it."""

import json
import secrets
from dataclasses import asdict, dataclass, replace
from typing import Any

from orchestrator.ledger.journal import events
from orchestrator.ledger.owner import changes
from orchestrator.ledger.owner.changes import Arguments, Change, Do, Wording, tells
from orchestrator.ledger.owner.table import Asker, Effect, operation
from orchestrator.ledger.runs import approvals
from orchestrator.ledger.team import state
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import CONSTITUTION
from orchestrator.protocol.text import one_line
from orchestrator.settings.edits import Edit, Files
from orchestrator.store.schema import Approval
from orchestrator.store.states import EventKind
from orchestrator.store.tx import Tx

MAX_WAITING = 50
ELSEWHERE_AFTER_SECONDS = 30  # then any service writes it, to its own files
OUTCOMES_KEPT = 20


@dataclass(frozen=True)
class SettingsChange:
    id: str
    project: str
    keys: dict[str, Any]
    file: str
    text: str
    base: str  # stands for what it replaces
    shown: str = ""
    allows: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def edit(self) -> Edit:
        return Edit(self.keys, self.file, self.text)


@dataclass(frozen=True)
class Waiting:
    change: SettingsChange
    since: float
    where: str  # the home that took the owner's yes
    card: str = ""


@dataclass(frozen=True)
class SettingsView:
    rules: list[str]  # the lines of the team's rules
    waiting: list[str]  # the ids of the changes that are still to be written
    outcomes: dict[str, str]  # of the latest changes, by id


WAITING = state.Key[list[Waiting]](
    "settings:waiting",
    [],
    lambda text: [Waiting(**one | {"change": SettingsChange(**one["change"])}) for one in json.loads(text)],
    lambda waiting: json.dumps(waiting, default=asdict),
)
OUTCOMES = state.Key[dict[str, str]]("settings:outcomes", {})


def files(tx: Tx) -> Files:
    if tx.files is None:
        raise CrewlineError("Only a running Crewline reads and changes its settings. Edit the file instead.")
    return tx.files


@operation(Effect.LOOK, "/settings")
def show_settings(tx: Tx, asker: Asker) -> SettingsView:
    """The team's rules, and what became of the latest changes to the settings."""
    rules = [line for line in files(tx).read(CONSTITUTION).split("\n") if line.strip()]
    return SettingsView(rules, [one.change.id for one in WAITING.get(tx)], OUTCOMES.get(tx))


@operation(Effect.WIDEN, "/settings/change")
def change_settings(
    tx: Tx, asker: Asker, keys: dict[str, Any] | None = None, file: str = "", text: str = "", base: str = ""
) -> SettingsChange:
    """Change `keys` of crewline.toml, or the `text` of another `file`. A key is such as "tasks.timeout", and null
    removes one. With the `base` of an earlier answer, it is refused if that part of the file has changed since."""
    change = SettingsChange(secrets.token_hex(4), asker.project, keys or {}, file, text, base)
    if not base:
        if not (plan := files(tx).plan(change.edit)).shown:
            raise CrewlineError("The settings are like that already.")
        change = replace(change, base=plan.base, shown=plan.shown, allows=plan.allows, notes=plan.notes)
    elif tx.files:
        tx.files.refuse_secrets(change.edit)
    if len(waiting := WAITING.get(tx)) >= MAX_WAITING:
        raise CrewlineError(f"{MAX_WAITING} changes are still to be written. Check that `crewline run` is up.")
    WAITING.put(tx, [*waiting, Waiting(change, tx.now.timestamp(), tx.files.where if tx.files else "")])
    return change


def worded(change: SettingsChange, asks: str, *facts: str) -> Wording:
    """The card of any change to the settings. A yes makes exactly the edit that it shows."""

    def link(tx: Tx, card: Approval) -> None:
        WAITING.put(tx, [replace(one, card=card.key) if one.change.id == change.id else one for one in WAITING.get(tx)])

    said = "\n".join([*facts, *(f"⚠️ {one}" for one in change.allows), *change.notes])
    exactly = Change(change_settings.name, asdict(change.edit) | {"base": change.base})
    return Wording(asks, asks, said, change.shown, instead=exactly, reaches_out=bool(change.allows), later=link)


@tells(change_settings)
def _change(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    change: SettingsChange = do()
    return worded(change, f"Change {change.file or 'crewline.toml'}")


def next_for(tx: Tx, where: str) -> SettingsChange | None:
    """The change that this home is to write now."""
    overdue = tx.now.timestamp() - ELSEWHERE_AFTER_SECONDS
    return next((one.change for one in WAITING.get(tx) if one.where in ("", where) or one.since < overdue), None)


def finish(tx: Tx, change: SettingsChange, outcome: str, *, made: bool) -> None:
    """Say what became of a change, once."""
    waiting = WAITING.get(tx)
    if (ours := next((one for one in waiting if one.change.id == change.id), None)) is None:
        return
    WAITING.put(tx, [one for one in waiting if one is not ours] or None)
    said = outcome if made else f"Nothing changed. {outcome}"
    OUTCOMES.put(tx, dict([*OUTCOMES.get(tx).items(), (change.id, said)][-OUTCOMES_KEPT:]))
    if ours.card:
        changes.finish(tx, approvals.by_key(tx, ours.card), said, made=made)
    else:
        what = one_line(change.file or ", ".join(change.keys), 200)
        events.announce(tx, change.project, EventKind.CHANGED, f"🔧 The owner's API asked to change {what}", said)
