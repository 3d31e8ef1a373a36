"""Links to the board, and the end of its sessions."""

from orchestrator.ledger.journal import events
from orchestrator.ledger.owner.table import Asker, Effect, operation
from orchestrator.ledger.upkeep import sessions
from orchestrator.store.states import EventKind
from orchestrator.store.tx import Tx


@operation(Effect.WIDEN, "/board/link", secret=True)
def make_board_link(tx: Tx, asker: Asker) -> str:
    """Make a link that signs in to the board once, within 10 minutes. Answers with its path."""
    return sessions.issue_link(tx, asker.sender)


@operation(Effect.STEER, "/board/sign-out")
def end_board_sessions(tx: Tx, asker: Asker) -> str:
    """Sign everyone out of the board, and end every unused link."""
    ended = sessions.end_all(tx)
    events.record(tx, asker.place(tx), EventKind.TOKEN, f"{asker.name} signs everyone out of the board")
    return f"Everyone is signed out of the board. {ended} {'session has' if ended == 1 else 'sessions have'} ended."
