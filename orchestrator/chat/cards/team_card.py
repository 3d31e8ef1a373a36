"""The roster, as the chat shows it."""

from datetime import datetime, timedelta

from orchestrator.chat.card import Card
from orchestrator.ledger.owner.team import AgentView
from orchestrator.ledger.team import roster
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import duration_text

ICONS = {"online": "🟢", "degraded": "🟡", "offline": "🔴", "left": "🪦", "not seen yet": "⚪"}


def card(agents: list[AgentView], now: datetime) -> Card:
    lines = []
    for one in agents:
        ago = timedelta(minutes=int((now - one.last_seen).total_seconds() // 60)) if one.last_seen else None
        facts = [
            f"{one.status} ({one.reason})" if one.reason else one.status,
            f"on {one.task}" if one.task else "",
            "" if ago is None else f"seen {duration_text(ago)} ago" if ago > timedelta() else "seen just now",
        ]
        lines.append(f"{ICONS[one.status]} {one.name}{' ⭐ lead' if one.lead else ''} · {one.model}")
        lines += [f"    {line}" for line in (one_line(one.role, 80), ", ".join(filter(None, facts))) if line]
    return Card("Agents", "\n".join(lines) or roster.NO_AGENTS)
