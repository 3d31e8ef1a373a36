"""The files of a project's workspace, as the machines that sync it have handed them in."""

from dataclasses import replace

from sqlalchemy import select

from orchestrator.store import schema as db
from orchestrator.store.schema import File
from orchestrator.store.tx import Tx

GONE = ""  # the digest of a file that is not there


def digests(tx: Tx, project: str, start: int = 0) -> tuple[dict[str, str], int]:
    """The files that have been handed in from the row `start` on, and the newest row of any project."""
    c = db.files.c
    rows = tx.execute(select(c.id, c.project, c.path, c.digest).where(c.id >= start)).all()
    return {row.path: row.digest for row in rows if row.project == project}, max((row.id for row in rows), default=0)


def has_any(tx: Tx, project: str) -> bool:
    return tx.execute(select(db.files.c.id).where(db.files.c.project == project).limit(1)).first() is not None


def fetch(tx: Tx, project: str, path: str) -> File:
    (file,) = db.files.all(tx, db.files.c.project == project, db.files.c.path == path)
    return file


def offer(tx: Tx, file: File, base: str) -> bool:
    """Store a file. If another machine has changed it since `base`, keep both, or refuse a deletion with False."""
    c = db.files.c
    other = db.files.first(tx, c.project == file.project, c.path == file.path)
    if other and other.digest not in (base, file.digest, GONE):
        if file.digest == GONE:
            return False
        beside = f"{file.path}.conflict-{other.digest[:8]}"
        db.files.delete(tx, c.project == file.project, c.path == beside)
        db.files.add(tx, replace(other, path=beside))  # as a new row, which others' cursors have not passed
    db.files.delete(tx, c.project == file.project, c.path == file.path)
    db.files.add(tx, file)
    return True
