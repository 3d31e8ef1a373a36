"""One module for each engine. Its `opened(url, in_flight)` gives an `Engine`, and is run by `benchmarks.trial`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Engine:
    run_task: Callable[[int], Awaitable[None]]  # submits the task with this number, and waits until it is finished
    stored: Callable[[], Awaitable[int]]  # how many tasks the database shows as wholly done


def sqlite_path(url: str) -> str | None:
    return url.removeprefix("sqlite:///") if url.startswith("sqlite:") else None
