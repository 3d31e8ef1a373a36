"""The service's log: one line per event, with no secrets and no way for text to forge a line."""

import asyncio
import json
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from pathlib import Path

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line, visible
from orchestrator.settings.load import Settings
from orchestrator.settings.sources import make_home
from orchestrator.store import schema as db
from orchestrator.store.writer import Store

FIELDS = ("task", "project", "event")
SETTLE_SECONDS = 0.2
CHATTY = (
    *("httpx", "httpx2", "httpcore", "httpcore2", "telegram", "apscheduler", "alembic", "anthropic", "openai"),
    *("uvicorn", "mcp", "discord"),
)

log = logging.getLogger("crewline")


class Redacting(logging.Formatter):
    """Removes secrets from the finished text, since one can also sit in a traceback or another library's message."""

    def __init__(self, redact: Callable[[str], str], *, as_json: bool = False) -> None:
        super().__init__()
        self._redact, self._as_json = redact, as_json

    def format(self, record: logging.LogRecord) -> str:
        text, about = self._redact(super().format(record)), {key: getattr(record, key, None) for key in FIELDS}
        if self._as_json:
            time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
            return json.dumps({"time": time, "level": record.levelname, **about, "message": text})
        task = f"task={about['task']} " if about["task"] else ""
        return f"{self.formatTime(record)} {record.levelname} {task}" + visible(text).replace("\n", "\n    ")


def set_up(settings: Settings, level: int, *, as_service: bool = False) -> None:
    config = settings.config.log
    handler: logging.Handler = logging.StreamHandler()
    if config.file and as_service:
        path = make_home(settings.home) / Path(config.file).expanduser()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            handler = RotatingFileHandler(path, "a", config.megabytes * 10**6, config.keep, "utf-8", errors="replace")
        except OSError as error:
            raise CrewlineError(f"{path} cannot be written ({error.strerror}). Check log.file.") from None
    handler.setFormatter(Redacting(settings.redact, as_json=config.format == "json"))
    logging.raiseExceptions = False  # a full disk would otherwise print each message again, with no redaction
    logging.basicConfig(level=level, handlers=[handler], force=True)
    for name in CHATTY:
        logging.getLogger(name).setLevel(logging.DEBUG if level <= logging.DEBUG else logging.WARNING)


async def follow_events(store: Store, after: int, redact: Callable[[str], str]) -> None:
    watch = store.watch(db.events)
    while True:
        events = await store.glance(db.events.all, db.events.c.id > after, limit=500)
        for event in events:
            after, detail = event.id, one_line(redact(event.detail)[:1000])
            about = {"task": event.task_id, "project": event.project, "event": event.kind}
            log.info("%s", f"{event.headline}: {detail}" if detail else event.headline, extra=about)
        if not events:
            await watch.wait()
            await asyncio.sleep(SETTLE_SECONDS)
