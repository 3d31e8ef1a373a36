"""What the service asks of a chat front end.

A package offers one through an entry point in the group `crewline.frontends`: a function that takes the settings
and the store, and returns None when it is not configured.
"""

from collections.abc import Callable
from typing import Protocol

from orchestrator.settings.load import Settings
from orchestrator.store.store import Store


class FrontEnd(Protocol):
    async def run(self) -> None:
        """Receive and deliver until cancelled. Returning stops the service; raising stops it with an error."""


MakeFrontEnd = Callable[[Settings, Store], FrontEnd | None]
