"""Takes up changed settings while the service runs, and tells the owner."""

from typing import TYPE_CHECKING

from orchestrator.ledger.journal import events
from orchestrator.ledger.money import limits
from orchestrator.ledger.team import places, state
from orchestrator.ledger.upkeep import shared_rules, startup
from orchestrator.protocol.names import DEFAULT_PROJECT
from orchestrator.protocol.text import clip
from orchestrator.store.states import EventKind, Priority
from orchestrator.store.tx import Tx

if TYPE_CHECKING:
    from orchestrator.settings.config import Config

TOLD = state.text("settings:told")  # stands for the latest news, which each service that reads the same file also has
OTHER_SERVICES = (
    "Another service keeps its own crewline.toml: copy this one there. Until then the stricter limits hold."
)
MAX_NEWS = 1500


def adopt(tx: Tx, config: "Config", service: str) -> None:
    """Put settings in force, in the same transaction as all that follows from them."""
    # Otherwise the roster is left alone, since another service may have changed it on the owner's word.
    team_changed = list(config.agents.items()) != list(tx.config.agents.items())
    tx.config = config
    limits.publish(tx, service)
    shared_rules.publish(tx)
    startup.follow_settings(tx, team_changed=team_changed)


def has_other_services(tx: Tx, service: str) -> bool:
    return any(name != service and other.seen for name, other in limits.SERVICES.get(tx).items())


def tell_change(tx: Tx, news: str, mark: str) -> None:
    if _is_new(tx, mark):
        events.announce(tx, DEFAULT_PROJECT, EventKind.SETTINGS, "⚙️ The settings were read again", clip(news, MAX_NEWS))


def tell_fault(tx: Tx, fault: str) -> None:
    if _is_new(tx, fault):
        detail = f"{clip(fault, MAX_NEWS)}\nThe last good settings stay in force. Mend it before the next start."
        home = places.home(tx, DEFAULT_PROJECT)
        events.record(tx, home, EventKind.ERROR, "⚠️ The new settings cannot be used", detail, tell=Priority.URGENT)


def _is_new(tx: Tx, mark: str) -> bool:
    is_new = TOLD.get(tx) != mark
    TOLD.put(tx, mark)
    return is_new
