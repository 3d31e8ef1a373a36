"""The daily digest, made from the ledger without a model call."""

from collections import Counter

from orchestrator.chat.card import Card
from orchestrator.chat.cards import listings
from orchestrator.ledger.owner.control import Digest

NAMED = 8


def draw(digest: Digest) -> Card:
    groups = {
        "Done": digest.done,
        "Stuck": digest.stuck,
        "Waiting for you": digest.waiting,
        "Under way or waiting": digest.under_way,
    }
    lines = [f"{title}: {len(names)}{_named(names)}" for title, names in groups.items()]
    return Card("📰 The last 24 hours", "\n".join([*lines, f"Spent: {listings.sum_text(digest.spent)}"]))


def _named(names: list[str]) -> str:
    """List the first names. A schedule's many runs take one place."""
    each = [name if times == 1 else f"{name} ×{times}" for name, times in Counter(names).items()]
    return f" ({', '.join(each[:NAMED])}{', …' if len(each) > NAMED else ''})" if each else ""
