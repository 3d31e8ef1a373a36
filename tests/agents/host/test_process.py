import asyncio
import os
import signal
import sys

import pytest

from orchestrator.agents.host.process import Finished, run_process

ENV = {"PATH": os.defpath}


@pytest.fixture
def shell(tmp_path):
    def shell(script, stdin=b"", timeout=60, **options):
        return run_process(["sh", "-c", script], stdin=stdin, cwd=tmp_path, env=ENV, timeout=timeout, **options)

    return shell


async def test_input_output_and_exit_code(shell):
    assert await shell("cat; echo oops >&2; exit 3", b"hi \xff") == Finished(3, "hi \ufffd", "oops\n", False)


async def test_a_signal_is_a_negative_code(shell):
    assert (await shell("kill -TERM $$")).code == -signal.SIGTERM


async def test_a_relative_program_is_found_in_cwd_and_gets_no_shell(tmp_path):
    (tmp_path / "pay").write_text('#!/bin/sh\necho "$1 ${HOME:-homeless}"')
    (tmp_path / "pay").chmod(0o755)
    done = await run_process(["./pay", "$(id) *"], stdin=b"", cwd=tmp_path, env=ENV, timeout=60)
    assert done.stdout == "$(id) * homeless\n"


@pytest.mark.parametrize("argv", [["./missing"], ["sh", "\0"]])
async def test_a_program_that_cannot_start_raises(tmp_path, argv):
    with pytest.raises(OSError):
        await run_process(argv, stdin=b"", cwd=tmp_path, env=ENV, timeout=60)


async def test_the_head_of_stdout_and_the_tail_of_stderr_are_kept(shell):
    assert await shell("seq 100000; seq 100000 >&2", limit=7) == Finished(0, "1\n2\n3\n4", "100000\n", True)


async def test_unread_input_does_not_hang(shell):
    assert (await shell("echo done", b"x" * 5_000_000)).stdout == "done\n"


async def test_a_background_child_holding_the_pipes_does_not_hang(shell):
    done = await shell("sleep 600 & echo $!", timeout=600)
    os.kill(int(done.stdout), signal.SIGKILL)
    assert done.code == 0


async def test_a_timeout_has_no_code(shell):
    assert (await shell("sleep 600", timeout=0.05)).code is None


@pytest.mark.parametrize("child", ["sh", "setsid sh"] if sys.platform == "linux" else ["sh"])
@pytest.mark.parametrize("ending", ["timeout", "cancel"])
async def test_children_are_killed_too(shell, tmp_path, monkeypatch, ending, child):
    """The child holds a named pipe open, so the end of that pipe is its death."""
    os.mkfifo(tmp_path / "alive")
    deadlines, timeout = [], asyncio.timeout
    monkeypatch.setattr(asyncio, "timeout", lambda seconds: deadlines.append(timeout(seconds)) or deadlines[-1])
    running = asyncio.create_task(shell(f"{child} -c 'sleep 600 > alive' >&- 2>&- & wait", timeout=600))
    with await asyncio.to_thread((tmp_path / "alive").open) as alive:
        if ending == "cancel":
            running.cancel()
        else:
            while not deadlines:
                await asyncio.sleep(0)
            deadlines[0].reschedule(0)
        await asyncio.wait([running])
        assert await asyncio.to_thread(alive.read) == ""
    assert running.cancelled() if ending == "cancel" else running.result().code is None


async def test_a_program_is_asked_to_stop_before_it_is_killed(shell, tmp_path):
    os.mkfifo(tmp_path / "ready")
    running = asyncio.create_task(shell("trap 'touch tidied; exit' TERM; sleep 600 & echo > ready; wait"))
    await asyncio.to_thread((tmp_path / "ready").read_text)
    running.cancel()
    await asyncio.wait([running])
    assert (tmp_path / "tidied").exists()
