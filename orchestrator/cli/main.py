"""The entry point. Agents call `crewline chat` constantly, so that goes round the other commands and their imports."""

import gc
import sys

from orchestrator.protocol.errors import CrewlineError


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # a card's icons must not crash a terminal that lacks them
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="replace")
    gc.disable()  # imports make no garbage, and looking for it takes a fifth of their time
    from sqlalchemy.exc import DBAPIError

    from orchestrator.store.database import cause

    try:
        if sys.argv[1:2] == ["chat"]:
            from orchestrator.cli.commands import chat

            _loaded()
            sys.exit(chat.run(sys.argv[2:]))
        from orchestrator.cli.app import app

        _loaded()
        app(prog_name="crewline")
    except CrewlineError as error:
        sys.exit(str(error))
    except DBAPIError as error:
        sys.exit(f"The database failed ({cause(error)}). Check that it is up and that its disk has room.")


def _loaded() -> None:
    gc.freeze()
    gc.set_threshold(10_000)  # the ledger makes many short-lived rows, and hardly any cycles
    gc.enable()
