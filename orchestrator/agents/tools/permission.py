"""Turns a permission prompt of a command agent's program into an approval card."""

from orchestrator.agents.tools.base import Arguments, HeldRun, Use, tool
from orchestrator.ledger.money.gate import Action


def _asks(held: HeldRun, arguments: Arguments) -> Action:
    return Action(f"Let {held.run.agent} use one of its own tools", f"{arguments['name']} {arguments['input']}")


@tool(repeatable=True, writes=True, asks=_asks)
async def permission(use: Use, name: str, input: str) -> str:
    """Ask the owner whether the program may use this tool with this input."""
    return f"The owner allows it, once. It has not run yet: make the same call again now, unchanged.\n{name} {input}"
