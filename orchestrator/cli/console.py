"""The console front end: lines from standard input, cards to standard output."""

import asyncio
import os
import threading
from contextlib import suppress

from orchestrator.cli.terminal import Terminal
from orchestrator.ledger.team.authority import Sender
from orchestrator.settings.load import Settings
from orchestrator.store.writer import Store

GREETING = "Crewline console. Type /help, or a button's number to press it. /quit or Ctrl-C leaves."


class ConsoleFrontEnd:
    name = Terminal.name

    def __init__(self, sender: Sender, settings: Settings, store: Store) -> None:
        self._terminal = Terminal(settings, store, sender)
        self._lines: asyncio.Queue[str | None] = asyncio.Queue()
        threading.Thread(target=self._read, args=(asyncio.get_running_loop(),), daemon=True).start()

    async def run(self) -> None:
        self._terminal.print(GREETING, "dim")
        async with asyncio.TaskGroup() as loops:
            delivery = loops.create_task(self._terminal.courier.run())
            while (line := await self._lines.get()) is not None and line.strip() not in ("/quit", "/exit"):
                await self._terminal.type(line)
                await self._terminal.courier.flush()  # the next line may be the number of a button in the answer
            if line is None:  # the end of piped input: finish what it asked for
                await self._terminal.settle()
            await self._terminal.courier.flush()
            delivery.cancel()

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        """Pass on the lines typed. Unbuffered, since Python cannot exit while a thread holds sys.stdin's lock."""
        with suppress(RuntimeError):  # the loop has closed
            with suppress(OSError), os.fdopen(0, "rb", buffering=0, closefd=False) as lines:
                for line in lines:
                    loop.call_soon_threadsafe(self._lines.put_nowait, line.decode("utf-8-sig", errors="replace"))
            loop.call_soon_threadsafe(self._lines.put_nowait, None)
