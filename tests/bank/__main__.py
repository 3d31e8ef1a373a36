"""`make money`: many stories, each on a new database. A failure names its seed, which repeats it."""

import argparse
import gc
import math
import os
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from tests.bank.story import Story
from tests.support.desk import migrated
from tests.support.till import Backup, Till

STEPS = 1000
BLANK = "blank.db"


def tell(folder, seed):
    """What was drawn, the story's length in days, the processor's seconds, and what went wrong if anything did."""
    gc.set_threshold(50_000, 20, 20)
    started = time.process_time()
    with tempfile.TemporaryDirectory(dir=folder) as own:
        urls = [f"sqlite:///{shutil.copy(Path(folder, BLANK), Path(own, name))}" for name in ("ledger.db", "backup.db")]
        with Till(urls[0]) as till, closing(Backup(till, urls[1])) as backup:
            began = till.now
            story, fault = Story(till, backup, seed), ""
            try:
                story.tell(STEPS)
            except Exception:
                fault = f"\nThe story with --seed {seed} failed.\n{traceback.format_exc(limit=-3)}"
            print(fault or ".", end="", flush=True)
            return story.seen, (till.now - began).days, time.process_time() - started, fault


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bank", description=__doc__)
    parser.add_argument("--operations", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0, help="of the first story")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + math.ceil(options.operations / STEPS))
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(options.jobs) as pool:
        migrated(f"sqlite:///{folder}/{BLANK}")
        counts, days, seconds, faults = zip(*pool.map(partial(tell, folder), seeds), strict=True)
    print(f"\n{len(seeds) * STEPS:,} operations in {len(seeds)} stories of {min(days)} to {max(days)} days.")
    print("\n".join(f"{count:>8,}  {name}" for name, count in sorted(sum(counts, Counter()).items())))
    print(f"{sum(map(bool, faults))} stories failed. It took {sum(seconds):.0f}s of processor time.")
    return any(faults)


if __name__ == "__main__":
    sys.exit(main())
