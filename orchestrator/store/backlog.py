"""The operations that wait for the writer, and the order in which it takes them. Only `put` is for other threads."""

import asyncio
import queue
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from orchestrator.store.tx import Tx

BATCH = 64  # operations per commit, which bounds how long other processes wait for their turn


class Write(NamedTuple):
    operation: Callable[[Tx], Any]
    future: asyncio.Future[Any]
    only_looks: bool
    in_background: bool


class Backlog:
    def __init__(self) -> None:
        self._arriving: queue.SimpleQueue[Write | None] = queue.SimpleQueue()
        self._glances: list[Write] = []
        self._writes: list[Write] = []
        self._closed = False

    def put(self, write: Write | None) -> None:
        """Queue a write, from any thread. None says that no more will come."""
        self._arriving.put(write)

    @property
    def is_finished(self) -> bool:
        return self._closed and not (self._glances or self._writes)

    def collect(self, seconds: float = 0) -> None:
        """Take in what has arrived. With nothing to do, wait that long for something."""
        with suppress(queue.Empty):
            if seconds and not (self._glances or self._writes):
                self._keep(self._arriving.get(timeout=seconds))
            while True:
                self._keep(self._arriving.get_nowait())

    def _keep(self, write: Write | None) -> None:
        if write is None:
            self._closed = True
        else:
            (self._glances if write.only_looks else self._writes).append(write)

    def take_glances(self) -> list[Write]:
        glances, self._glances = self._glances, []
        return [glance for glance in glances if not glance.future.cancelled()]

    def next_batch(self) -> list[Write]:
        """The writes to do next, with the background's last. They stay here until they are removed."""
        self.collect()
        wanted = [write for write in self._writes if not write.future.cancelled()]
        first = [write for write in wanted if not write.in_background]
        rest = [write for write in wanted if write.in_background]
        self._writes = first[:BATCH] + rest + first[BATCH:]
        return first[:BATCH] + rest[:BATCH]

    def remove(self, count: int) -> None:
        """Drop the first `count` writes of the latest batch, which are dealt with."""
        del self._writes[:count]
