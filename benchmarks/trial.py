"""One engine on one empty database, in a process of its own. It imports nothing that the peers' venv lacks.

python -m benchmarks.trial ENGINE URL IN_FLIGHT SECONDS
"""

import asyncio
import gc
import json
import sys
import time
from dataclasses import asdict, dataclass
from importlib import import_module
from itertools import count
from statistics import median

WARM_UP_SECONDS = 1.0
IDLE_SECONDS = 0.05  # between tasks when only one is in flight, so that each meets a system at rest
GRACE_SECONDS = 60


@dataclass(frozen=True)
class Trial:
    per_second: float
    median_ms: float
    cpu_ms: float  # for each task, in this process only


async def measure(name: str, url: str, in_flight: int, seconds: float) -> Trial:
    numbers = count()

    async def client(until: float) -> list[float]:
        took = []
        while (start := time.perf_counter()) < until:
            await engine.run_task(next(numbers))
            took.append(time.perf_counter() - start)
            if in_flight == 1:
                await asyncio.sleep(IDLE_SECONDS)
        return took

    async def load(seconds: float) -> list[float]:
        until = time.perf_counter() + seconds
        async with asyncio.timeout(seconds + GRACE_SECONDS):
            return [one for took in await asyncio.gather(*(client(until) for _ in range(in_flight))) for one in took]

    async with import_module(f"benchmarks.engines.{name}").opened(url, in_flight) as engine:
        gc.freeze()  # as `crewline` does; the other engines get it too
        gc.set_threshold(10_000)
        await load(min(WARM_UP_SECONDS, seconds))
        start, cpu = time.perf_counter(), time.process_time()
        took = await load(seconds)
        elapsed, cpu = time.perf_counter() - start, time.process_time() - cpu
        stored = await engine.stored()
    if stored != (submitted := next(numbers)):
        raise RuntimeError(f"{name} was given {submitted} tasks, but its database shows {stored} as done.")
    return Trial(len(took) / elapsed, median(took) * 1000, cpu / len(took) * 1000)


if __name__ == "__main__":
    name, url, in_flight, seconds = sys.argv[1:]
    print(json.dumps(asdict(asyncio.run(measure(name, url, int(in_flight), float(seconds))))))
