"""What is wrong in a project of the shared folder. It changes nothing."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo

from orchestrator.gateways import dropped_files
from orchestrator.gateways.folder import letters, people, switch_files
from orchestrator.gateways.folder.layout import ALIVE, CONTROLLER, EXITED, FILES, INSTRUCTIONS, SWITCH, Layout
from orchestrator.ledger.outside import presence
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import lower
from orchestrator.protocol.times import duration_text

REQUESTS = ("task", "query", "notice", "broadcast")  # any other type may reuse the id that it answers


def problems(layout: Layout, now: datetime, zone: tzinfo) -> Iterator[str]:
    path = layout.path
    if not path.is_dir():
        yield f"missing: {path}. Run: crewline folder init {layout.project}"
        return
    own = [path / name for name in (SWITCH, "archive", *FILES) if name != INSTRUCTIONS]
    for file in (layout.root / SWITCH, layout.root / CONTROLLER, *own):
        if not file.exists():
            yield f"missing: {file.relative_to(layout.root)}"
        elif file.name == SWITCH and (switch := switch_files.read(file)).by == switch_files.UNREADABLE:
            yield f"unreadable switch: {file.relative_to(layout.root)}. {switch.reason}"
    yield from _heartbeats(layout, now)
    yield from _letters(layout)
    try:
        for lease in layout.leases() if (path / "LEASES.md").exists() else ():
            if lease.has_expired(now, zone):
                yield f"expired lease: {lease.task}, held by {lease.holder} until {lease.expiry}"
    except CrewlineError as error:
        yield f"unreadable: LEASES.md. {error}"


def _heartbeats(layout: Layout, now: datetime) -> Iterator[str]:
    for inbox in layout.inboxes().values():
        if (inbox / EXITED).exists():
            continue
        if (alive := people.modified(inbox / ALIVE)) is None:
            yield f"missing: {inbox.name}/{ALIVE}"
        elif now - alive > presence.SILENCE:
            age = timedelta(minutes=(now - alive) // timedelta(minutes=1))
            yield f"stale heartbeat: {inbox.name}, {duration_text(age)} old"


def _letters(layout: Layout) -> Iterator[str]:
    uses: dict[int, dict[str, str]] = defaultdict(dict)
    for file in layout.letters():
        named = letters.FILE_NAME.match(file.name)
        if named is None or (kind := named[3].lower()) == "sent" or file.suffix != ".md":
            continue
        try:
            text = letters.read(dropped_files.read(file)).text
        except (CrewlineError, FileNotFoundError) as error:
            text = ""
            if file.parent.parent == layout.path:
                yield f"malformed: {file.relative_to(layout.path)}. {error}"
        if kind in REQUESTS:
            uses[int(named[1])][dropped_files.digest(lower(named[2]), kind, text)] = str(file.relative_to(layout.path))
    for number, files in uses.items():
        if len(files) > 1:
            yield f"duplicate id: {number:04}, in {' and '.join(files.values())}"
