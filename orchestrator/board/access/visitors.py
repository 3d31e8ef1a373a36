"""Who is behind a request: the session's cookie, and the token that shows that a POST comes from our own page."""

import hmac
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from orchestrator.gateways.http.guard import Guard
from orchestrator.ledger.team.authority import Sender
from orchestrator.ledger.upkeep import sessions


class SignedOut(Exception):
    """The request has no session."""


class Gate(Guard):
    """The board's guard, which also knows the session's cookie."""

    def cookie(self, request: Request) -> str:
        """The cookie's name. Browsers do not keep cookies apart by port, and two Crewlines may share a host."""
        return f"{'__Secure-' if self.is_secure(request) else ''}crewline-{self.settings.port}"

    def is_secure(self, request: Request) -> bool:
        """Whether it came through the HTTPS address. A proxy may have put its own Host in, but then says so."""
        url = (self.settings.config.http.url or "").lower()
        host = request.headers.get("host", "").lower()
        is_proxied = request.headers.get("x-forwarded-proto") == "https"
        return url.startswith("https://") and (is_proxied or url.split("/")[2].removesuffix(":443") == host)


@dataclass(frozen=True)
class Visitor:
    sender: Sender
    secret: str = field(repr=False)
    gate: Gate = field(repr=False)

    @property
    def csrf(self) -> str:
        return hmac.new(self.secret.encode(), b"csrf", "sha256").hexdigest()


def gate(request: Request) -> Gate:
    found: Gate = request.app.state.gate
    return found


async def visitor_of(request: Request) -> Visitor | None:
    ours = gate(request)
    secret = request.cookies.get(ours.cookie(request), "")
    sender = await ours.read(lambda tx: sessions.signed_in(tx, secret)) if secret else None
    return Visitor(sender, secret, ours) if sender else None


async def signed_in(request: Request) -> Visitor:
    if not (visitor := await visitor_of(request)):
        raise SignedOut
    visitor.gate.count(visitor.sender.name)
    if request.method not in ("GET", "HEAD"):
        given = request.headers.get("x-csrf-token") or (await request.form()).get("csrf")
        if not isinstance(given, str) or not hmac.compare_digest(given.encode(errors="replace"), visitor.csrf.encode()):
            raise HTTPException(403, "That form is from another session or another site. Load the page again.")
    return visitor


SignedIn = Annotated[Visitor, Depends(signed_in)]
