"""The proxy variables of the process, which the HTTP libraries read for themselves."""

import os
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from orchestrator.protocol.errors import CrewlineError

VARIABLES = ("all_proxy", "https_proxy", "http_proxy")  # in either case
SOCKS = ("socks5", "socks5h")


def check(environ: Mapping[str, str] = os.environ) -> None:
    """Name a variable that would make every client fail. Its value is not shown, since it may hold a password."""
    for name, value in environ.items():
        if name.lower() in VARIABLES and value and _scheme(value) not in ("http", "https", *SOCKS):
            raise CrewlineError(
                f"{name} is not a proxy that Crewline can use. Write it as http://host:port or socks5://host:port, "
                "or unset it."
            )


def socks_for(host: str) -> str | None:
    """The SOCKS proxy that ALL_PROXY names, unless NO_PROXY has this host."""
    from urllib.request import getproxies, proxy_bypass

    proxy = getproxies().get("all")
    return proxy if proxy and _scheme(proxy) in SOCKS and not proxy_bypass(host) else None


def _scheme(proxy: str) -> str | None:
    """None for an address that cannot be read."""
    with suppress(ValueError):
        url = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        if url.hostname and url.port != 0 and proxy.isprintable():
            return url.scheme
    return None
