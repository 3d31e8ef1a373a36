"""Starts `crewline` in milliseconds, by forking a server process that has already imported everything.

A fork is a real process, with its own id, environment, folder, streams, signals and exit code, in its caller's network.
It runs the real entry point. Only the start of the interpreter, the imports and the caches of `thrift.py` are shared.
"""

import atexit
import inspect
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import zlib
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

CREWLINE = str(Path(sys.executable).with_name("crewline"))
LANG = "C.UTF-8"
READ_AT_START = ("PYTHON", "LC_", "LD_")  # by the interpreter, so it is too late for a fork to get them
FORK_OPTIONS = {"stdin", "stdout", "stderr", "text", "encoding", "errors", "bufsize", "start_new_session"}
ADDRESS = f"FORKS_{zlib.crc32(os.fsencode(sys.executable))}"  # the variable that names this checkout's server


def popen(command, *, env, cwd, fork=True, brief=False, **options):
    """Like `subprocess.Popen`. It forks `crewline ...` and `python -c ...`, unless that would make a difference.

    A `brief` fork joins its threads, runs its exit handlers and flushes its streams, but does not take every module
    apart, which would cost more than most commands do."""
    ours = command[0] == CREWLINE or list(command[:2]) == [sys.executable, "-c"]
    plain = env.get("LANG") == LANG and not any(name.startswith(READ_AT_START) for name in env)
    can_fork = sys.platform == "linux" and ours and plain and options.keys() <= FORK_OPTIONS
    if fork and can_fork:
        return Fork(command, brief, env=env, cwd=cwd, **options)
    return subprocess.Popen(command, env=env, cwd=cwd, **options)


class Fork(subprocess.Popen):
    """The server is the parent, so it reports the process's id and, later, its exit code."""

    def __init__(self, command, brief, **options):
        self._brief, self._waiting = brief, threading.Lock()
        super().__init__(command, **options)

    def _execute_child(self, *arguments):
        given = inspect.signature(super()._execute_child).bind(*arguments).arguments
        ends = [given[name] for name in ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")]
        streams = [inherited if end == -1 else end for inherited, end in enumerate((ends[0], ends[3], ends[5]))]
        order = [given["args"], given["env"], given["cwd"], given["start_new_session"], self._brief]
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, ExitStack() as held:
            file = held.enter_context(tempfile.TemporaryFile("w"))  # because arguments can be long
            json.dump(order, file, default=os.fspath)
            file.seek(0)
            namespaces = [held.enter_context(Path("/proc/self/ns", kind).open("rb")) for kind in ("user", "net")]
            server = held.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
            server.connect(share_server())
            socket.send_fds(server, [b"!"], [*(one.fileno() for one in (theirs, file, *namespaces)), *streams])
        self.pid = self._hear()
        self._close_pipe_fds(*ends)

    def _hear(self):
        said = self._line.recv(32)
        assert said, "the fork server has ended"
        return int(said)

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if not self._waiting.acquire(timeout=-1 if timeout is None else max(timeout, 0)):
            raise subprocess.TimeoutExpired(self.args, timeout)
        try:
            if self.returncode is None:
                self._line.settimeout(timeout and max(timeout, 0))
                self.returncode = self._hear()
                self._line.close()
            return self.returncode
        except (TimeoutError, BlockingIOError):
            raise subprocess.TimeoutExpired(self.args, timeout) from None
        finally:
            self._waiting.release()


@cache
def share_server():
    """Start a server, unless a parent has, and return its address. Processes that are started later use it too."""
    if ADDRESS not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="crewline-forks-")
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as orders:
            orders.bind(address := f"{folder.name}/orders")
            command = [sys.executable, "-P", Path(__file__).with_name("fork_server.py"), str(orders.fileno())]
            streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "pass_fds": [orders.fileno()]}
            server = subprocess.Popen(command, env={"LANG": LANG}, cwd="/", **streams)
        atexit.register(folder.cleanup)
        atexit.register(server.communicate)  # the end of its input ends it
        os.environ[ADDRESS] = address
    return os.environ[ADDRESS]
