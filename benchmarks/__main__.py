"""Prints the table of docs/performance.md."""

import argparse
import os
import platform
import sqlite3

from benchmarks import databases, distant, growth, loads, pages, peers, processes, report, workers

PARTS = ("peers", "distant", "workers", "growth", "loads", "pages", "processes")

options = argparse.ArgumentParser(prog="make bench")
options.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default, all")
options.add_argument("--rounds", type=int, default=3)
options.add_argument("--seconds", type=float, default=5, help="of each trial")
options.add_argument("--python", default=".venv-peers/bin/python", help="that has the other engines")
given = options.parse_args()
if unknown := set(given.parts) - set(PARTS):
    options.error(f"there is no part {unknown.pop()}")

print(
    f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
)
with databases.durable() as empty:
    print(f"{'' if empty.postgres else 'Postgres is not installed, so its rows are missing.'}\n{report.HEAD}")
    rows = {
        "peers": peers.measure(empty, given.python, given.rounds, given.seconds),
        "distant": distant.measure(empty),
        "workers": workers.measure(empty),
        "loads": loads.measure(empty),
        "growth": growth.measure(empty),
        "pages": pages.measure(empty),
        "processes": processes.measure(empty),
    }
    for part in given.parts or PARTS:
        for row in rows[part]:
            print(row, flush=True)
