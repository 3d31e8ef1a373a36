"""The unmerged branches in a backup: a Git bundle for each repository, which needs nothing else to be read.

The daily backup's is thin: it leaves out the history that the owner's repository has, and a restore fetches that.
"""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from orchestrator.agents.checkouts import require_out_of_reach
from orchestrator.ledger.work import branches
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.database import Database
from orchestrator.store.repos import copies
from orchestrator.store.repos.checkouts import Checkout
from orchestrator.store.repos.copies import HEADS, Copy
from orchestrator.store.schema import Branch
from orchestrator.store.tx import Tx

SAVED = "refs/crewline/backup/"
BUNDLE = re.compile(rf"{copies.FOLDER}/(\w[\w.-]*)\.bundle")


def add(archive: zipfile.ZipFile, settings: Settings, database: Database, *, thin: bool = False) -> Iterator[str]:
    """Add the branches, and yield what had to be left out."""
    for repo, found in database.read(_unsettled).items():
        try:
            with copies.opened(settings, repo) as copy:
                yield from _add_repo(archive, copy, found, thin=thin)
        except CrewlineError as error:
            yield f"The unmerged branches of {repo}. {error}"


def restore(archive: zipfile.ZipFile, settings: Settings) -> list[str]:
    """Bring back the missing branches; any other may be newer. Returns what had to be left out."""
    left_out = []
    for found in filter(None, map(BUNDLE.fullmatch, archive.namelist())):
        try:
            with copies.opened(settings.read_again(), found[1]) as copy:  # crewline.toml may have just come back
                _restore_repo(archive, copy)
        except CrewlineError as error:
            left_out.append(f"The unmerged branches of {found[1]}. {error}")
    return left_out


def _unsettled(tx: Tx) -> dict[str, list[tuple[Branch, str]]]:
    found: dict[str, list[tuple[Branch, str]]] = {}
    for branch in db.branches.all(tx, db.branches.c.state.in_(branches.UNSETTLED), db.branches.c.commit != ""):
        found.setdefault(branch.repo, []).append((branch, branches.folder(db.tasks.get(tx, branch.task_id))))
    return found


def _add_repo(archive: zipfile.ZipFile, copy: Copy, found: list[tuple[Branch, str]], *, thin: bool) -> Iterator[str]:
    refs, bases = [], {branch.base for branch, _ in found if thin and copy.find(branch.base)}
    for branch, folder in found:
        if not (tip := copy.find(branch.commit)):
            yield f"The branch {branch.name} is not on this machine. Make a backup on the one that has it too."
            continue
        if branch.state in branches.IN_USE and (checkout := Checkout(copy, folder)).path.exists():
            try:
                tip = copy.commit(checkout.read(tip)[0], [tip], "Unfinished work")
            except CrewlineError as error:
                yield f"The uncommitted files of {branch.name}. {error}"
        elif branch.state in branches.IN_USE:  # a restore may have brought unfinished work, which no run has taken up
            tip = copy.find(HEADS + branch.name) or tip
        if not any(copy.contains(base, tip) for base in bases):
            copy.git("update-ref", ref := SAVED + branch.name, tip)
            refs.append(ref)
    if refs:
        name, bundle = f"{copies.FOLDER}/{copy.source.name}", copy.git.folder / "backup.bundle"
        try:
            copy.git("bundle", "create", "--quiet", str(bundle), *refs, *(f"^{base}" for base in bases))
            archive.write(bundle, f"{name}.bundle", zipfile.ZIP_STORED)
        finally:
            bundle.unlink(missing_ok=True)
            copy.git("update-ref", "--stdin", given="".join(f"delete {ref}\n" for ref in refs).encode())
        if not thin and (shallow := copy.git.folder / "shallow").exists():  # where the history of a shallow clone ends
            archive.write(shallow, f"{name}.shallow")


def _restore_repo(archive: zipfile.ZipFile, copy: Copy) -> None:
    name = f"{copies.FOLDER}/{copy.source.name}"
    with tempfile.TemporaryDirectory(dir=copy.git.folder) as scratch:
        with archive.open(f"{name}.bundle") as packed, (bundle := Path(scratch, "bundle")).open("wb") as file:
            shutil.copyfileobj(packed, file)
        if not copy.git.succeeds("bundle", "verify", "--quiet", str(bundle)):  # it is thin
            require_out_of_reach(copy.source)
            copy.fetch_all()
        heads = copy.git("bundle", "unbundle", str(bundle))
    if f"{name}.shallow" in archive.namelist() and not (shallow := copy.git.folder / "shallow").exists():
        shallow.write_bytes(archive.read(f"{name}.shallow"))
    for commit, _, ref in (line.partition(" ") for line in heads.split("\n")):
        if not copy.find(HEADS + (branch := ref.removeprefix(SAVED))):
            copy.point(branch, commit)
