"""What every request under /board/ must pass, and what every answer tells the browser."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import HTTPException
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.gateways.http.guard import MAX_BODY
from orchestrator.settings.sections import HttpConfig

TELEGRAM_WEB = "https://web.telegram.org"
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors {ancestors}"
)
HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with none at all, a browser would not name the origin of a form either
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}
FOREIGN_HOST = "The board does not answer to that host name. Set http.url in crewline.toml to the address that you use."
CROSS_SITE = "The board takes no request from another site's page."


class Shield:
    def __init__(self, app: ASGIApp, http: HttpConfig) -> None:
        self._app, self._http = app, http
        policy = POLICY.format(ancestors=TELEGRAM_WEB if http.is_https else "'none'")
        self._headers = HEADERS | {"Content-Security-Policy": policy}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > MAX_BODY:
                raise HTTPException(413, f"A form has at most {MAX_BODY:,} bytes.")
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in self._headers.items():
                    headers.setdefault(name, value)
            await send(message)

        headers, app = Headers(scope=scope), self._app
        if not is_our_host(headers.get("host", ""), self._http):
            app = PlainTextResponse(FOREIGN_HOST, 403)
        elif is_cross_site(scope["method"], headers, self._http):
            app = PlainTextResponse(CROSS_SITE, 403)
        await app(scope, limited, marked)


def is_our_host(host: str, http: HttpConfig) -> bool:
    """Any other name may be one that a foreign page has pointed at this machine. A tunnel may change the port."""
    with suppress(ValueError):
        parts = urlsplit(f"//{host}")
        if not parts.hostname or parts.netloc != host or "@" in host:
            return False
        named = ("localhost", http.host.lower(), urlsplit(http.url or "").hostname)
        return parts.hostname in named or ipaddress.ip_address(parts.hostname).is_loopback
    return False


def is_cross_site(method: str, headers: Headers, http: HttpConfig) -> bool:
    """Another site, or another port of this one, may only send the browser to a page."""
    is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if method in ("GET", "HEAD") and headers.get("sec-fetch-mode") == "navigate":
        return False
    if (origin := headers.get("origin")) is None:
        return is_foreign
    host = headers.get("host", "").lower()
    return is_foreign or origin.lower() not in (f"http://{host}", f"https://{host}", _origin(http.url or ""))


def _origin(url: str) -> str:
    parts = urlsplit(url.lower())
    return f"{parts.scheme}://{parts.netloc}".removesuffix(":443" if parts.scheme == "https" else ":80")
