"""POST /hooks/NAME: checks who sent a delivery, by that service's own scheme, and stores it before it answers."""

import asyncio
import hashlib
import hmac
import json
import re
import time
from contextlib import nullcontext, suppress
from typing import Any
from urllib.parse import parse_qs

from fastapi import FastAPI, HTTPException, Request, Response

from orchestrator.gateways.http.guard import STRANGERS, Guard, bears, json_response, promptly, raw_body
from orchestrator.ledger.schedules import hooks
from orchestrator.ledger.schedules.hooks import Arrival, Outcome
from orchestrator.protocol.text import Redactor, decode

MAX_BYTES = 5_000_000
AT_ONCE = 10  # large bodies in memory, since a signature can be checked only once all of one has come
SMALL = 250_000  # bytes. These never wait, so that a stranger's slow uploads hold up no usual delivery
STRIPE_SECONDS = 300  # the age up to which Stripe's own libraries take a signature
UNVERIFIED = {
    "github": "X-Hub-Signature-256 is missing, or was not made with this hook's secret.",
    "stripe": "Stripe-Signature is missing, was not made with this hook's secret, or is over 5 minutes old.",
    "bearer": "Send this hook's secret as: Authorization: Bearer SECRET",
}


def add_routes(app: FastAPI, guard: Guard) -> None:
    turns = asyncio.Semaphore(AT_ONCE)

    @app.post("/hooks/{name}", include_in_schema=False)
    async def deliver(name: str, request: Request) -> Response:
        hook = guard.store.database.config.hooks.get(name := name.lower())
        if hook is None or not (secret := guard.settings.env.get(hook.secret_env, "").strip()):
            guard.count(STRANGERS)
            raise HTTPException(404, "There is no such hook.")
        length = int(request.headers.get("content-length", 0))
        is_small = length <= SMALL and "transfer-encoding" not in request.headers
        async with nullcontext() if is_small else turns:
            body = await raw_body(request, MAX_BYTES)
            if not _is_verified(hook.verify, request, body, secret):
                guard.count(STRANGERS)
                raise HTTPException(401, UNVERIFIED[hook.verify])
            guard.count(f"(hook {name})")
            arrival = await asyncio.to_thread(_read, hook.verify, request, body, guard.settings.redact)
            outcome = await promptly(guard.store.write(hooks.receive, name, arrival))
        if outcome is Outcome.FULL:
            full = f"{hooks.MAX_WAITING:,} deliveries wait for the owner, so this one was not stored."
            raise HTTPException(429, full, {"Retry-After": "3600"})
        return json_response({"ok": True, "outcome": outcome})


def _is_verified(scheme: str, request: Request, body: bytes, secret: str) -> bool:
    def signs(given: str, signed: bytes) -> bool:
        expected = hmac.new(secret.encode(errors="replace"), signed, "sha256").hexdigest()
        return hmac.compare_digest(given.encode(), expected.encode())

    if scheme == "github":
        kind, _, given = request.headers.get("x-hub-signature-256", "").partition("=")
        return kind == "sha256" and signs(given, body)
    if scheme == "stripe":  # while a secret is being replaced, there is a v1 for the old one and for the new
        parts = [part.strip().partition("=") for part in request.headers.get("stripe-signature", "").split(",")[:10]]
        sent = next((value for key, _, value in parts if key == "t"), "")
        if not re.fullmatch("[0-9]{1,12}", sent) or abs(time.time() - int(sent)) > STRIPE_SECONDS:
            return False
        return any(signs(value, f"{sent}.".encode() + body) for key, _, value in parts if key == "v1")
    return bears(request, secret)


def _read(scheme: str, request: Request, body: bytes, redact: Redactor) -> Arrival:
    """A delivery's event, its text, and a key that tells a redelivery. GitHub signs no header, so none is in that."""
    text = decode(body)
    if text is None:
        text = f"({len(body):,} bytes that are not text)"
    if scheme == "github" and text.startswith("payload="):  # its other content type
        text = parse_qs(text).get("payload", [""])[0]
    fields: dict[str, Any] = {}
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text)
        fields = parsed if isinstance(parsed, dict) else {}
        text = _readable(parsed)

    def field(name: str) -> str:
        return value if isinstance(value := fields.get(name), str) else ""

    own_key = request.headers.get("idempotency-key", "") if scheme == "bearer" else ""
    identity = own_key.encode() + b"\n" + body
    if scheme == "github":
        event = ".".join(filter(None, [request.headers.get("x-github-event", ""), field("action")]))
    elif scheme == "stripe":  # an event's count of pending deliveries can differ when it comes again
        event, identity = field("type"), field("id").encode(errors="replace") or identity
    else:
        event = field("event") or field("type")
    key = hashlib.sha256(identity).hexdigest()
    return Arrival(redact(event), redact(text), key, may_recur=scheme == "bearer" and not own_key)


def _readable(parsed: object) -> str:
    """JSON with a line for each value, unless the room that this takes would have the payload cut."""
    compact = json.dumps(parsed, ensure_ascii=False)
    return json.dumps(parsed, ensure_ascii=False, indent=1) if len(compact) < hooks.MAX_PAYLOAD // 4 else compact
