"""Stands between Postgres and its clients on loopback: it counts their round trips, and can put the server far away."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

ENDS_A_REQUEST = (b"Q", b"S")  # a simple query, and the Sync behind any other statement or a whole pipeline


@dataclass
class Line:
    round_trips: int = 0
    is_writer: bool = False  # only the service's writer listens


class Relay:
    def __init__(self, url, delay=0.0):
        """`delay` is the seconds that each round trip takes longer."""
        self._port, self._url, self.delay, self.lines = urlsplit(url).port, url, delay, []

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        port = self._server.sockets[0].getsockname()[1]
        self.url = self._url.replace(f":{self._port}/", f":{port}/") + "?sslmode=disable"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result(30)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def round_trips(self, only_writer=False):
        return sum(line.round_trips for line in self.lines if line.is_writer or not only_writer)

    async def _close(self):
        self._server.close()
        for task in (others := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _serve(self, client, to_client):
        self.lines.append(line := Line())
        server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        ways = [asyncio.create_task(way) for way in (_ask(client, to_server, line), self._answer(server, to_client))]
        with suppress(asyncio.CancelledError):
            await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
        for way in ways:
            way.cancel()
        to_server.close()
        to_client.close()

    async def _answer(self, server, to_client):
        with suppress(OSError):
            while data := await server.read(1 << 16):
                if self.delay:
                    self._loop.call_later(self.delay, to_client.write, data)
                else:
                    to_client.write(data)


async def _ask(client, to_server, line):
    rest, named = b"", 0  # the first message has no letter before its length
    with suppress(OSError):
        while data := await client.read(1 << 16):
            rest, at = rest + data, 0
            while len(rest) >= at + 5 and (end := at + named + int.from_bytes(rest[at + named :][:4])) <= len(rest):
                line.round_trips += rest[at : at + named] in ENDS_A_REQUEST
                line.is_writer |= rest[at + 5 : at + 11] == b"LISTEN"
                at, named = end, 1
            rest = rest[at:]
            to_server.write(data)
