"""The HTTP proxy that is a sandbox's only way out. It lets listed hosts through, and remembers what it refused."""

import asyncio
import re
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import urlsplit

from orchestrator.agents.host import addresses, relay, socks
from orchestrator.protocol import hosts
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings import proxies
from orchestrator.settings.load import Settings

PORT = 31280  # inside the sandbox
URL = f"http://127.0.0.1:{PORT}"
LOOPBACK = ("localhost", "127.0.0.1", "::1")
HEAD_SECONDS = 60
MAX_REMEMBERED = 10
REQUEST = re.compile(r"(CONNECT |([A-Z-]+) (?i:http)://)([^\s/?#@]+)([/?]\S*)? (HTTP/1\.[01])", re.ASCII)
FOR_ONE_HOP = re.compile(rb"(host|connection|keep-alive|proxy-[\w-]+):", re.IGNORECASE)

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass
class Refused:
    """What one sandbox has tried in vain to reach."""

    unlisted: list[str] = field(default_factory=list)  # hosts
    faults: list[str] = field(default_factory=list)  # sentences, on hosts that listing would not open

    def take(self, cure: str) -> str:
        """Say what was refused since the last time. `cure` says how to get a host listed."""
        said = [f"The sandbox refused to reach {', '.join(self.unlisted)}. {cure}"] if self.unlisted else []
        said += self.faults
        self.unlisted, self.faults = [], []
        return "\n".join(said)


@dataclass
class Proxy:
    settings: Settings
    hosts: Sequence[str]
    forwarded: Collection[int] = ()  # ports of this machine's loopback that the sandbox is given anyway
    refused: Refused = field(default_factory=Refused)

    def variables(self) -> dict[str, str]:
        """How programs learn of the proxy. Loopback is the sandbox's own, for its tests, unless it is listed."""
        listed = {re.sub(r":\d+$", "", entry).strip("[]") for entry in self.hosts}
        direct = [host for host in LOOPBACK if host not in listed]
        usual = {"http_proxy": URL, "https_proxy": URL, "no_proxy": ",".join(direct)}
        return usual | {name.upper(): value for name, value in usual.items()} | {"NODE_USE_ENV_PROXY": "1"}

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one connection: a tunnel, or a single plain request."""
        async with asyncio.timeout(HEAD_SECONDS):
            first, *headers = await _head(reader)
        try:
            if (asked := REQUEST.fullmatch(first.decode())) is None:
                raise ValueError
            _, method, authority, path, version = asked.groups("")
            target = urlsplit(f"//{authority}")
            host, port = hosts.name(target.hostname or ""), target.port or (80 if method else 443)
        except ValueError:
            return _answer(writer, HTTPStatus.BAD_REQUEST, "This proxy takes CONNECT, and requests for http:// URLs.")
        try:
            answers, onward = await self._open(host, port)
        except CrewlineError as error:
            return _answer(writer, HTTPStatus.FORBIDDEN, str(error))
        except OSError as error:
            return _answer(writer, HTTPStatus.BAD_GATEWAY, f"{host} cannot be reached ({type(error).__name__})")
        with closing(onward):
            if method:
                line = f"{method} /{path.removeprefix('/')} {version}\r\nHost: {authority}"
                onward.write(_last_on_its_connection(line.encode(), headers))
            else:
                writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            await relay.both_ways(relay.copy(reader, onward), (_pass_answer if method else relay.copy)(answers, writer))
        return None

    async def _open(self, host: str, port: int) -> Streams:
        if host in LOOPBACK and port in self.forwarded:
            return await asyncio.open_connection("127.0.0.1", port)
        # Before any look-up, since a name can carry a secret out.
        if not hosts.allows(self.hosts, host, port) and not self._is_barred(host):
            _remember(self.refused.unlisted, named := hosts.joined(host, None if port in (80, 443) else port))
            raise CrewlineError(f"{named} is not among the hosts that this sandbox may reach.")
        try:
            *earlier, last = await self._checked(host, port)
        except CrewlineError as error:
            _remember(self.refused.faults, str(error))
            raise
        for address in earlier:
            with suppress(OSError):
                return await _connect(host, address, port)
        return await _connect(host, last, port)

    def _is_barred(self, host: str) -> bool:
        """Whether the host is an address that `_checked` refuses, so that listing it would not help."""
        try:
            return not addresses.is_allowed(host, host, self.settings.config.fetch.allow)
        except ValueError:  # a name
            return False

    async def _checked(self, host: str, port: int) -> list[str]:
        found = await addresses.checked(host, self.settings.config.fetch.allow)
        if port == self.settings.port and not all(map(addresses.is_public, found)):
            raise CrewlineError(f"{hosts.joined(host, port)} is Crewline's own port, so it is refused.")
        return found


async def _connect(host: str, address: str, port: int) -> Streams:
    async with asyncio.timeout(addresses.CONNECT_SECONDS):
        if addresses.is_public(address) and (through := proxies.socks_for(host)):
            return await socks.open_connection(through, address, port)
        return await asyncio.open_connection(address, port)


async def _head(reader: asyncio.StreamReader) -> list[bytes]:
    return (await reader.readuntil(b"\r\n\r\n"))[:-4].split(b"\r\n")


def _last_on_its_connection(first: bytes, headers: list[bytes]) -> bytes:
    """A head that ends its connection, so that the next request, which may be for another host, is checked too."""
    kept = [header for header in headers if not FOR_ONE_HOP.match(header)]
    return b"\r\n".join([first, *kept, b"Connection: close", b"", b""])


async def _pass_answer(answers: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    first, *headers = await _head(answers)
    while re.match(rb"\S+ 1", first):  # such as 100 Continue
        writer.write(b"\r\n".join([first, *headers, b"", b""]))
        await writer.drain()
        first, *headers = await _head(answers)
    writer.write(_last_on_its_connection(first, headers))
    await relay.copy(answers, writer)


def _answer(writer: asyncio.StreamWriter, status: HTTPStatus, why: str) -> None:
    """Send a refusal. Its reason is in the status line too, since most clients show no more of a refused tunnel."""
    body = f"{why}\n".encode()
    headers = [b"Content-Type: text/plain; charset=utf-8", b"Content-Length: %d" % len(body)]
    writer.write(_last_on_its_connection(f"HTTP/1.1 {status.value} {why}".encode(), headers) + body)


def _remember(kept: list[str], news: str) -> None:
    if news not in kept and len(kept) < MAX_REMEMBERED:
        kept.append(news)
