"""A plain connection through the owner's SOCKS proxy, for what is not HTTP."""

import asyncio
from contextlib import ExitStack, closing
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from socksio import ProtocolError, socks5

DEFAULT_PORT = 1080
ADDRESS_BYTES = {1: 4, 4: 16}  # by a reply's type of address. A name gives its own length


async def open_connection(proxy: str, address: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Connect to an address through the proxy. Like asyncio's function, it raises OSError."""
    url, talk = urlsplit(proxy), socks5.SOCKS5Connection()
    reader, writer = await asyncio.open_connection(url.hostname, url.port or DEFAULT_PORT)

    async def exchange(request: Any, size: int) -> bytes:
        talk.send(request)
        writer.write(talk.data_to_send())
        return await reader.readexactly(size)

    with ExitStack() as on_failure:
        on_failure.enter_context(closing(writer))
        try:
            methods = socks5.SOCKS5AuthMethod
            method = methods.USERNAME_PASSWORD if url.username else methods.NO_AUTH_REQUIRED
            talk.receive_data(await exchange(socks5.SOCKS5AuthMethodsRequest([method]), 2))
            if url.username:
                login = unquote_to_bytes(url.username), unquote_to_bytes(url.password or "")
                talk.receive_data(await exchange(socks5.SOCKS5UsernamePasswordRequest(*login), 2))
            wanted = socks5.SOCKS5CommandRequest.from_address(socks5.SOCKS5Command.CONNECT, (address, port))
            _, failure, _, kind, first = await exchange(wanted, 5)
            await reader.readexactly(ADDRESS_BYTES.get(kind, first + 1) + 1)
        except (ProtocolError, EOFError):
            failure = True
        if failure:
            raise ConnectionRefusedError("The SOCKS proxy refused.")
        on_failure.pop_all()
    return reader, writer
