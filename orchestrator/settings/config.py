"""The shape of crewline.toml, with every default. It holds no secrets."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field

Duration = timedelta
Cents = int
Micros = int
Command = Annotated[tuple[str, ...], Field(min_length=1)]
Count = Annotated[int, Field(gt=0)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Price(Section):
    """Dollars per million tokens."""

    input: Annotated[Decimal, Field(ge=0)]
    output: Annotated[Decimal, Field(ge=0)]
    cache_read: Annotated[Decimal, Field(ge=0)] | None = None
    cache_write: Annotated[Decimal, Field(ge=0)] | None = None


class AgentConfig(Section):
    """Exactly one of `model`, `command` and `external` says what stands behind the agent."""

    model: str | None = None  # always "anthropic:…", "openai:…" or "openai-chat:…" once validated
    command: Command | None = None
    external: bool = False
    role: str = ""
    backup: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    env: tuple[str, ...] = ()  # variables that a command agent receives
    price: Price | None = None
    max_tokens: Count = 8192
    calls_per_minute: Count = 10
    daily_budget: Micros | None = None
    timeout: Duration | None = None


class TaskConfig(Section):
    retry_delay: Duration = timedelta(seconds=5)
    timeout: Duration = timedelta(minutes=10)
    lease: Duration = timedelta(seconds=30)
    max_steps: Count = 50
    max_repeats: Count = 5
    max_depth: Count = 4
    max_subtasks: Count = 10


class MoneyConfig(Section):
    peer_from: Cents = 20_00
    owner_above: Cents = 50_00
    daily_unattended: Cents = 100_00
    command: Command | None = None
    env: tuple[str, ...] = ()  # variables that the payment command receives
    timeout: Duration = timedelta(seconds=60)


class ApprovalConfig(Section):
    expiry: Duration = timedelta(hours=24)
    reminder: Duration = timedelta(hours=4)


class BudgetConfig(Section):
    daily: Micros = 10_000_000
    task: Micros = 2_000_000
    daily_tokens: Count = 5_000_000  # the token limits hold for models with no known price
    task_tokens: Count = 1_000_000


class ToolConfig(Section):
    spending: str | None = None  # the argument that holds the amount
    payee: str | None = None  # the argument that holds the payee; without it the tool's name stands in
    approval: bool = False


class FolderConfig(Section):
    root: str | None = None


class Config(Section):
    timezone: str = "UTC"
    agents: dict[str, AgentConfig] = {}  # names are lower case; the first agent is the lead
    tasks: TaskConfig = TaskConfig()
    money: MoneyConfig = MoneyConfig()
    approvals: ApprovalConfig = ApprovalConfig()
    budget: BudgetConfig = BudgetConfig()
    tools: dict[str, ToolConfig] = {}
    folder: FolderConfig = FolderConfig()

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)
