"""The service's log: one line per event, with no secrets and no way for text to forge a line."""

import logging
from collections.abc import Callable

from orchestrator.protocol.text import one_line, visible
from orchestrator.store import schema as db
from orchestrator.store.store import Store

CHATTY = (
    *("httpx", "httpx2", "httpcore", "httpcore2", "telegram", "apscheduler", "alembic", "anthropic", "openai"),
    *("uvicorn", "mcp", "discord"),
)

log = logging.getLogger("crewline")


class Redacting(logging.Formatter):
    """Works on the finished text, since a secret can also sit in a traceback or in another library's message."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._redact = redact

    def format(self, record: logging.LogRecord) -> str:
        return visible(self._redact(super().format(record))).replace("\n", "\n    ")


def set_up(redact: Callable[[str], str], level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Redacting(redact))
    logging.basicConfig(level=level, handlers=[handler], force=True)
    for name in CHATTY:
        logging.getLogger(name).setLevel(logging.DEBUG if level <= logging.DEBUG else logging.WARNING)


async def follow_events(store: Store, after: int, redact: Callable[[str], str]) -> None:
    watch = store.watch(db.events)
    while True:
        events = await store.read(db.events.all, db.events.c.id > after, limit=500)
        for event in events:
            after, detail = event.id, one_line(redact(event.detail)[:1000])
            log.info(
                "%s%s%s", f"task={event.task_id} " if event.task_id else "", event.headline, detail and f": {detail}"
            )
        if not events:
            await watch.wait()
