"""The server behind `forks.py`. It loads Crewline when the first order comes, and then forks for each."""

import atexit
import ctypes
import gc
import json
import os
import select
import signal
import socket
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parents[2]
LOADED_ON_USE = """alembic.command alembic.config anthropic.resources anyio._backends._asyncio genai_prices.data
httpcore httpcore2 mcp.client.stdio openai.resources.chat.chat openai.resources.responses.responses PIL.ImageDraw
psycopg sqlalchemy.dialects.postgresql sqlalchemy.dialects.sqlite"""


@cache
def _load():
    gc.disable()
    warnings.filterwarnings("ignore", "SOCKS support in urllib3")  # which no fetch goes through
    files = [file.relative_to(ROOT) for top in ("orchestrator", "bot") for file in sorted((ROOT / top).rglob("*.py"))]
    ours = [".".join(file.with_suffix("").parts) for file in files if not file.name.startswith("__")]
    for name in ["orchestrator.cli.main", *ours, *LOADED_ON_USE.split()]:
        with suppress(Exception):  # a fork that needs the module meets the same error, and shows it
            import_module(name)
    try:
        _fill_caches()
    except Exception:  # the forks are only slower for it
        traceback.print_exc()
    gc.freeze()  # or each fork's collector would touch, and so copy, every page
    gc.enable()


def _fill_caches():
    """Do once what nearly every fork would do first: build the commands, read certificates and compile statements."""
    import httpx
    import httpx2
    import typer.main

    from orchestrator.cli.app import app
    from tests.support.desk import TEAM, Desk
    from tests.support.thrift import share_work

    share_work()
    httpx.create_ssl_context()
    for trust_env in (True, False):
        httpx2.create_ssl_context(trust_env=trust_env)
    typer.main.get_command = cache(typer.main.get_command)
    typer.main.get_command(app)
    agents = TEAM | {"ann": {"external": True}}
    with tempfile.TemporaryDirectory() as folder, Desk(f"sqlite:///{folder}/db", agents=agents) as desk:
        desk.spend(desk.start(), "100")
        desk.tap(desk.message("$100.00"), "Deny")
        desk.reply(desk.claim("jim"), "[DONE] Fine.")
        desk.call("ann", "join_room", room="dev")
        desk.call("ann", "send_message", room="dev", text="Hello.")
        desk.mail("ann", "dev")
        desk.say("/status")
        desk.advance("1h")


def _serve():
    """Returns only in a fork, with its line to the test, its order's file, its two namespaces and its three streams."""
    orders, lines = socket.socket(fileno=int(sys.argv[1])), {}
    woken, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # it ends when the tests do
    while True:
        if woken in (ready := select.select([orders, woken, 0], [], [])[0]):
            woken.recv(4096)
            while lines and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                with lines.pop(ended[0]) as line, suppress(OSError):
                    line.send(b"%d" % os.waitstatus_to_exitcode(ended[1]))
            continue
        if 0 in ready:
            for pid in lines:
                os.kill(pid, signal.SIGKILL)
            os._exit(0)
        _load()
        fds = socket.recv_fds(orders, 1, 7)[1]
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


def _join(kind, namespace):
    """Enter the caller's namespace, so that a test without a network starts no process that has one."""
    is_ours = os.path.samestat(os.fstat(namespace), Path("/proc/self/ns", kind).stat())
    if not is_ours and ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
        raise OSError(ctypes.get_errno(), f"cannot enter the test's {kind} namespace")
    os.close(namespace)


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
    if command[0] == sys.executable:
        sys.argv, code = ["-c", *command[3:]], compile(command[2], "<string>", "exec")
        sys.path.insert(0, "")
    else:
        sys.argv, code = command, compile(Path(command[0]).read_text(), command[0], "exec")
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
    line, order, user, net, *streams = _serve()
    with os.fdopen(order) as file:
        command, *surroundings, brief = json.load(file)
    _become(line, streams, *surroundings)
    _join("user", user)
    _join("net", net)
    try:
        _run(command)
    except SystemExit as end:
        if brief:
            codes.append(end.code)
        raise


if __name__ == "__main__":
    main()
