"""What a run learns when it asks the ledger for something: go ahead, here is the answer, or wait."""

from dataclasses import dataclass

from orchestrator.store.schema import Payment


@dataclass(frozen=True)
class Go:
    """Run it now, once. A payment is already recorded as started, and its outcome goes to `payments.finish`."""

    payment: Payment | None = None


@dataclass(frozen=True)
class Told:
    """The request is over, and this is what to tell the agent."""

    text: str
    failed: bool = False


@dataclass(frozen=True)
class Waiting:
    """The run now waits, and its claim is over."""


INTERRUPTED = Told(
    "Crewline stopped while this ran, so its outcome is unknown. Check before repeating it.", failed=True
)
