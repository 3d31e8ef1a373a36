"""The long fuzz run, with the timing that the test suite leaves out."""

from tests.support import fuzz


def run(seed, count, only=()):
    """Print a row for each parser, and return what is wrong."""
    problems = []
    print(f"{'Parser':24}{'Inputs':>9}{'Accepted':>10}{'Limit':>11}{'Slowest':>9}{'Exponent':>10}")
    for parser in fuzz.registered():
        if only and parser.name not in only:
            continue
        try:
            accepted, timed = fuzz.survives(parser, count, seed), fuzz.growth(parser, seed=seed)
        except AssertionError as crash:
            problems.append(str(crash))
            continue
        seconds, exponent = max(one.seconds for one in timed), max(0, *(one.exponent for one in timed))
        print(f"{parser.name:24}{count:9,}{accepted:10,}{parser.limit:11,}{seconds:8.2f}s{exponent:10.2f}", flush=True)
        problems += [f"{parser.name} is not linear: {one!a}" for one in timed if not one.is_linear]
    return problems
