"""Keeps each SWITCH.md and its switch in the ledger alike. Whichever changed wins, and if both did, the stricter."""

import asyncio
from pathlib import Path

from orchestrator.gateways import dropped_files
from orchestrator.gateways.folder import state_files
from orchestrator.ledger.team import state
from orchestrator.ledger.upkeep import switches
from orchestrator.ledger.upkeep.switches import STRICTNESS, Switch
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings
from orchestrator.store.states import Mode
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

UNREADABLE = "an unreadable SWITCH.md"
SECOND_LOOK_SECONDS = 0.5  # an editor or a sync program may be in the middle of saving it
SYNCED = state.Key[list[list[str]]]("folder:switch", [[], []])  # by project: the file and the ledger, when last alike


def read(path: Path) -> Switch:
    try:
        return state_files.read_switch(dropped_files.read(path))
    except FileNotFoundError:
        return Switch(Mode.PAUSED, UNREADABLE, reason="The file is missing.")
    except CrewlineError as error:
        return Switch(Mode.PAUSED, UNREADABLE, reason=str(error))


async def sync(settings: Settings, store: Store, path: Path, project: str | None) -> None:
    if (found := await asyncio.to_thread(read, path)).by == UNREADABLE:
        await asyncio.sleep(SECOND_LOOK_SECONDS)
        found = await asyncio.to_thread(read, path)
    if await store.read(_is_synced, project, found):
        return
    if wanted := await store.write(_reconcile, project, found, settings):
        await asyncio.to_thread(_write, path, wanted)
        if (found := await asyncio.to_thread(read, path)).mode == wanted.mode:
            await store.write(_note, project, found, wanted)


def _write(path: Path, wanted: Switch) -> None:
    try:
        dropped_files.rewrite(path, lambda text: state_files.with_switch(text, wanted))
    except CrewlineError as error:
        dropped_files.set_aside(path, path.parent / dropped_files.SET_ASIDE, str(error))
        dropped_files.write(path, state_files.with_switch("", wanted))


def _fields(switch: Switch) -> list[str]:
    """A switch as SYNCED holds it, with the file's word for its mode."""
    return [state_files.WRITTEN[switch.mode], switch.by, switch.at, switch.reason]


def _is_synced(tx: Tx, project: str | None, found: Switch) -> bool:
    return SYNCED.of(project or "").get(tx) == [_fields(found), _fields(switches.current(tx, project))]


def _note(tx: Tx, project: str | None, found: Switch, ours: Switch) -> None:
    SYNCED.of(project or "").put(tx, [_fields(found), _fields(ours)])


def _reconcile(tx: Tx, project: str | None, found: Switch, settings: Settings) -> Switch | None:
    """Turn the ledger's switch if the file wins. If the ledger wins, return what is to be written to the file."""
    ours, (was_found, was_ours) = switches.current(tx, project), SYNCED.of(project or "").get(tx)
    file_changed, ledger_changed = was_found != _fields(found), was_ours != _fields(ours)
    stricter = STRICTNESS.index(found.mode) > STRICTNESS.index(ours.mode)
    unreadable = found.by == UNREADABLE
    if unreadable and ours.mode == found.mode and ours.by != UNREADABLE:
        return ours  # or mending the file would end a pause that an owner ordered
    if file_changed and (stricter or not ledger_changed) and (found.mode != ours.mode or ours.by == UNREADABLE):
        by = UNREADABLE if unreadable else f"SWITCH.md ({found.by[:40] or 'unsigned'})"
        switches.turn(tx, project, found.mode, settings.redact(by), settings.redact(found.reason))
    elif found.mode != ours.mode:
        return ours
    _note(tx, project, found, switches.current(tx, project))
    return None
