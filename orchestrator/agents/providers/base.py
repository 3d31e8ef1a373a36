"""The shapes that every provider speaks, whatever its dialect."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import Any, ClassVar, Protocol

from orchestrator.protocol.causes import Cause
from orchestrator.protocol.signatures import ToolSpec

PICTURE_SIDE = 1280  # pixels at most
PICTURE_TOKENS = 5000  # above what Anthropic (2,200) and OpenAI (up to 4,000) count for a square of that size


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # JSON as the model wrote it, so possibly broken


@dataclass(frozen=True)
class Usage:
    """Tokens of one call. `input` is the total, of which the two cache figures are parts."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    searches: int = 0
    cost: int | None = None  # micro-dollars, where a program reports them itself


class Stop(StrEnum):
    FINISHED = "finished"  # with or without tool calls
    PAUSED = "paused"  # the provider wants the same history sent again
    TRUNCATED = "truncated"
    REFUSED = "refused"
    MISWRITTEN = "miswritten"  # it holds a tool call that the server did not recognise as one
    OVERFLOW = "overflow"  # the history no longer fits the model
    MIDWAY = "midway"  # a call that a program made over MCP, while its turn went on


@dataclass(frozen=True)
class Said:
    """Something said to the model."""

    text: str


@dataclass(frozen=True)
class Reply:
    """One answer of a model. One that was cut off has no calls, so a half-written call is never run or stored."""

    text: str
    calls: tuple[ToolCall, ...] = ()
    stop: Stop = Stop.FINISHED
    usage: Usage | None = None  # None when the server reported none
    model: str = ""  # as configured, with its provider prefix
    native: Any = None  # the provider's own JSON, replayed verbatim to the same model and to no other
    account: str = ""  # the address and the key's variable that it came through


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    text: str
    failed: bool = False
    picture: str = field(default="", repr=False)  # a JPEG in base64

    @property
    def picture_url(self) -> str:
        return f"data:image/jpeg;base64,{self.picture}"


Turn = Said | Reply | ToolResult


class Caller(Protocol):
    """What a provider can tell the ledger while its call is under way."""

    async def alive(self) -> None:
        """The work is going on, so the task's timeout starts again."""

    async def doing(self, activity: str) -> None:
        """Show a program's present step, such as "Bash: pytest -q", on its task's card. It is a sign of life too."""

    async def use_permission(self, call_id: str, name: str) -> bool:
        """Spend the owner's yes to a `permission` call. True only the first time, whatever has crashed since."""


@dataclass
class ToolServer:
    """Where one start of a program finds Crewline's tools: MCP over streamable HTTP, with a bearer token.

    The token may travel in the environment or on standard input, and never in a command line or a prompt.
    """

    NAME: ClassVar[str] = "crewline"
    URL_VARIABLE: ClassVar[str] = "CREWLINE_MCP_URL"
    TOKEN_VARIABLE: ClassVar[str] = "CREWLINE_MCP_TOKEN"

    port: int
    token: str = field(repr=False)
    hosts: tuple[str, ...] = ()  # that the owner has opened to this run's sandbox, as one of its calls asked
    waiting: bool = False  # a call waits for the turn to end, so the program need not say anything

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/mcp"


@dataclass(frozen=True)
class Request:
    system: str
    tools: tuple[ToolSpec, ...]
    turns: tuple[Turn, ...]
    caller: Caller | None = None
    on_text: Callable[[str], None] | None = None  # asks for streaming, and is given the answer so far
    max_tokens: int | None = None  # for this call, in place of the agent's
    server: ToolServer | None = None  # for a program

    def tokens(self, bytes_per_token: int) -> int:
        """Its size: what the provider last counted, and an estimate for the rest."""
        since = 0
        for turn in reversed(self.turns):
            if isinstance(turn, Reply) and turn.usage and turn.usage.input:
                read = turn.usage.input // (1 + turn.usage.searches)  # each search makes it read the history again
                return read + turn.usage.output + since // bytes_per_token
            calls = turn.calls if isinstance(turn, Reply) else ()
            since += len("".join([turn.text, *(call.arguments for call in calls)]).encode(errors="replace"))
            since += PICTURE_TOKENS * bytes_per_token if isinstance(turn, ToolResult) and turn.picture else 0
        tools = sum(len(tool.description) + len(str(tool.parameters)) for tool in self.tools)
        return (since + len(self.system) + tools) // bytes_per_token


@dataclass(eq=False)
class ProviderError(Exception):
    """A call failed. The message is one secret-free line that names the cause and, where known, the cure."""

    message: str
    _: KW_ONLY
    cause: Cause | None = None  # None if the fault lies with this one request
    retry_after: float | None = None  # seconds that the server asked for
    maybe_billed: bool = False  # the request may have run although no usable answer arrived
    usage: Usage | None = None  # what the failed call used, where that is known
    unfinished: Reply | None = None  # names a program's session, from which it goes on after the outage

    @property
    def outage(self) -> bool:
        """Whether it should pass by itself."""
        return self.cause is not None and self.cause.passes


class Provider(Protocol):
    async def complete(self, request: Request) -> Reply:
        """Make exactly one call, or raise ProviderError."""

    async def close(self) -> None: ...
