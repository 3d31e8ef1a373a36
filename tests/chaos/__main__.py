"""`make chaos`."""

import argparse
import sys
import time

from tests.chaos import fuzzing, storm
from tests.chaos.sabotage import SABOTAGES
from tests.servers.postgres import find_binaries

PARTS = ("sqlite", "postgres", "sabotage", "parsers")


def weather(kind, given):
    if kind == "postgres" and not find_binaries():
        return ["Postgres is not installed, so its storm did not run."]
    start, report = time.monotonic(), storm.run(kind, given.seed, given.kills)
    print(f"\n{kind}, seed {given.seed}: {report.kills} kills in {time.monotonic() - start:.0f} s")
    for name, count in [*((fault, report.struck[fault]) for fault in storm.FAULTS), *report.counts.items()]:
        print(f"  {name.replace('_', ' '):36}{count:6}")
    if report.broken:
        print(report.log, file=sys.stderr)
    print(f"  {'promises broken':36}{len(report.broken):6}", *report.broken.items(), flush=True)
    return [f"{kind}: broken: {promise}: {proof}" for promise, proof in report.broken.items()]


def sabotage(_, given):
    print("\nBroken on purpose")
    missed = []
    for promise, way in SABOTAGES.items():
        caught = way.run(given.seed).broken.get(promise)
        print(f"  {promise:36}{f'caught: {caught[0]}' if caught else 'NOT CAUGHT'}", flush=True)
        missed += [] if caught else [f"The checker did not notice a breach of: {promise}"]
    return missed


def parsers(_, given):
    print()
    return fuzzing.run(given.seed, given.inputs, given.parser)


options = argparse.ArgumentParser(prog="make chaos")
options.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default, all")
options.add_argument("--seed", type=int, default=1)
options.add_argument("--kills", type=int, default=110, help="on each database")
options.add_argument("--inputs", type=int, default=5000, help="for each parser")
options.add_argument("--parser", action="append", help="fuzz only the parser of this name")
given, runners = options.parse_args(), dict(zip(PARTS, (weather, weather, sabotage, parsers), strict=True))
if unknown := set(given.parts) - set(PARTS):
    options.error(f"there is no part {unknown.pop()}")
sys.exit("\n".join(problem for part in given.parts or PARTS for problem in runners[part](part, given)) or None)
