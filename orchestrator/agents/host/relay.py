"""Ports inside a sandbox that has no network, whose connections are served from outside.

The sandbox's first program opens the ports, hands them out over a Unix socket, and then becomes the real command. So
nothing of Crewline's keeps running in there, and the command finds no way out but those ports.
"""

import asyncio
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path

Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

MAX_CONNECTIONS = 100  # to one port at a time, as each costs the service two files. Further ones wait their turn
CHUNK = 65_536
PYTHON = Path(sys.executable).resolve()
FIRST_PROGRAM = """
import _signal, os, socket, sys
door, ports, *command = sys.argv[1:]
listeners = [socket.create_server(("127.0.0.1", int(port)), backlog=1024) for port in ports.split()]
with socket.socket(socket.AF_UNIX) as outside:
    outside.connect(door)
    socket.send_fds(outside, [b"."], [one.fileno() for one in listeners])
for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
    _signal.signal(ignored_by_python, _signal.SIG_DFL)
try:
    os.execvp(command[0], command)
except OSError as error:
    sys.exit(f"{command[0]}: {error.strerror}")
"""


@dataclass(frozen=True)
class Relay:
    prefix: list[str]  # of the command line
    needs: list[Path]  # what the sandbox must show


@asynccontextmanager
async def serving(handlers: Mapping[int, Handler]) -> AsyncIterator[Relay]:
    """Serve one sandbox's ports for as long as the block lasts."""
    # Not under TMPDIR, since a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="crewline-", dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as door:
        door.bind(path := f"{folder}/door")
        door.listen()
        door.setblocking(False)
        served = asyncio.create_task(_serve(door, list(handlers.values())))
        try:
            prefix = [str(PYTHON), "-I", "-S", "-c", FIRST_PROGRAM, path, " ".join(map(str, handlers))]
            yield Relay(prefix, [Path(path), PYTHON, Path(sys.base_prefix, sys.platlibdir)])
        finally:
            served.cancel()
            await asyncio.wait([served])


def to_port(port: int) -> Handler:
    """A handler that passes each connection on to a port of this machine's loopback."""

    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, onward = await asyncio.open_connection("127.0.0.1", port)
        with closing(onward):
            await both_ways(copy(reader, onward), copy(answers, writer))

    return forward


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(CHUNK):
            writer.write(data)
            await writer.drain()
    with suppress(OSError):
        writer.write_eof()


async def both_ways(out: Awaitable[None], back: Awaitable[None]) -> None:
    """Run both halves of a connection until the answer has ended."""
    sending = asyncio.ensure_future(out)
    try:
        await back
    finally:
        sending.cancel()


async def _serve(door: socket.socket, handlers: list[Handler]) -> None:
    loop = asyncio.get_running_loop()
    caller, _ = await loop.sock_accept(door)
    door.close()  # only the first program is heard, and never the command
    with caller:
        spoken = asyncio.Event()
        loop.add_reader(caller, spoken.set)
        try:
            await spoken.wait()
        finally:
            loop.remove_reader(caller)
        _, files, _, _ = socket.recv_fds(caller, 1, len(handlers))
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.socket(fileno=file)) for file in files]
        async with asyncio.TaskGroup() as tasks:
            for listener, handler in zip(listeners, handlers, strict=False):
                tasks.create_task(_accept(listener, handler, tasks))


async def _accept(listener: socket.socket, handler: Handler, tasks: asyncio.TaskGroup) -> None:
    listener.setblocking(False)
    room = asyncio.Semaphore(MAX_CONNECTIONS)
    while await room.acquire():
        connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        handling = tasks.create_task(_handle(connection, handler))
        handling.add_done_callback(lambda _: room.release())


async def _handle(connection: socket.socket, handler: Handler) -> None:
    reader, writer = await asyncio.open_connection(sock=connection)
    with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
        await handler(reader, writer)
