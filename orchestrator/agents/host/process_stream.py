"""Talk with a program line by line while it runs. `process` serves programs that take all their input at once."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import cast

from orchestrator.agents.host.process import LINGER, end_group, start, within

LONGEST_LINE = 16_000_000  # bytes; the rest of a longer line is dropped
KEPT_ERRORS = 100_000  # bytes from the end of standard error
MOST_UNREAD = 100  # lines; beyond them the program has to wait


class Dialogue(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.exited, self.drained = asyncio.Event(), asyncio.Event()
        self.errors = bytearray()
        self._line, self._listening = bytearray(), True
        self._lines: asyncio.Queue[bytes | None] = asyncio.Queue()

    async def listen(self, seconds: float) -> bytes | None:
        """The next line, or None once the program has ended. Raises TimeoutError."""
        await asyncio.sleep(0)  # or a program that never pauses would keep all else waiting
        if self._lines.empty():
            self._output.resume_reading()
        async with asyncio.timeout(seconds):
            return await self._lines.get()

    def say(self, text: str) -> None:
        if not self._input.is_closing():
            self._input.write(text.encode(errors="replace"))

    def hang_up(self) -> None:
        """Close the program's input, once all that was said has gone through."""
        self._input.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.process = cast(asyncio.SubprocessTransport, transport)
        self._input = cast(asyncio.WriteTransport, self.process.get_pipe_transport(0))
        self._output = cast(asyncio.ReadTransport, self.process.get_pipe_transport(1))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.errors = (self.errors + data)[-KEPT_ERRORS:]
            return
        for part in data.splitlines(keepends=True) if self._listening else ():
            self._line += part[: LONGEST_LINE - len(self._line)]
            if part.endswith(b"\n"):
                self._end_line()
        if self._listening and self._lines.qsize() > MOST_UNREAD and not self.exited.is_set():
            self._output.pause_reading()

    def process_exited(self) -> None:
        self.exited.set()
        self._output.resume_reading()
        asyncio.get_running_loop().call_later(LINGER, self.stop_listening)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()
        self.stop_listening()

    def stop_listening(self) -> None:
        """Take no more output. `listen` gives what has come, and then None."""
        self._end_line()
        self._lines.put_nowait(None)
        self._listening = False
        self._output.resume_reading()

    def _end_line(self) -> None:
        if self._line:
            self._lines.put_nowait(bytes(self._line))
            self._line.clear()


@asynccontextmanager
async def converse(argv: Sequence[str], *, cwd: Path, env: Mapping[str, str]) -> AsyncIterator[Dialogue]:
    """Start a program, and end its whole process group after the block. OSError means that it never started."""
    dialogue = Dialogue()
    starting = asyncio.ensure_future(start(argv, dialogue, cwd=cwd, env=env))
    try:
        await asyncio.shield(starting)  # cancelled halfway, asyncio would kill the program but not its children
        yield dialogue
    finally:
        process = await starting
        try:
            dialogue.stop_listening()
            await end_group(process, dialogue.drained)
        finally:
            process.close()
        await within(LINGER, dialogue.exited)
