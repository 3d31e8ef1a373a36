"""The workspace in a chat: a folder as a page of buttons, and a file as itself.

A tap only changes an outbox row. The disk is read when that is delivered, in no transaction. A path may be longer than
a button's data, so a button holds a digest, which means something only for the message that showed it.
"""

import asyncio
import hashlib
from dataclasses import replace
from datetime import timedelta

from orchestrator.chat.card import Button, Card, File
from orchestrator.ledger.journal import outbox, receipts
from orchestrator.ledger.owner import files
from orchestrator.ledger.owner.table import Asker
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store import workspace
from orchestrator.store.schema import Outgoing
from orchestrator.store.states import Priority, View
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

PAGE = 10
BUTTONS_LAST = timedelta(days=7)
TAP = r"files:(\d{1,18}):([0-9a-f]{16}):(get|\d{1,4})"
STALE = "That list is out of date. Send /files again."


def show(tx: Tx, asker: Asker, path: str) -> None:
    files.list_files.check(asker)
    if len(path) > workspace.MAX_PATH:
        raise CrewlineError(f"A path can have up to {workspace.MAX_PATH:,} characters.")
    row = Outgoing(place_id=asker.place(tx).id, view=View.WORKSPACE, priority=Priority.ANSWER, silent=True, text=path)
    outbox.add(tx, row)


def act(tx: Tx, asker: Asker, row_id: int, digest: str, action: str) -> str:
    files.list_files.check(asker)
    row, shown = db.outbox.first(tx, db.outbox.c.id == row_id), receipts.find(tx, _source(row_id), digest)
    if row is None or shown is None or db.places.get(tx, row.place_id).project != asker.project:
        return STALE
    if action == "get":
        show(tx, asker, shown["path"])
        return "It is on its way."
    outbox.turn_to_folder(tx, row, shown["path"], int(action))
    return one_line(shown["path"], 100) or "Workspace"


async def fill(store: Store, settings: Settings, row: Outgoing, frame: Card) -> Card:
    """Complete the card of a row with what is on the disk now."""
    asker = Asker.crewline((await store.read(db.places.get, row.place_id)).project)

    async def listed(page: int) -> files.Listing:
        return await asyncio.to_thread(await store.read(files.list_files, asker, row.text, page * PAGE, PAGE), settings)

    try:
        listing = await listed(page := row.subject or 0)
        if page and not listing.entries:  # the folder has shrunk since the button was drawn
            listing = await listed(page := max(listing.total - 1, 0) // PAGE)
        if listing.is_folder:
            card, paths = _folder(row, listing, page)
        else:
            on_disk = await store.read(files.get_file, asker, row.text)
            card, paths = _file(await asyncio.to_thread(on_disk, settings)), []
    except CrewlineError as error:
        card, paths = Card(text=str(error), buttons=((_button(row, "📁 Workspace", "", 0),),)), [""]
    await store.write(_remember, row, paths)
    return replace(card, title=f"{frame.title} {card.title}".strip(), silent=True)


def _file(file: files.FileContent) -> Card:
    if not (data := file.data):
        raise CrewlineError(f'"{file.name}" is empty, so there is nothing to send.')
    return Card(f"📎 {file.name}", files=(File(file.name, data),))


def _folder(row: Outgoing, listing: files.Listing, page: int) -> tuple[Card, list[str]]:
    """The card, and the paths that its buttons stand for."""
    here, above, last = listing.path, listing.path.rpartition("/")[0], max(listing.total - 1, 0) // PAGE
    rows: list[tuple[Button, ...]] = []
    for entry in listing.entries:
        name = one_line(entry.name, 48)
        label = f"📁 {name}" if entry.is_folder else f"{name} · {size_text(entry.size)}"
        rows.append((_button(row, label, entry.path, 0 if entry.is_folder else "get"),))
    moves = [_button(row, "⬆️ Up", above, 0)] if here else []
    turns = (("‹ Back", page - 1), ("Next ›", page + 1))
    moves += [_button(row, label, here, to) for label, to in turns if 0 <= to <= last]
    title = f"📁 {one_line(here) or 'Workspace'}" + (f", page {page + 1} of {last + 1}" if last else "")
    text = "Tap a file to get it." if listing.total else "Nothing is here."
    if not listing.complete:
        text += f" Only the first {files.MAX_ENTRIES:,} names are listed. For another, send /files and its path."
    card = Card(title, text, buttons=(*rows, tuple(moves)) if moves else tuple(rows))
    return card, [here, above, *(entry.path for entry in listing.entries)]


def size_text(size: int) -> str:
    if size < 1000:
        return f"{size} B"
    return f"{size / 1000:.0f} kB" if size < 1_000_000 else f"{size / 1_000_000:,.1f} MB"


def _button(row: Outgoing, label: str, path: str, action: int | str) -> Button:
    return Button(label, f"files:{row.id}:{_digest(path)}:{action}")


def _remember(tx: Tx, row: Outgoing, paths: list[str]) -> None:
    for path in paths:
        if receipts.find(tx, _source(row.id), _digest(path)) is None:
            receipts.keep(tx, _source(row.id), _digest(path), {"path": path}, BUTTONS_LAST)


def _source(row_id: int) -> str:
    return f"files:{row_id}"


def _digest(path: str) -> str:
    return hashlib.sha256(path.encode(errors="replace")).hexdigest()[:16]
