"""Tokens: the owner's, with which a script can decide approvals, and each outside agent's. Only hashes are stored."""

import hashlib
import secrets

from orchestrator.ledger.team import authority, roster
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent, Token
from orchestrator.store.states import AgentKind
from orchestrator.store.tx import Tx


def new() -> str:
    """A token, in the shape by which it is hidden wherever it turns up."""
    return f"crew_{secrets.token_urlsafe(32)}"


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def issue_owner_token(tx: Tx) -> str:
    """Make a new owner token, which ends the one before."""
    return issue(tx, authority.OWNER, None)


def issue(tx: Tx, holder: str, project: str | None) -> str:
    token = new()
    revoke(tx, holder)
    db.tokens.add(tx, Token(holder=holder, digest=digest(token), project=project))
    return token


def revoke(tx: Tx, holder: str) -> None:
    db.tokens.delete(tx, db.tokens.c.holder == holder)


def has_token(tx: Tx, agent: Agent) -> bool:
    return db.tokens.count(tx, db.tokens.c.holder == agent.name, db.tokens.c.project == agent.project) > 0


def agent_of(tx: Tx, token: str) -> Agent | None:
    """The outside agent whose token this is. None once it has left, or is run by Crewline."""
    row = db.tokens.first(tx, db.tokens.c.digest == digest(token))
    agent = roster.find(tx, row.project, row.holder) if row and row.project else None
    return agent if agent and agent.kind is AgentKind.EXTERNAL else None


def is_owner_token(tx: Tx, token: str) -> bool:
    return db.tokens.count(tx, db.tokens.c.holder == authority.OWNER, db.tokens.c.digest == digest(token)) > 0
