"""What a task has changed, as a diff."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from fastapi import APIRouter, Response

from orchestrator.board.visit import Shown, Visit
from orchestrator.ledger.owner import repos
from orchestrator.ledger.owner.overviews import tasks
from orchestrator.ledger.owner.table import Asker, OnDisk
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import visible
from orchestrator.settings.load import Settings
from orchestrator.store.tx import Tx

MOST_LINES = 20_000
KINDS = {"+": "added", "-": "removed", "@": "hunk"}

router = APIRouter()


@dataclass(frozen=True)
class Lines:
    summary: str
    lines: list[tuple[str, str]]  # each with its kind
    is_whole: bool = True


@router.get("/board/tasks/{name}/diff")
async def show(visit: Visit, name: str) -> Response:
    return await visit.show("diff", partial(gather, name=name))


def gather(tx: Tx, asker: Asker, name: str) -> Shown:
    return {"task": tasks.show_thread(tx, asker, name).task, "diff": first_lines(tx, asker, name, MOST_LINES)}


def first_lines(tx: Tx, asker: Asker, name: str, most: int) -> OnDisk[Lines]:
    """The start of a task's diff. If it cannot be read, the reason takes its place and the page still shows."""
    repos.show_diff.check(asker)
    try:
        on_disk = repos.show_diff(tx, asker, name)
    except CrewlineError as error:
        said = Lines(str(error), [])
        return OnDisk(asker.project, lambda _: said)

    def read(settings: Settings) -> Lines:
        try:
            found = on_disk(settings)
        except CrewlineError as error:
            return Lines(str(error), [])
        lines = list(islice(_classed(settings.redact(found.diff)), most + 1))
        return Lines(found.summary, lines[:most], len(lines) <= most)

    return OnDisk(asker.project, read)


def _classed(diff: str) -> Iterator[tuple[str, str]]:
    """Each line with its CSS class. What cannot be seen is spelt out, since the owner merges on the strength of it."""
    in_hunk = False
    for line in diff.removesuffix("\n").split("\n") if diff else ():
        if line.startswith(("diff ", "@@")):
            in_hunk = line.startswith("@@")
        kind = KINDS.get(line[:1], "same") if in_hunk else "file" if line.startswith("diff ") else "about"
        yield kind, visible(line.removesuffix("\r").expandtabs(4))
