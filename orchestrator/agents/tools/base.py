"""What a tool is, and how a plain function becomes one."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Concatenate

from orchestrator.ledger.money.gate import Action, Spend
from orchestrator.ledger.runs.outcomes import Told, Waiting
from orchestrator.ledger.runs.runs import Claim
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.signatures import ToolSpec, describe
from orchestrator.settings.load import Settings
from orchestrator.store.schema import Payment, Run
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

Arguments = dict[str, Any]


class OutcomeUnknown(CrewlineError):
    """A tool was cut off and may have had its effect. Any other CrewlineError means that it had none."""


class Outdated(Exception):
    """The settings have changed. The run takes them up between two steps, and goes on under the same claim."""


@dataclass
class HeldRun:
    """A run in a worker's hands."""

    store: Store
    settings: Settings
    claim: Claim
    run: Run
    tools: Mapping[str, "Tool"] = field(default_factory=dict)
    paying: bool = False
    stopping: bool = False
    is_current: Callable[[Tx, Settings], bool] | None = None

    def require_current(self, tx: Tx) -> None:
        """The check before a step, so that the ledger and the step go by the same settings."""
        if self.is_current and not self.is_current(tx, self.settings):
            raise Outdated


@dataclass(frozen=True)
class Use:
    """One call of a tool."""

    held: HeldRun
    key: str  # names this call within its run, and stays the same when the run resumes
    payment: Payment | None = None
    prepared: Any = None  # what the tool's `prepare` returned


@dataclass(frozen=True)
class Shown:
    """A result with a picture."""

    text: str
    picture: str  # a JPEG in base64


@dataclass(frozen=True)
class Tool:
    """What a model can call. It runs outside the ledger, or acts in the very transaction that saves its result."""

    spec: ToolSpec
    check: Callable[[Arguments], Arguments]
    run: Callable[[Use, Arguments], Awaitable[str | Shown]] | None = None
    act: Callable[[Tx, Use, Arguments], Told | Waiting] | None = None
    repeatable: bool = True  # safe to run again when a crash has left its outcome unknown
    writes: bool = False  # it changes something, which is also assumed of any tool that is not repeatable
    listed: bool = True  # if not, a model is not told of it, but a call of it still works
    own_facts: bool = False  # its result holds nothing but Crewline's own words, names, times and amounts
    spends: Callable[[Arguments, str], Spend] | None = None  # given the currency of a bare number
    asks: Callable[[HeldRun, Arguments], Action | None] | None = None  # what the owner must allow first, if anything
    prepare: Callable[[HeldRun, Arguments], Awaitable[Any]] | None = None  # slow work with no effect, before the gate


Runs = Callable[Concatenate[Use, ...], Awaitable[str | Shown]]


def tool(*, repeatable: bool, **traits: Any) -> Callable[[Runs], Tool]:
    """Make a tool of `async def name(use, …)`. The model sees the docstring and the other parameters."""

    def build(function: Runs) -> Tool:
        spec, check = describe(function, skip=1)
        return Tool(spec, check, run=lambda use, given: function(use, **given), repeatable=repeatable, **traits)

    return build


def ledger_tool(function: Callable[Concatenate[Tx, Use, ...], Told | Waiting]) -> Tool:
    """Make a tool of `def name(tx, use, …)`, which happens exactly once."""
    spec, check = describe(function, skip=2)
    return Tool(spec, check, act=lambda tx, use, given: function(tx, use, **given))
