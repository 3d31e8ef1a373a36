"""An MCP server in the sandbox belongs to one run. It holds a lock in the workspace for as long as it lives."""

import asyncio
import fcntl
import shutil

import pytest

from orchestrator.agents.tools.mcp import connections
from orchestrator.ledger.work import tasks
from tests.support import installed
from tests.support.bench import need_sandbox


def is_free(lock, *, wait=False):
    with lock.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
    return True


@pytest.mark.parametrize("ending", ["its task", "its use"])
async def test_it_ends_with(bench, monkeypatch, ending):
    need_sandbox()
    script = installed.from_npm("@playwright/mcp/cli.js")
    command = ["flock", "--shared", "lock", shutil.which("node"), str(script), "--executable-path", "/bin/false"]
    await bench.start(jim={"tools": ["web"]}, mcp={"web": {"command": command, "sandbox": True}})
    lock = bench.workspace / "lock"
    await asyncio.to_thread(is_free, lock, wait=True)  # the start that only listed its tools
    await bench.error("web__browser_snapshot")
    assert not is_free(lock)
    if ending == "its task":
        await bench.held.store.write(tasks.cancel, bench.desk.task(), "owner")
    else:
        monkeypatch.setattr(connections, "IDLE_SECONDS", 0)
    await asyncio.wait_for(asyncio.to_thread(is_free, lock, wait=True), 60)
    if ending == "its use":
        monkeypatch.setattr(connections, "IDLE_SECONDS", 900)
        await bench.error("web__browser_snapshot")
        assert not is_free(lock)
