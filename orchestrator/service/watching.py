"""Looks at the pages that schedules watch, as the fetch tool would. No model is called."""

import asyncio
import logging
import re
from collections import Counter
from difflib import unified_diff

from orchestrator.agents.tools.web.fetch import page_text
from orchestrator.ledger.journal import faults
from orchestrator.ledger.schedules import watches
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.schema import Schedule
from orchestrator.store.sql.columns import AnyText
from orchestrator.store.writer import Store

AT_ONCE = 4
LONG_LINE = 500
MAX_ALIGNED = 3000  # lines; lining up more can take minutes
LINK_QUERY = re.compile(r"(\(https?://[^\s?()]++)\?[^\s()]*+\)")  # shops put a new token there for each visit

log = logging.getLogger("crewline")


async def run(store: Store, settings: Settings) -> None:
    """Look at each page that is due, several at once, so that a slow one holds up no other."""
    changes, looking = store.watch(db.schedules, db.projects), set[int]()

    async def look_once(schedule: Schedule) -> None:
        await look(store, settings.under(store.database.config).of(schedule.project), schedule)
        looking.remove(schedule.id)
        changes.ring()

    async with asyncio.TaskGroup() as looks:
        while True:
            busy = set(looking)  # as of before the read, which may not show that one has just been answered
            for schedule in sorted(await store.read(watches.due), key=lambda one: one.look_at or one.created_at):
                if schedule.id not in busy and len(looking) < AT_ONCE:
                    looking.add(schedule.id)
                    looks.create_task(look_once(schedule))
            await changes.wait()


async def look(store: Store, settings: Settings, schedule: Schedule) -> None:
    before = await store.read(watches.last_seen, schedule)
    try:
        if not (text := (await page_text(settings, schedule.watch)).strip()):
            raise CrewlineError("The page has no text. It may need JavaScript, which a watch does not run.")
        text = AnyText.settled(text)  # or it would differ from its stored self
        sight = watches.Sight(text, await asyncio.to_thread(difference, before.text, text) if before else "")
    except CrewlineError as error:
        why = settings.redact(str(error))
    except Exception as error:  # no page may stop the service
        log.exception("Looking at the page of schedule %d failed.", schedule.id)
        why = f"{type(error).__name__}. The log has the details."
    else:
        what = f"Acting on the page of schedule {schedule.id}"
        done = await store.write(
            lambda tx: faults.contained(tx, what, lambda: watches.saw(tx, schedule, before, sight))
        )
        if done is not False:
            return
        why = f"{what} failed."
    await store.write(watches.failed, schedule, before, why)


def difference(old: str, new: str) -> str:
    """The lines that differ, with those around them. Empty if only the spacing does, or the queries of links."""
    old, new = (LINK_QUERY.sub(r"\1?…)", text) for text in (old, new))
    if old.split() == new.split():
        return ""
    before, after = _lines(old), _lines(new)
    if max(len(before), len(after)) > MAX_ALIGNED:
        gone, added = Counter(before) - Counter(after), Counter(after) - Counter(before)
        lines = [*(f"- {line}" for line in gone), *(f"+ {line}" for line in added)]
        return "\n".join(lines) or "(Its lines are in another order.)"
    lines = list(unified_diff(before, after, n=2))[3:]
    return "\n".join("…" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in lines)


def _lines(text: str) -> list[str]:
    """The lines to compare. A long one is cut after its stops and commas, or a change at its end would not show."""
    lines = (" ".join(line.split()) for line in text.splitlines())
    parts = (
        re.split(r"(?<=[.!?;]) |(?<=[,。])(?!\d{3}\b)", line) if len(line) > LONG_LINE else [line] for line in lines
    )
    return [part.strip() for line in parts for part in line if part.strip()]
