"""The benchmark still takes the production path. Its speed is not judged here."""

import json
import subprocess
import sys
from pathlib import Path


def test_a_trial_leaves_every_task_done_in_the_database(tmp_path):
    command = [sys.executable, "-m", "benchmarks.trial", "crewline", f"sqlite:///{tmp_path}/bench.db", "4", "0.2"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr  # it counts them itself
    assert json.loads(done.stdout)["per_second"] > 0
