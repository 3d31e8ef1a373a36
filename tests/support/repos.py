"""Real Git repositories for tests, and a change for the tests of the ledger that need none."""

import subprocess

from orchestrator.ledger.runs import runs
from orchestrator.ledger.work import branches
from orchestrator.store.repos.diffs import Diff

REPOS = {"shop": {"path": "shop"}, "spare": {"url": "git@example.com:me/spare.git"}}
BUGGY = "def total(prices):\n    return sum(prices) + 1\n"
FIXED = "def total(prices):\n    return sum(prices)\n"
ENV = {"PATH": "/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM": "1"}


def git(folder, *arguments):
    command = ["git", "-c", "user.name=Owner", "-c", "user.email=owner@example.com", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=ENV, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(folder, files, message="Change"):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "add", "--", *files)
    git(folder, "commit", "-qm", message)
    return git(folder, "rev-parse", "HEAD")


def make_shop(folder):
    folder.mkdir(parents=True)
    git(folder, "init", "-q", "--initial-branch=main")
    commit(folder, {"shop.py": BUGGY, "README.md": "A shop.\n"}, "Begin")
    return folder


def finish_with_a_change(desk, claim, commit="a" * 40):
    def save(tx):
        branch = branches.of_run(tx, runs.held(tx, claim))
        branches.begin(tx, branch, target="main", has_remote=True, parents=["0" * 40])
        branches.record(tx, branch, branches.Saved(commit, Diff("1 file changed", b"+fixed\n"), []))

    desk.write(save)
    desk.reply(claim, "[DONE] Fixed.")
