"""Who is signed in to the board. Only the hashes of links and sessions are kept here."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta

from orchestrator.ledger.journal import receipts
from orchestrator.ledger.team import authority, state, tokens
from orchestrator.ledger.team.authority import Forbidden, Rank, Sender
from orchestrator.ledger.upkeep import pairing
from orchestrator.store import schema as db
from orchestrator.store.schema import BoardSession
from orchestrator.store.tx import Tx

LINK_LIFETIME = timedelta(minutes=10)
LIFETIME = timedelta(days=7)
LAUNCH_AGE = timedelta(minutes=10)  # for which Telegram's word on who opened the Mini App is taken
LAUNCH_LIFETIME = timedelta(hours=12)  # opening it again costs one tap
FRONTEND = "telegram"
OWNERS = state.Key[list[str]]("sessions:owners", [])  # as the latest service's environment names them
ALL_ENDED = state.Key[float]("sessions:ended", 0)


def issue_link(tx: Tx, sender: Sender) -> str:
    """Make the path of a link that signs this sender in, once."""
    if not (sender.rank is Rank.MEMBER and sender.person):
        sender.require(Rank.OWNER)
    by_token = sender == authority.TOKEN_HOLDER and db.tokens.first(tx, db.tokens.c.holder == authority.OWNER)
    code = _add(tx, sender, LINK_LIFETIME, is_link=True, token=by_token.digest if by_token else "")
    return f"/board/sign-in?code={code}"


def invited(tx: Tx, code: str) -> Sender | None:
    """Whom a link would sign in. Looking does not use it up."""
    link = _find(tx, code, is_link=True)
    return _sender(link) if link else None


def redeem(tx: Tx, code: str) -> str | None:
    """Use a link up, and return the secret of its session."""
    if not (link := _find(tx, code, is_link=True)):
        return None
    db.sessions.delete(tx, db.sessions.c.id == link.id)
    return _add(tx, _sender(link), LIFETIME, token=link.token)


def launch(tx: Tx, person: str, name: str, at: datetime, proof: str) -> str:
    """Sign in whoever opened the Mini App at that time, and return the session's secret. Each proof works once."""
    if not (rank := _rank(tx, person)):
        raise Forbidden("This board is only for the team's owners and members.")
    is_fresh = abs(tx.now - at) <= LAUNCH_AGE and at.timestamp() >= int(ALL_ENDED.get(tx))
    if not is_fresh or receipts.find(tx, "mini-app", tokens.digest(proof)) is not None:
        raise Forbidden("That sign-in is over. Close the board, and open it again from Telegram.")
    receipts.keep(tx, "mini-app", tokens.digest(proof), {}, 2 * LAUNCH_AGE)
    return _add(tx, Sender(name, rank, person=person), LAUNCH_LIFETIME)


def signed_in(tx: Tx, secret: str) -> Sender | None:
    session = _find(tx, secret, is_link=False)
    return _sender(session) if session else None


def end(tx: Tx, secret: str) -> None:
    db.sessions.delete(tx, db.sessions.c.digest == tokens.digest(secret))


def end_all(tx: Tx) -> int:
    """End every session and every unused link. Returns how many were signed in."""
    ended = sum(_holds(tx, one) for one in db.sessions.all(tx, ~db.sessions.c.is_link))
    db.sessions.delete(tx)
    ALL_ENDED.put(tx, tx.now.timestamp())
    return ended


def follow_owners(tx: Tx, owners: Collection[int]) -> None:
    OWNERS.put(tx, sorted(map(str, owners)))
    end_lapsed(tx)


def end_lapsed(tx: Tx) -> None:
    """Forget what no longer holds, so that it stays over even if its person gets their rank back."""
    for session in db.sessions.all(tx):
        if not _holds(tx, session):
            db.sessions.delete(tx, db.sessions.c.id == session.id)


def _add(tx: Tx, sender: Sender, lifetime: timedelta, *, is_link: bool = False, token: str = "") -> str:
    db.sessions.delete(tx, db.sessions.c.expires_at <= tx.now)
    secret = tokens.new()
    session = BoardSession(
        digest=tokens.digest(secret), is_link=is_link, name=sender.name, rank=sender.rank, expires_at=tx.now + lifetime
    )
    db.sessions.add(tx, replace(session, person=sender.person, token=token))
    return secret


def _find(tx: Tx, secret: str, *, is_link: bool) -> BoardSession | None:
    session = db.sessions.first(tx, db.sessions.c.digest == tokens.digest(secret))
    return session if session and session.is_link == is_link and _holds(tx, session) else None


def _holds(tx: Tx, session: BoardSession) -> bool:
    if session.expires_at <= tx.now:
        return False
    if session.token:
        return db.tokens.count(tx, db.tokens.c.digest == session.token) > 0
    return not session.person or (_rank(tx, session.person) or 0) >= session.rank


def _rank(tx: Tx, person: str) -> Rank | None:
    configured = OWNERS.get(tx)
    if person in configured or (not configured and person == pairing.owner(tx, FRONTEND)):
        return Rank.OWNER
    return Rank.MEMBER if person in map(str, tx.config.telegram.members) else None


def _sender(session: BoardSession) -> Sender:
    return Sender(session.name, Rank(session.rank), "Only an owner can do that.", person=session.person)
