"""A fork has to be what a newly started process would be, or every test that uses one proves less."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import forks

PROGRAMS = {
    "surroundings": "print(sorted(os.environ.items()), os.getcwd(), sys.argv, time.tzname, os.getsid(0) - os.getpid())",
    "streams": "print([(s.name, s.encoding, s.errors, s.line_buffering) for s in (sys.stdin, sys.stdout, sys.stderr)])",
    "input": "print(input(), file=sys.stderr)",
    "open files": "print([fd for fd in range(99) if os.path.exists(f'/dev/fd/{fd}')])",
    "handlers": "print([signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)])",
    "a code": "print('unflushed', end=''); sys.exit(3)",
    "a complaint": "sys.exit('No.')",
    "a signal": "os.kill(os.getpid(), signal.SIGTERM)",
    "last words": "atexit.register(print, 'last'); threading.Timer(0.05, print, ['late']).start(); sys.exit()",
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_fork_behaves_like_a_new_process(tmp_path, program):
    def outcome(**how):
        command = [sys.executable, "-c", f"import atexit, os, signal, sys, threading, time\n{PROGRAMS[program]}", "é"]
        env = {"LANG": forks.LANG, "TZ": "Asia/Tokyo"}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with forks.popen(command, env=env, cwd=tmp_path, start_new_session=True, text=True, **pipes, **how) as process:
            assert isinstance(process, forks.Fork) == how.get("fork", True)
            return process.communicate("Grüße\n", timeout=60), process.returncode

    assert outcome() == outcome(brief=True) == outcome(fork=False)


def test_a_fork_has_no_network_if_its_test_has_none(offline, crew):
    crew.program = [sys.executable, "-c", "import os; print(os.getppid(), os.readlink('/proc/self/ns/net'))"]
    server, network = crew.cli().stdout.split()
    assert network == str(Path("/proc/self/ns/net").readlink())
    assert int(server) != os.getpid()  # it was forked outside


def test_a_process_is_running_until_it_is_killed(crew):
    crew.program = [sys.executable, "-c", "import signal; signal.pause()"]
    process = crew.launch()
    assert process.poll() is None
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.01)
    process.kill()
    assert process.wait(60) == process.poll() == -signal.SIGKILL


def test_commands_run_at_once_and_each_has_its_own_outcome(crew):
    adds = [["task", "add", f"Job {number}."] for number in range(8)]
    *added, refused = crew.at_once([*adds, ["task", "list", {"CREWLINE_DATABASE_URL": "nonsense"}]])
    assert [done.returncode for done in added] == [0] * 8
    assert (refused.returncode, "not a database URL" in refused.stderr) == (1, True)
    assert len(crew.json("task", "list")) == 8
