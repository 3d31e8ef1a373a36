"""Which addresses an agent may reach: public ones, and of the owner's own network only what `fetch.allow` names."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from ipaddress import IPv6Address, ip_address, ip_network

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line

NAT64 = ip_network("64:ff9b::/96")
NOT_PUBLIC = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))  # cloud hosts' own services
CONNECT_SECONDS = 10  # for each of a name's addresses

Resolver = Callable[[str], Awaitable[list[str]]]


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        inner = ip_address(int(address) & 0xFFFFFFFF) if address in NAT64 else address.ipv4_mapped or address.sixtofour
        if inner or address.is_site_local:
            return bool(inner) and is_public(str(inner))
    special = address.is_multicast or address.is_reserved or any(address in network for network in NOT_PUBLIC)
    return address.is_global and not special


def is_allowed(host: str, address: str, allowed: Sequence[str]) -> bool:
    networks = [ip_network(entry) for entry in allowed if "/" in entry]
    return is_public(address) or host in allowed or any(ip_address(address) in network for network in networks)


async def look_up(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


async def checked(name: str, allowed: Sequence[str], resolve: Resolver = look_up) -> list[str]:
    """The addresses of a host, if all are allowed. Call these, and not the name, which could resolve anew."""
    host = name.rstrip(".")
    try:
        addresses = [str(ip_address(host))]
    except ValueError:
        addresses = await resolve(name)
    if not all(is_allowed(host, address, allowed) for address in addresses):
        raise CrewlineError(
            f"{one_line(host)} is a private, loopback or link-local address, so it is refused. "
            "Only the owner can allow it, under fetch.allow."
        )
    return addresses
