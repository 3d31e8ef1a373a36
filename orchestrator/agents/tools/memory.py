"""Tools for remembering and recalling."""

from orchestrator.agents.tools.base import Use, ledger_tool, tool
from orchestrator.ledger.journal import notes
from orchestrator.ledger.runs import runs
from orchestrator.ledger.runs.outcomes import Told
from orchestrator.store.tx import Tx


@ledger_tool
def remember(tx: Tx, use: Use, text: str, decision: bool = False) -> Told:
    """Keep a short note that you will see in all your later work. With decision=true it goes into the decision log
    instead, which the whole team sees: say what was decided and why."""
    return Told(f"Kept as number {notes.remember(tx, runs.held(tx, use.held.claim), text, decision=decision).id}.")


@ledger_tool
def forget(tx: Tx, use: Use, number: str) -> Told:
    """Delete one of your notes that is wrong or no longer needed."""
    return Told(f"Note {notes.forget(tx, runs.held(tx, use.held.claim), number).id} is deleted.")


@tool(repeatable=True)
async def search_history(use: Use, words: str) -> str:
    """Search the team's past tasks, results, messages and decisions for entries that hold all of these few words."""
    hits = await use.held.store.read(notes.search, use.held.run, words)
    return "\n".join(f"{hit.at:%Y-%m-%d} {hit.source}: {hit.excerpt}" for hit in hits) or "Nothing was found."


TOOLS = (remember, forget, search_history)
