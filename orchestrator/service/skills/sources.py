"""Reads skills from a folder, a zip, a single SKILL.md or a Git address. None of their code is run."""

import asyncio
import io
import re
import stat
import tempfile
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from orchestrator.agents.host.process import run_process
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.load import Settings
from orchestrator.settings.skills import library, packages
from orchestrator.settings.skills.packages import Entry, Picked
from orchestrator.store import workspace
from orchestrator.system.git import SIGN_IN, UNATTENDED

REMOTE = re.compile(r"(?:https?|ssh|git)://|\w[\w.-]*@[\w.-]+:")
# The address of a folder or a file, as a browser shows it on GitHub or GitLab.
PAGE = re.compile(r"(https?://[^/]+/[^/]+/.+?)/(?:-/)?(?:tree|blob)/([^/]+)/?(.*)")
CLONE = ("clone", "--quiet", "--bare", "--depth=1", "--template=")
GIT_SECONDS = 120
MAX_VISITED = 100_000
AS_COMMITTED = "* -export-ignore -export-subst -filter -text -ident\n"


async def from_anywhere(settings: Settings, source: str, only: Sequence[str]) -> Picked:
    """The skills at any path or Git address, for an owner at this machine."""
    if REMOTE.match(source) or source.startswith("file://"):
        return await _cloned(settings, source, only)
    if not (path := Path(source).expanduser()).exists():  # noqa: ASYNC240 - a command waits for nothing else
        raise CrewlineError(f'There is no "{one_line(source)}". Give a folder, a zip file or a whole Git address.')
    if (path / "HEAD").is_file() and (path / "objects").is_dir():  # a bare repository
        return await _cloned(settings, path.resolve().as_uri(), only)
    if library.is_main(path := path.resolve()):
        path = path.parent  # or its scripts would stay behind
    root, name = (path, "") if path.is_dir() else (path.parent, path.name)
    return await asyncio.to_thread(_local, root, name, only)


async def from_chat(settings: Settings, source: str, only: Sequence[str]) -> Picked:
    """The skills at a Git address or in the workspace, which is all of this machine that a chat can name."""
    if REMOTE.match(source):
        return await _cloned(settings, source, only)
    return await asyncio.to_thread(_local, settings.team_workspace, source, only)


def _local(root: Path, path: str, only: Sequence[str]) -> Picked:
    place, is_folder, _ = workspace.look(root, path)
    name = PurePosixPath(place or root.name)
    if is_folder:
        found = list(islice(workspace.walk(root, place, hidden=True), MAX_VISITED + 1))
        if len(found) > MAX_VISITED:
            raise CrewlineError(f"It has more than {MAX_VISITED:,} files. Name the folder that holds the skills.")
        tree = {}
        for at, one in found:
            if not stat.S_ISDIR(one.st_mode):
                read = partial(workspace.read_bytes, root, at, one.st_size)
                tree[str(PurePosixPath(at).relative_to(place))] = Entry(one.st_size, one.st_mode, read)
        return packages.pick(tree, name.name, only)
    data = workspace.read_bytes(root, place)
    if name.suffix.lower() in (".md", ".txt"):
        fallback = "" if name.stem.lower().startswith("skill") else name.stem
        return packages.pick({library.MAIN: Entry(len(data), stat.S_IFREG, lambda: data)}, fallback, only)
    return packages.from_zip(io.BytesIO(data), name.stem, only)


async def _cloned(settings: Settings, address: str, only: Sequence[str]) -> Picked:
    """The skills in a Git repository. Nothing is checked out, so no hook or filter runs, and no link is made."""
    branch, under = [], ""
    if address.startswith("http"):  # as copied from a browser
        address = re.split("[?#]", address)[0]
    if page := PAGE.fullmatch(address):
        address, branch = page[1], [f"--branch={unquote(page[2])}"]
        under = unquote(page[3]).removesuffix(library.MAIN)
    with tempfile.TemporaryDirectory(prefix="crewline-skills-") as name:
        folder = Path(name)
        await _git(settings, folder, *CLONE, *branch, "--", address, ".")
        (folder / "info").mkdir(exist_ok=True)
        (folder / "info/attributes").write_text(AS_COMMITTED)
        await _git(settings, folder, "--git-dir=.", "archive", "--output=all.zip", "HEAD")
        repository = re.split("[/:]", address.rstrip("/"))[-1].removesuffix(".git")
        return await asyncio.to_thread(packages.from_zip, folder / "all.zip", repository, only, under)


async def _git(settings: Settings, folder: Path, *arguments: str) -> None:
    env = settings.child_env(SIGN_IN) | UNATTENDED
    try:
        done = await run_process(["git", *arguments], stdin=b"", cwd=folder, env=env, timeout=GIT_SECONDS)
    except OSError as error:
        raise CrewlineError(f"Git could not be started ({error.strerror or error}). Install it.") from None
    if done.code is None:
        raise CrewlineError(f"Git took more than {GIT_SECONDS} seconds. Download the skills, and give the folder.")
    if done.code:
        said = one_line(settings.redact(done.stderr), 300)
        raise CrewlineError(f"Git could not get it. Check the address, and that this machine may read it. {said}")
