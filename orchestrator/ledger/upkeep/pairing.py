"""Who owns a front end and which chat is its home, where the configuration does not say.

Only the hash of a pairing code is stored, or even passed in.
"""

import secrets
from collections.abc import Callable
from datetime import datetime, timedelta
from enum import Enum, auto

from sqlalchemy import select

from orchestrator.ledger.team import state, tokens
from orchestrator.store import schema as db
from orchestrator.store.schema import Token
from orchestrator.store.tx import Tx

LIFETIME = timedelta(minutes=30)
WINDOW = timedelta(minutes=10)
GUESSES_EACH = 5  # in one window. There is no limit on all together, with which strangers could shut the owner out
ANSWERED_GUESSES = 20  # in one window, so that strangers cannot use up the bot's rate of messages
REMEMBERED_GUESSES = 1000
GUESSES = state.Key[list[tuple[str, float]]]("guesses", [])  # who and when. Like those below, by front end
OWNER, HOME, BOT = state.text("owner"), state.text("home"), state.text("bot")


class Guess(Enum):
    RIGHT = auto()
    WRONG = auto()
    IGNORED = auto()  # one guess too many, which gets no answer


def issue(tx: Tx, frontend: str) -> str:
    """Make a code, which ends the one before and forgives all guesses."""
    code = secrets.token_hex(16)
    db.tokens.delete(tx, db.tokens.c.holder == f"pairing:{frontend}")
    db.tokens.add(tx, Token(holder=f"pairing:{frontend}", digest=tokens.digest(code)))
    GUESSES.of(frontend).put(tx, None)
    return code


def expiry(tx: Tx, frontend: str) -> datetime | None:
    """When the unspent code ends, or ended."""
    token = db.tokens.first(tx, db.tokens.c.holder == f"pairing:{frontend}")
    return token.created_at + LIFETIME if token else None


def spend(tx: Tx, frontend: str, hashed: str) -> bool:
    """End the code if this is its hash. True if it was still good."""
    c = db.tokens.c
    good = (c.holder == f"pairing:{frontend}", c.digest == hashed, c.created_at > tx.now - LIFETIME)
    found = db.tokens.count(tx, *good) > 0
    db.tokens.delete(tx, *good)
    return found


def redeem(tx: Tx, frontend: str, user: str, hashed: str) -> Guess:
    """Try a code. The right one makes this user the owner, in place of any who paired before."""
    since = (tx.now - WINDOW).timestamp()
    guesses = [guess for guess in GUESSES.of(frontend).get(tx) if guess[1] > since]
    if sum(who == user for who, _ in guesses) >= GUESSES_EACH:
        return Guess.IGNORED
    if spend(tx, frontend, hashed):
        OWNER.of(frontend).put(tx, user)
        return Guess.RIGHT
    guesses.append((user, tx.now.timestamp()))
    GUESSES.of(frontend).put(tx, guesses[-REMEMBERED_GUESSES:])
    return Guess.WRONG if len(guesses) <= ANSWERED_GUESSES else Guess.IGNORED


def owner(tx: Tx, frontend: str) -> str | None:
    return OWNER.of(frontend).get(tx) or None


def choose_home(tx: Tx, frontend: str, chat: str, by: str) -> None:
    HOME.of(frontend).put(tx, f"{chat} {by}")


def home(tx: Tx, frontend: str, owners: list[str]) -> str | None:
    """The chosen chat, for as long as whoever chose it is an owner."""
    chat, _, by = HOME.of(frontend).get(tx).partition(" ")
    return chat if by in owners else None


def change_bot(tx: Tx, frontend: str, bot: str) -> bool:
    """Note which bot speaks. True if another did before: its buttons and message ids are dead, so cards start anew."""
    before = BOT.of(frontend).get(tx)
    BOT.of(frontend).put(tx, bot)
    if changed := before not in ("", bot):
        db.posts.delete(tx, db.posts.c.frontend == frontend)
    return changed


def leave_chats(tx: Tx, frontend: str, keep: Callable[[str], bool]) -> None:
    """Forget what was posted in the other chats, where buttons no longer work."""
    c = db.posts.c
    chats = tx.execute(select(c.chat).where(c.frontend == frontend).distinct()).scalars().all()
    db.posts.delete(tx, c.frontend == frontend, c.chat.in_([chat for chat in chats if not keep(chat)]))


def let_in(tx: Tx) -> None:
    """Send refused messages again without their pause, now that the bot may write where it could not."""
    db.outbox.update_all(tx, db.outbox.c.pending, db.outbox.c.not_before.is_not(None), not_before=None)
