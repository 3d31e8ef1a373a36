"""Reads the initData with which Telegram says who has opened the board as a Mini App."""

import hmac
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import parse_qsl

from orchestrator.ledger.team.authority import Forbidden
from orchestrator.protocol.text import one_line

NOT_SIGNED = "Telegram did not sign that for this team's bot. Send /board to the bot, and open the board from there."


@dataclass(frozen=True)
class Launch:
    person: str
    name: str
    at: datetime
    proof: str


def verified(init_data: str, bot_token: str) -> Launch:
    fields = dict(parse_qsl(init_data, keep_blank_values=True))
    given = fields.pop("hash", "")
    signed = "\n".join(f"{key}={value}" for key, value in sorted(fields.items()))
    key = hmac.digest(b"WebAppData", bot_token.encode(), "sha256")
    proof = hmac.new(key, signed.encode(errors="replace"), "sha256").hexdigest()
    if not hmac.compare_digest(given.encode(errors="replace"), proof.encode()):
        raise Forbidden(NOT_SIGNED)
    try:
        user, at = json.loads(fields["user"]), datetime.fromtimestamp(int(fields["auth_date"]), UTC)
        name = one_line(f"{user.get('first_name', '')} {user.get('last_name', '')}", 40)
        return Launch(str(user["id"]), f"{name} ({user['id']})", at, proof)
    except (KeyError, ValueError):
        raise Forbidden(NOT_SIGNED) from None
