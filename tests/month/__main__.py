"""`make month`."""

import argparse
import sys
import time

from tests.month import month
from tests.month.sabotage import SABOTAGES

options = argparse.ArgumentParser(prog="make month")
options.add_argument("--seed", type=int, default=1)
options.add_argument("--short", action="store_true", help="one day, as in the test suite")
options.add_argument("--no-sabotage", action="store_true", help="do not show that each check can fail")
given, start = options.parse_args(), time.monotonic()

report = month.run(given.seed, given.short)
print(f"{'One day' if given.short else '30 days'}, seed {given.seed}, in {time.monotonic() - start:.0f} s")
for name, figure in report.figures.items():
    print(f"  {name:40}{figure:>20}")
print("\nTargets")
for target in SABOTAGES:
    print(f"  {target:68}{'MISSED' if target in report.missed else 'met'}", flush=True)
problems = [f"Missed: {target}: {', '.join(proof[:10])}" for target, proof in report.missed.items()]

if not given.no_sabotage:
    print("\nBroken on purpose, for one day each")
    for target, sabotage in SABOTAGES.items():
        with sabotage:
            caught = target in month.run(given.seed, short=True).missed
        print(f"  {target:68}{'caught' if caught else 'NOT CAUGHT'}", flush=True)
        if not caught:
            problems.append(f"The checks did not notice a breach of: {target}")
sys.exit("\n".join(problems) or None)
