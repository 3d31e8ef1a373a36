"""Crewline beside the other engines, taking turns, each in a new process on an empty database."""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.databases import Databases
from benchmarks.report import Row

ROOT = Path(__file__).parents[1]
ENGINES = {
    "SQLite": ("crewline", "langgraph", "dbos"),
    "Postgres": ("crewline", "langgraph", "dbos", "procrastinate", "pgqueuer"),
}
TIMES_THE_FASTER = {"SQLite": 5, "Postgres": 3}
IN_FLIGHT = 32


def measure(databases: Databases, python: str, rounds: int, seconds: float) -> Iterator[Row]:
    found: dict[tuple[str, int, str], list[float]] = defaultdict(list)
    for turn in range(rounds):
        for kind in databases.kinds:
            trials = [*((IN_FLIGHT, name) for name in ENGINES[kind]), (1, "crewline"), (1, "langgraph")]
            for in_flight, name in trials[:: -1 if turn % 2 else 1]:
                trial = _trial(
                    sys.executable if name == "crewline" else python, name, databases, kind, in_flight, seconds
                )
                found[kind, in_flight, name].append(trial["per_second" if in_flight > 1 else "median_ms"])
    for kind in databases.kinds:
        rates = {name: found[kind, IN_FLIGHT, name] for name in ENGINES[kind]}
        ours, faster = median(rates["crewline"]), max(median(rates[name]) for name in ("langgraph", "dbos"))
        shown = ", ".join(f"{name} {_spread(figures)}" for name, figures in rates.items())
        target = TIMES_THE_FASTER[kind]
        yield Row(
            f"Tasks a second, {kind}", shown, ours / faster, f"{target} times the faster", ours >= target * faster
        )
        if "procrastinate" in rates:
            ratio = ours / median(rates["procrastinate"])
            yield Row("The same, against procrastinate", "", ratio, "at least 1", ratio >= 1)
        alone = {name: found[kind, 1, name] for name in ("crewline", "langgraph")}
        ratio = median(alone["crewline"]) / median(alone["langgraph"])
        shown = ", ".join(f"{name} {_spread(figures)}" for name, figures in alone.items())
        yield Row(f"One task alone, {kind}, ms", shown, ratio, "under 1", ratio < 1)


def _spread(figures: list[float]) -> str:
    return f"{median(figures):.0f} ({min(figures):.0f}–{max(figures):.0f})"


def _trial(python: str, name: str, databases: Databases, kind: str, in_flight: int, seconds: float) -> dict[str, float]:
    command = [python, "-m", "benchmarks.trial", name, databases.new(kind), str(in_flight), str(seconds)]
    done = subprocess.run(command, cwd=ROOT, env=databases.scrubbed(), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{name} failed on {kind}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])
