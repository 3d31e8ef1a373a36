"""Crewline beside the other engines, taking turns, each in a new process on an empty database."""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.databases import DISTANCE, Databases
from benchmarks.report import Row
from tests.servers.relay import Relay

ROOT = Path(__file__).parents[1]
ENGINES = {
    "SQLite": ("crewline", "langgraph", "dbos"),
    "Postgres": ("crewline", "langgraph", "dbos", "procrastinate", "pgqueuer"),
}
FAR = "Postgres 20 ms away"
ENGINES[FAR] = ENGINES["Postgres"]
TIMES_LANGGRAPH = {"SQLite": 4, "Postgres": 1.5, FAR: 1}  # at least, in tasks a second
TIMES_ITS_TIME = {"SQLite": 1, "Postgres": 2}  # at most, for one task alone
IN_FLIGHT = 32


def measure(databases: Databases, python: str, rounds: int, seconds: float) -> Iterator[Row]:
    found: dict[tuple[str, int, str], list[float]] = defaultdict(list)
    kinds = list(ENGINES) if databases.postgres else ["SQLite"]
    for turn in range(rounds):
        for kind in kinds:
            trials = [(IN_FLIGHT, name) for name in ENGINES[kind]]
            if kind in TIMES_ITS_TIME:
                trials += [(1, "crewline"), (1, "langgraph")]
            for in_flight, name in trials[:: -1 if turn % 2 else 1]:
                trial = _trial(
                    sys.executable if name == "crewline" else python, name, databases, kind, in_flight, seconds
                )
                found[kind, in_flight, name].append(trial["per_second" if in_flight > 1 else "median_ms"])
    for kind in kinds:
        shown, ratio = _compared({name: found[kind, IN_FLIGHT, name] for name in ENGINES[kind]})
        target = TIMES_LANGGRAPH[kind]
        yield Row(f"Tasks a second, {kind}", shown, ratio, f"at least {target}", ratio >= target)
        if most := TIMES_ITS_TIME.get(kind):
            shown, ratio = _compared({name: found[kind, 1, name] for name in ("crewline", "langgraph")})
            yield Row(f"One task alone, {kind}, ms", shown, ratio, f"under {most}", ratio < most)


def _compared(figures: dict[str, list[float]]) -> tuple[str, float]:
    shown = ", ".join(f"{name} {_spread(own)}" for name, own in figures.items())
    return shown, median(figures["crewline"]) / median(figures["langgraph"])


def _spread(figures: list[float]) -> str:
    return f"{median(figures):.0f} ({min(figures):.0f}–{max(figures):.0f})"


def _trial(python: str, name: str, databases: Databases, kind: str, in_flight: int, seconds: float) -> dict[str, float]:
    url = databases.new("Postgres" if kind == FAR else kind)
    with ExitStack() as stack:
        if kind == FAR:
            url = stack.enter_context(Relay(url, DISTANCE)).url
        command = [python, "-m", "benchmarks.trial", name, url, str(in_flight), str(seconds)]
        done = subprocess.run(command, cwd=ROOT, env=databases.scrubbed(), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{name} failed on {kind}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])
