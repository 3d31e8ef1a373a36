"""Lets processes on one machine take turns."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def held(file: Path) -> Iterator[int]:
    """Wait for a file's lock, and give its descriptor. The system ends it when the process dies, however it does."""
    with file.open("a") as opened:
        fcntl.flock(opened, fcntl.LOCK_EX)
        yield opened.fileno()
