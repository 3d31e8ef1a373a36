"""The table of owner operations, and the one place that checks who may use each."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum, auto
from importlib import import_module
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, get_args, get_origin, get_type_hints

from orchestrator.ledger.team import authority, places
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.settings.load import Settings
from orchestrator.store.schema import Place
from orchestrator.store.tx import Tx

P = ParamSpec("P")
T = TypeVar("T")
# The modules beside this one that fill the table.
GROUPS = (
    "work",
    "money",
    "payees",
    "scheduling",
    "team",
    "files",
    "control",
    "settings",
    "team_settings",
    "skills",
    "undo",
    "credentials.sign_in",
    "repos",
    "changes",
    "wordings",
    "credentials.model_keys",
    "overviews.tasks",
    "overviews.caps",
)


class Effect(StrEnum):
    LOOK = auto()  # only reads
    STEER = auto()  # changes what is done, within the limits that stand
    WIDEN = auto()  # lets more happen, or more be spent


@dataclass(frozen=True)
class Asker:
    """Who asks, and about which project."""

    sender: Sender
    project: str
    chat: Place | None = None  # where they typed or tapped; None for a command or a request
    drafts: bool = False  # that chat can show an answer while it is written

    @classmethod
    def crewline(cls, project: str) -> "Asker":
        """For drawing a card that someone has already been allowed to see."""
        return cls(Sender(authority.CREWLINE, Rank.SCRIPT), project)

    @property
    def name(self) -> str:
        return self.sender.name

    def place(self, tx: Tx) -> Place:
        """Where the news of what they ask for goes."""
        return self.chat or places.home(tx, self.project)


@dataclass(frozen=True)
class OnDisk(Generic[T]):
    """A result that is still to be read from a workspace. Call it on a thread, once the transaction is over."""

    project: str
    read: Callable[[Settings], T]

    def __call__(self, settings: Settings) -> T:
        return self.read(settings.of(self.project))


@dataclass(frozen=True)
class Operation(Generic[P, T]):
    function: Callable[Concatenate[Tx, Asker, P], T]  # its name, arguments, docstring and result are public
    effect: Effect
    path: str  # under /v1/owner
    least: Rank
    secret: bool  # its result must not be stored

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def result(self) -> Any:
        """The type of what the asker gets in the end."""
        returned = get_type_hints(self.function)["return"]
        return get_args(returned)[0] if get_origin(returned) is OnDisk else returned

    def check(self, asker: Asker) -> None:
        asker.sender.require(self.least)

    def __call__(self, tx: Tx, asker: Asker, /, *args: P.args, **kwargs: P.kwargs) -> T:
        self.check(asker)
        return self.function(tx, asker, *args, **kwargs)


_TABLE: dict[str, Operation[..., Any]] = {}


def operation(
    effect: Effect, path: str, least: Rank = Rank.OWNER, *, secret: bool = False
) -> Callable[[Callable[Concatenate[Tx, Asker, P], T]], Operation[P, T]]:
    """Enter a function in the table. Unless a lower rank is named, only an owner may use it."""

    def enter(function: Callable[Concatenate[Tx, Asker, P], T]) -> Operation[P, T]:
        _TABLE[function.__name__] = entry = Operation(function, effect, path, least, secret)
        return entry

    return enter


def operations() -> dict[str, Operation[..., Any]]:
    for group in GROUPS:
        import_module(f"{__package__}.{group}")
    return _TABLE
