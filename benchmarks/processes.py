"""Whole processes: the start of a command, and a service at rest. This reads /proc, so it needs Linux."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.databases import Databases
from benchmarks.report import Row
from tests.support.crew import Crew

STARTS = 30
REST_SECONDS = 60


def measure(databases: Databases) -> Iterator[Row]:
    with ExitStack() as stack:
        crew = Crew(databases.new_folder() / "home", stack, quiet=True)
        crew.fork = False
        yield _chat_say(crew)
        for name in ("jim", "clawdy"):
            crew.script(name, ["[DONE] It is 42."])
            crew.owner.say(f"/task {name} add it up")
        crew.start()
        stack.callback(crew.stop)
        for name in ("jim", "clawdy"):
            crew.tg.wait_for(f"is DONE ({name})", timeout=120)
        time.sleep(5)
        before = _cpu_seconds(crew.process.pid)
        time.sleep(REST_SECONDS)
        share = (_cpu_seconds(crew.process.pid) - before) / REST_SECONDS
        megabytes = (
            int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{crew.process.pid}/status").read_text())[0]) * 1024 / 1e6
        )
        assert len(crew.models.requests) == 2, "An idle Crewline called a model."
    yield Row("Idle memory, both providers loaded", f"{megabytes:.0f} MB", None, "under 200 MB", megabytes < 200)
    yield Row("Idle processor", f"{share:.2%} of a core", None, "under 1%", share < 0.01)


def _chat_say(crew: Crew) -> Row:
    def timed(*command: str) -> float:
        start = time.perf_counter()
        subprocess.run(command, env=crew.env | {"AGENT_CHAT_NAME": "ann"}, check=True, capture_output=True)
        return (time.perf_counter() - start) * 1000

    crew.chat("ann", "join", "plans")
    pairs = [
        (
            timed(*crew.program, "chat", "say", "plans", "-m", f"Line {at}."),
            timed(sys.executable, "-c", "import sqlalchemy"),
        )
        for at in range(STARTS)
    ]
    say, bare = map(median, zip(*pairs, strict=True))
    figures = f"{say:.0f}, and {bare:.0f} to import SQLAlchemy"
    return Row("`crewline chat say`, ms", figures, say / bare, "at most 1.5", say <= 1.5 * bare)


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
