"""Run a program with no shell, a deadline and bounded output."""

import asyncio
import os
import signal
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

# Seconds to go on reading after the program has ended. A background child can hold the pipes open for ever.
LINGER = 0.5
# Agent programs start their commands in groups of their own, and end those only when they are asked to stop.
GRACE_SECONDS = 3.0


@dataclass(frozen=True)
class Finished:
    code: int | None  # None when it timed out, negative for a signal
    stdout: str
    stderr: str
    clipped: bool


class _Output(asyncio.SubprocessProtocol):
    """Keeps the head of stdout, where an answer starts, and the tail of stderr, where an error ends."""

    def __init__(self, limit: int) -> None:
        self.limit, self.clipped = limit, False
        self.stdout, self.stderr = bytearray(), bytearray()
        self.exited, self.drained = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        kept = self.stdout if fd == 1 else self.stderr
        kept += data
        if (excess := len(kept) - self.limit) > 0:
            self.clipped = True
            del kept[slice(self.limit, None) if fd == 1 else slice(excess)]

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def run_process(
    argv: Sequence[str],
    *,
    stdin: bytes,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    limit: int = 1_000_000,
    tidy: bool = False,
) -> Finished:
    """Run `argv` in `cwd` to its end. A timeout or a cancellation ends its whole process group, and with `tidy`
    so does a normal exit.

    OSError means that the program never started.
    """
    output, in_time = _Output(limit), False
    # Unlike a pipe, a file cannot fill up, and the program finds all of its input even if this process dies.
    with tempfile.TemporaryFile() as source:
        source.write(stdin)
        source.seek(0)
        starting = asyncio.ensure_future(start(argv, output, stdin=source, cwd=cwd, env=env))
        try:
            await asyncio.shield(starting)  # cancelled halfway, asyncio would kill the program but not its children
            in_time = await within(timeout, output.exited)
        finally:
            process = await starting
            try:
                if tidy or not in_time:
                    await end_group(process, output.drained)
                await within(LINGER, output.drained)
            finally:
                process.close()
    stdout, stderr = output.stdout.decode(errors="replace"), output.stderr.decode(errors="replace")
    return Finished(process.get_returncode() if in_time else None, stdout, stderr, output.clipped)


async def start(
    argv: Sequence[str],
    reader: asyncio.SubprocessProtocol,
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: IO[bytes] | int = asyncio.subprocess.PIPE,
) -> asyncio.SubprocessTransport:
    """Start a program in a process group of its own. OSError means that it never started."""
    loop = asyncio.get_running_loop()
    try:
        process, _ = await loop.subprocess_exec(
            lambda: reader, *argv, stdin=stdin, cwd=cwd, env=env, start_new_session=True
        )
    except ValueError as error:  # a NUL in an argument or a variable
        raise OSError(str(error)) from error
    return process


async def end_group(process: asyncio.SubprocessTransport, drained: asyncio.Event) -> None:
    """Ask a program and its children to stop, and then kill what is left. `drained` says that their output is closed.

    The program's own exit would come too early where it is a script around the one that has to tidy up.
    """
    leader = process.get_pid()
    groups = {leader, *(_groups_under(leader) if process.get_returncode() is None else ())}
    try:
        _signal_group(leader, signal.SIGTERM)
        await within(GRACE_SECONDS, drained)
    finally:
        for group in groups:
            _signal_group(group, signal.SIGKILL)


def _groups_under(leader: int) -> set[int]:
    """The process groups of a program's descendants, which not every program ends. Only Linux tells of them."""
    children = defaultdict(list)
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):  # it has ended meanwhile
            _, parent, group, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            children[int(parent)].append((int(folder.name), int(group)))
    found = children.pop(leader, [])
    for child, _ in found:
        found += children.pop(child, [])
    return {group for _, group in found if group}


def _signal_group(group: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


async def within(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
