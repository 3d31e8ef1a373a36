"""What the service asks of a chat front end.

A package offers one through an entry point in the group `crewline.frontends`: a function that takes the settings
and the store, and returns None when it is not configured. If the module that holds that function also has the
functions of `Guide`, it takes part in `crewline setup`, `crewline pair` and `crewline doctor`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from importlib import import_module
from importlib.metadata import entry_points
from typing import Protocol, runtime_checkable

from orchestrator.settings.load import Settings
from orchestrator.store.database import Database
from orchestrator.store.writer import Store

GROUP = "crewline.frontends"
CHAT_ROLE = "chat"  # held by the one process that runs the front ends


class FrontEnd(Protocol):
    name: str  # that of its places, and of the `Outlet` that it gives to a `Courier`

    async def run(self) -> None:
        """Receive and deliver until cancelled. Returning stops the service; raising stops it with an error."""


MakeFrontEnd = Callable[[Settings, Store], FrontEnd | None]


class Grade(StrEnum):
    OK = "ok"
    WARN = "warn"  # Crewline works, but less well than it could
    FAIL = "FAIL"


Result = tuple[Grade, str]  # of one check


@dataclass(frozen=True)
class Finding:
    subject: str
    grade: Grade
    text: str  # unless all is well, the cause and the cure


@runtime_checkable
class Guide(Protocol):
    """A front end's part in setting up. Each method blocks, and gives nothing when it is not configured."""

    def identify(self, settings: Settings) -> str | None:
        """The name that the front end's credentials belong to. Raises CrewlineError if they do not work."""

    def invite(self, settings: Settings, database: Database) -> str | None:
        """A new invitation to become the owner, to be shown at a terminal and never logged."""

    def examine(self, settings: Settings, database: Database | None) -> Iterable[Finding]:
        """Check everything, changing nothing. There is no database if it could not be opened."""


def guides() -> list[Guide]:
    modules: list[object] = [import_module(entry.module) for entry in entry_points(group=GROUP)]
    return [module for module in modules if isinstance(module, Guide)]
