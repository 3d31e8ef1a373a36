"""Does what waits in the ledger for the folder of skills. Doing any of it a second time changes nothing."""

import asyncio
import hashlib
import io
import logging
from collections.abc import Iterator
from typing import assert_never

from orchestrator.ledger.owner import skills
from orchestrator.ledger.owner.skills import Fetched, SkillChange
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import MAX_ACTION, clip, decode, one_line, visible
from orchestrator.service.skills import sources
from orchestrator.settings.load import Settings
from orchestrator.settings.skills import library, packages
from orchestrator.settings.skills.packages import Package, Picked
from orchestrator.store import schema as db
from orchestrator.store.backends import is_outage
from orchestrator.store.writer import Store

MAX_CARD_BYTES = 10_000_000  # what waits for a yes is kept in the database
MOST_REMARKS = 5

log = logging.getLogger("crewline")


async def run(store: Store, settings: Settings) -> None:
    watch = store.watch(db.preferences)
    while True:
        while change := await store.read(skills.next_for):
            await make(store, settings.of(change.project), change)
        await watch.wait()


async def make(store: Store, settings: Settings, change: SkillChange) -> None:
    try:
        await _make(store, settings, change)
    except CrewlineError as error:
        await store.write(skills.finish, change, settings.redact(str(error)), made=False)
    except Exception as error:  # whatever a stranger's files do to this code must not stop the service
        if is_outage(error):
            raise
        log.exception("The skills could not be changed.")
        await store.write(skills.finish, change, f"It failed ({type(error).__name__}). The log says why.", made=False)


async def _make(store: Store, settings: Settings, change: SkillChange) -> None:
    match change.kind:
        case "fetch":
            picked = await sources.from_chat(settings, change.subject, change.names)
            return await store.write(skills.offer, change, await asyncio.to_thread(_shown, settings, picked))
        case "write":
            package = Package(change.subject, {library.MAIN: change.text.encode(errors="replace")})
            outcome = await asyncio.to_thread(_install, settings, [package], change)
        case "install":
            archive = io.BytesIO(await store.read(skills.archive_of, change.subject))
            picked = await asyncio.to_thread(packages.from_zip, archive, "")
            outcome = await asyncio.to_thread(_install, settings, picked.packages, change)
        case "remove":
            outcome = await asyncio.to_thread(packages.remove, settings, change.subject)
        case _:
            assert_never(change.kind)
    return await store.write(skills.finish, change, outcome, made=True)


def _install(settings: Settings, wanted: list[Package], change: SkillChange) -> str:
    packages.install(settings, wanted, change.names, merge=change.kind == "write")
    names = {one.name for one in wanted}
    remarks = [f"{one.name}: {one.remark}" for one in skills.views(settings) if one.name in names and one.remark]
    return clip(" ".join([f"Agents can use {'it' if len(names) == 1 else 'them'} now.", *remarks]), 600)


def _shown(settings: Settings, picked: Picked) -> Fetched:
    """What the owner is to see: every file's text on the card if it fits, and else in a file beside it."""
    if sum(len(data) for one in picked.packages for data in one.files.values()) > MAX_CARD_BYTES:
        raise CrewlineError(
            f"A card adds up to {MAX_CARD_BYTES // 10**6} MB. Name fewer skills after the source, "
            "or run `crewline skill add` on the machine."
        )
    text, whole, names = "\n\n".join(_texts(picked)), "", [one.name for one in picked.packages]
    if settings.redact(text) != text:
        raise CrewlineError("It holds one of your keys or passwords. Take that out, and name only its variable.")
    replaces = [name for name in names if packages.folder_of(settings, name)]
    remarks = [f"Left out: {one}" for one in picked.left_out[:MOST_REMARKS]]
    every_file = ((f"{one.name}/{path}", data) for one in picked.packages for path, data in one.files.items())
    if unseen := [path for path, data in every_file if decode(data) is None]:
        remarks.append(f"Not text, so added unseen: {one_line(', '.join(unseen), 300)} ({len(unseen):,} in all).")
    if replaces:
        remarks.append(f"It replaces: {one_line(', '.join(replaces), 500)}.")
    if len(text) > MAX_ACTION:
        remarks.append("The whole text is too long for a card. Read it in the file skills.txt, which comes with this.")
        text, whole = _summary(picked), "\t".join(map(visible, text.split("\t")))
    return Fetched(packages.to_zip(picked.packages), names, replaces, remarks, text, whole)


def _texts(picked: Picked) -> Iterator[str]:
    for package in picked.packages:
        for path, data in sorted(package.files.items(), key=lambda one: one[0] != library.MAIN):
            if (text := decode(data)) is None:
                text = f"Not text: {len(data):,} bytes, with the SHA-256 {hashlib.sha256(data).hexdigest()}"
            yield f"=== {package.name}/{path} ===\n{text.strip()}"


def _summary(picked: Picked) -> str:
    room = MAX_ACTION // len(picked.packages) - 1
    lines = (
        f"{one.name} (files: {len(one.files)}): {packages.parsed(one.files[library.MAIN]).description}"
        for one in picked.packages
    )
    return "\n".join(clip(line, room) for line in lines)
