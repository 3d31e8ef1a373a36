"""The morning's page, made from the ledger without a model call."""

from orchestrator.chat.card import Button, Card
from orchestrator.chat.cards import listings, spending, stuck_card
from orchestrator.ledger.owner.control import Digest, Finished, Need
from orchestrator.protocol.text import one_line

RESULTS = 40
NAMED = 8


def draw(digest: Digest) -> Card:
    now = digest.status
    needs = [f"• {need.text}" for need in now.needs_you]
    sections = [
        listings.warnings(now),
        _section("Done", digest.done, RESULTS),
        [f"Needs you: {len(needs)}", *listings.first(needs, len(needs), NAMED)],
        _section("Mended itself", digest.mended, NAMED) if digest.mended else [],
        [f"Open tasks: {now.open_tasks}", *listings.on_hold(now), f"Spent: {spending.sum_text(digest.spent)}"],
    ]
    buttons = [_buttons(need) for need in now.needs_you[:NAMED] if need.request or need.task]
    if len(needs) > NAMED:
        buttons.append((Button("Show what waits", "show:all"),))
    text = "\n\n".join("\n".join(lines) for lines in sections if lines)
    return Card("📰 The last 24 hours", text, buttons=tuple(buttons))


def _section(title: str, entries: list[Finished], most: int) -> list[str]:
    """A heading and its lines. A schedule's many runs take one line, which shows the latest."""
    by_name: dict[str, list[str]] = {}
    for entry in entries:
        by_name.setdefault(entry.name, []).append(entry.text)
    lines = [
        f"• {name}{f' ×{len(texts)}' if len(texts) > 1 else ''}: {one_line(texts[-1], 100)}"
        for name, texts in by_name.items()
    ]
    return [f"{title}: {len(entries)}", *listings.first(lines, len(lines), most)]


def _buttons(need: Need) -> tuple[Button, ...]:
    """The buttons for one thing that waits. A request's only brings its card, since a yes is for what was seen."""
    if need.task is None:
        return (Button(f"Decide: {one_line(need.text, 40)}", f"show:{need.request}"),)
    name = one_line(need.task.name, 24)
    return tuple(
        stuck_card.button(f"{label} {name}", need.task.id, need.attempt, label.lower()) for label in ("Retry", "Cancel")
    )
