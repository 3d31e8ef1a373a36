"""The owner token, with which a script can decide approvals. Only its hash is stored."""

import hashlib
import secrets

from orchestrator.ledger import journal
from orchestrator.store import schema as db
from orchestrator.store.schema import Token
from orchestrator.store.tx import Tx


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def issue_owner_token(tx: Tx) -> str:
    """Make a new one, which ends the one before."""
    token = f"crew_{secrets.token_urlsafe(32)}"
    db.tokens.delete(tx, db.tokens.c.holder == journal.OWNER)
    db.tokens.add(tx, Token(holder=journal.OWNER, digest=digest(token)))
    return token


def is_owner_token(tx: Tx, token: str) -> bool:
    return db.tokens.count(tx, db.tokens.c.holder == journal.OWNER, db.tokens.c.digest == digest(token)) > 0
