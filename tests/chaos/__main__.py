"""`make chaos`."""

import argparse
import sys

from tests.chaos import fuzzing

options = argparse.ArgumentParser(prog="make chaos")
options.add_argument("part", choices=["parsers"])
options.add_argument("--seed", type=int, default=1)
options.add_argument("--inputs", type=int, default=5000, help="for each parser")
options.add_argument("--parser", action="append", help="fuzz only the parser of this name")
given = options.parse_args()
sys.exit("\n".join(fuzzing.run(given.seed, given.inputs, given.parser)) or None)
