"""Everything about one task, for finding out what went wrong."""

from zoneinfo import ZoneInfo

from orchestrator.chat.card import Button, Card
from orchestrator.chat.cards import listings, spending
from orchestrator.ledger.owner.task_views import Details
from orchestrator.protocol.amounts import cost_text
from orchestrator.protocol.text import clip, one_line


def card(details: Details, *, most: int = 12, width: int = 80) -> Card:
    """Show the latest `most` entries of each list, each cut to `width`."""
    unpriced = f" + {details.unpriced_tokens:,} tokens with no known price" if details.unpriced_tokens else ""
    covered = spending.subscription_text(details.on_subscription)
    lines = [
        clip(details.text, 4 * width),
        "",
        f"Cost: {cost_text(details.model_cost)}{unpriced}{covered}, in {details.model_calls} model calls",
    ]
    paid = {details.currency: details.paid} if details.paid else {}
    if paid := paid | details.paid_in_other_currencies:
        lines.append(f"Paid: {spending.amounts_text(paid)}")
    lines += [f"Last error: {clip(details.last_error, 6 * width)}"] if details.last_error else []
    lists = {
        "Timeline": [
            f"{one.at:%d %b %H:%M:%S} {one.headline}" + (f": {one_line(one.detail, width)}" if one.detail else "")
            for one in details.timeline
        ],
        "Tool calls": [
            f"{use.agent}: {one_line(use.tool, 64)} {one_line(use.arguments, width)} "
            f"{'✗' if use.failed else '→'} {one_line(use.result or '(no result)', width)}"
            for use in details.tool_calls
        ],
        "Subtasks": [listings.task_line(child, ZoneInfo(details.zone)) for child in details.subtasks],
    }
    for title, entries in lists.items():
        if entries:
            heading = f"{title} (the last {most} of {len(entries)})" if len(entries) > most else title
            lines += ["", heading, *entries[-most:]]
    if shown := details.files[: 3 * most]:
        first = f" (the first {len(shown)} of {details.file_count:,})" if details.file_count > len(shown) else ""
        lines += ["", f"Files changed{first}", *(one.line for one in shown)]
    undo = ((Button("Undo file changes", f"task:{details.id}:0:undo"),),) if details.can_undo else ()
    return Card(listings.task_line(details, ZoneInfo(details.zone)), "\n".join(lines), buttons=undo)
