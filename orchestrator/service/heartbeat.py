"""Signs of life for whoever watches from outside, and an end to a process that gives none."""

import asyncio
import faulthandler
import logging
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

from orchestrator.ledger.money import limits
from orchestrator.ledger.upkeep import downtime, health
from orchestrator.store.writer import Store

BEAT_SECONDS = 20.0
HUNG_SECONDS = 300.0  # for a supervisor that has no watchdog of its own
HEARTBEAT_SECONDS = 60.0
TICK_SECONDS = 1.0

log = logging.getLogger("crewline")


class HangGuard:
    """Ends a process that has stopped beating, with each thread's stack, for any supervisor to restart.

    It counts its own ticks and reads no clock, so a laptop's sleep or a frozen machine is one tick.
    """

    def __init__(self) -> None:
        self._silent_seconds = 0.0
        faulthandler.register(signal.SIGPROF, chain=True)
        threading.Thread(target=self._watch, name="hang guard", daemon=True).start()

    def beat(self) -> None:
        self._silent_seconds = 0.0

    def _watch(self) -> None:
        while self._silent_seconds < HUNG_SECONDS:
            # Code that never lets go of the interpreter stops this thread too. Its use of the CPU then ends it.
            signal.setitimer(signal.ITIMER_PROF, HUNG_SECONDS)
            time.sleep(TICK_SECONDS)
            self._silent_seconds += TICK_SECONDS
        try:
            os.write(sys.stderr.fileno(), b"Crewline has hung, and ends itself.\n")
            faulthandler.dump_traceback()
        finally:
            os._exit(1)


def beat(guard: HangGuard | None) -> None:
    if guard:
        guard.beat()
    _tell_systemd("READY=1\nWATCHDOG=1")


async def keep_watch(store: Store, guard: HangGuard | None, *, has_chat: bool) -> None:
    """Beat for as long as the event loop and the writer's thread work. Waiting for the database is no hang."""
    while True:
        write = asyncio.create_task(store.write(downtime.note_life if has_chat else lambda _: None))
        try:
            while not (await asyncio.wait([write], timeout=BEAT_SECONDS))[0]:
                if not store.is_busy:
                    beat(guard)
        finally:
            write.cancel()
        write.result()
        beat(guard)
        await asyncio.sleep(BEAT_SECONDS)


async def keep_limits_published(store: Store, service: str) -> None:
    """Show the other services on the database that this one's limits still hold."""
    while True:
        await asyncio.sleep(BEAT_SECONDS)
        await store.write(limits.publish, service)


def _tell_systemd(news: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.sendto(news.encode(), socket.MSG_DONTWAIT, f"\0{address[1:]}" if address[0] == "@" else address)


async def send_heartbeats(store: Store, url: str) -> None:
    import httpx

    async with httpx.AsyncClient(timeout=10) as client:
        while True:
            if failing := await store.write(health.failing):
                log.warning("No heartbeat is sent, because of: %s.", ", ".join(failing))
            else:
                try:
                    (await client.get(url)).raise_for_status()
                except (httpx.HTTPError, httpx.InvalidURL) as error:
                    log.warning("CREWLINE_HEARTBEAT_URL failed (%s).", type(error).__name__)
            await asyncio.sleep(HEARTBEAT_SECONDS)
