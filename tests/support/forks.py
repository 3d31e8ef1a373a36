"""Starts `crewline` in milliseconds, by forking a server process that has already imported everything.

A fork is a real process, with its own id, environment, folder, streams, signals and exit code. It runs the real entry
point. Only the start of the interpreter and the imports are shared.
"""

import atexit
import gc
import inspect
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parents[2]
CREWLINE = str(Path(sys.executable).with_name("crewline"))
LANG = "C.UTF-8"
READ_AT_START = ("PYTHON", "LC_", "LD_")  # by the interpreter, so it is too late for a fork to get them
FORK_OPTIONS = {"stdin", "stdout", "stderr", "text", "encoding", "errors", "bufsize", "start_new_session"}
LOADED_ON_USE = """alembic.command alembic.config anthropic.resources anyio._backends._asyncio genai_prices.data
httpcore httpcore2 mcp.client.stdio openai.resources.chat.chat openai.resources.responses.responses PIL.ImageDraw
psycopg sqlalchemy.dialects.postgresql sqlalchemy.dialects.sqlite"""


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
        with theirs, os.fdopen(os.memfd_create("order"), "w") as file:  # a file, because arguments can be long
            json.dump(order, file, default=os.fspath)
            file.seek(0)
            with _sending:
                socket.send_fds(_server(), [b"!"], [theirs.fileno(), file.fileno(), *streams])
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


_sending = threading.Lock()


@cache
def _server():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-P", __file__]
        server = subprocess.Popen(command, stdin=theirs, stdout=subprocess.DEVNULL, env={"LANG": LANG}, cwd="/")
    atexit.register(server.wait)
    atexit.register(ours.close)
    return ours


# The rest runs in the server.


def _load():
    gc.disable()
    files = [file.relative_to(ROOT) for top in ("orchestrator", "bot") for file in sorted((ROOT / top).rglob("*.py"))]
    ours = [".".join(file.with_suffix("").parts) for file in files if not file.name.startswith("__")]
    for name in ["orchestrator.cli.main", *ours, *LOADED_ON_USE.split()]:
        with suppress(Exception):  # a fork that needs the module meets the same error, and shows it
            import_module(name)
    gc.freeze()  # or each fork's collector would touch, and so copy, every page
    gc.enable()


def _serve():
    """Returns only in a fork, with its line to the test, its order's file and its three streams."""
    orders, lines = socket.socket(fileno=os.dup(0)), {}
    woken, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # it ends when the tests do
    while True:
        if woken in select.select([orders, woken], [], [])[0]:
            woken.recv(4096)
            while lines and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                with lines.pop(ended[0]) as line, suppress(OSError):
                    line.send(b"%d" % os.waitstatus_to_exitcode(ended[1]))
            continue
        if not (fds := socket.recv_fds(orders, 1, 5)[1]):
            for pid in lines:
                os.kill(pid, signal.SIGKILL)
            os._exit(0)
        line = socket.socket(fileno=fds.pop(0))
        if not (pid := os.fork()):
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.signal(signal.SIGINT, on_interrupt)
            for other in (orders, woken, wake, *lines.values()):
                other.close()
            return line, *fds
        lines[pid] = line
        for fd in fds:
            os.close(fd)


def _become(line, streams, env, cwd, new_session):
    """Take on what a new program would have been given."""
    if new_session:
        os.setsid()
    with line:
        line.send(b"%d" % os.getpid())
    for number, (name, fd) in enumerate(zip(("stdin", "stdout", "stderr"), streams, strict=True)):
        os.dup2(fd, number)
        os.close(fd)
        by_line = number == 2 or (number == 1 and os.isatty(number))
        errors = "backslashreplace" if number == 2 else "surrogateescape"
        stream = os.fdopen(number, "w" if number else "r", 1 if by_line else -1, "utf-8", errors, closefd=False)
        stream.buffer.raw.name = f"<{name}>"
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()


def _run(command):
    if command[0] == CREWLINE:
        sys.argv, code = command, compile(Path(CREWLINE).read_text(), CREWLINE, "exec")
    else:
        sys.argv, code = ["-c", *command[3:]], compile(command[2], "<string>", "exec")
        sys.path.insert(0, "")
    exec(code, {"__name__": "__main__"})


def _leave(codes):
    if codes and isinstance(codes[0], int | str | None):
        with suppress(OSError, ValueError):  # Python's own shutdown then reports it
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(1 if isinstance(codes[0], str) else codes[0] or 0)


def main():
    codes = []
    atexit.register(_leave, codes)  # the first, so that it runs last
    _load()
    line, order, *streams = _serve()
    with os.fdopen(order) as file:
        command, *surroundings, brief = json.load(file)
    _become(line, streams, *surroundings)
    try:
        _run(command)
    except SystemExit as end:
        if brief:
            codes.append(end.code)
        raise


if __name__ == "__main__":
    main()
