"""The shape of crewline.toml, with every default. It holds no secrets."""

import re
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field, ModelWrapValidatorHandler, ValidationError, field_validator, model_validator

from orchestrator.protocol.amounts import money_text
from orchestrator.protocol.currencies import USD
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import DEFAULT_PROJECT, listed, lower, place_name
from orchestrator.protocol.names import agent_name as agent_name
from orchestrator.protocol.text import one_line
from orchestrator.settings import fields, sections
from orchestrator.settings.fields import Cents, Command, Count, Delay, Duration, Micros, Section, Variable, wrong
from orchestrator.settings.fields import http_url as http_url
from orchestrator.settings.hooks import HookConfig, named_hooks
from orchestrator.settings.repos import Repos
from orchestrator.settings.search import SearchConfig
from orchestrator.settings.tools import FetchConfig, Hosts, McpConfig, ShellConfig, named_servers
from orchestrator.settings.tools import ToolConfig as ToolConfig

PROVIDERS = ("anthropic", "openai", "openai-chat")
PLACEHOLDER_IDS = frozenset({1087968824, 777000})  # on Telegram: every anonymous admin, and every linked channel
EXPECTED = {  # by the first word of pydantic's error type
    "string": "text in quotes",
    "int": "a whole number",
    "bool": "true or false",
    "decimal": "a number",
    "tuple": 'a list, such as ["a", "b"]',
    "dict": "a table: give it a [heading] of its own",
    "model": "a table: give it a [heading] of its own",
}


def _person(user: int) -> int:
    if user in PLACEHOLDER_IDS:
        raise wrong(user, "Telegram uses that id for anyone who posts anonymously or as a channel: give a person's")
    return user


def model_id(text: str, base_url: str | None = None) -> str:
    """The model's id with its provider in front."""
    model = text.strip()
    prefix, tagged, rest = model.partition(":")
    if prefix.lower() in PROVIDERS:
        if rest.strip():
            return f"{prefix.lower()}:{rest.strip()}"
    elif model.startswith("claude-") and not tagged:
        return f"anthropic:{model}"
    elif re.match(r"gpt-|o\d", model) and not tagged:  # "gpt-oss:20b" is a local server's tag
        return f"openai:{model}"
    elif model and base_url:
        return f"openai-chat:{model}"
    raise wrong(text, 'it must be "anthropic:ID", "openai:ID" or, for a server at base_url, "openai-chat:ID"')


class Price(Section):
    """Dollars per million tokens."""

    input: Annotated[Decimal, Field(ge=0)]
    output: Annotated[Decimal, Field(ge=0)]
    cache_read: Annotated[Decimal, Field(ge=0)] | None = None
    cache_write: Annotated[Decimal, Field(ge=0)] | None = None


class Fallback(Section):
    """A further model for an agent, for when those before it are out."""

    model: str
    base_url: Annotated[str, AfterValidator(http_url)] | None = None
    api_key_env: Variable | None = None
    price: Price | None = None


def _fallback_tables(written: object, agent: dict[str, Any]) -> object:
    """Each entry as a table whose model has its provider in front. What is malformed is left for the field."""
    if not isinstance(written, list | tuple):
        return written
    tables = [{"model": entry} if isinstance(entry, str) else entry for entry in written]
    inherited = agent.get("base_url") if agent["model"].startswith("openai-chat:") else None
    return [
        {**table, "model": model_id(table["model"], table.get("base_url") or inherited)}
        if isinstance(table, dict) and isinstance(table.get("model"), str) and table.keys() <= {*Fallback.model_fields}
        else table
        for table in tables
    ]


class AgentConfig(Section):
    """One agent. Exactly one of `model`, `command` and `external` says what stands behind it."""

    model: str | None = None  # always "anthropic:…", "openai:…" or "openai-chat:…" once validated
    fallback: tuple[Fallback, ...] = ()
    command: Command | None = None
    external: bool = False
    project: Annotated[str, AfterValidator(place_name)] = DEFAULT_PROJECT
    role: str = ""
    backup: Annotated[str, AfterValidator(lower)] | None = None
    base_url: Annotated[str, AfterValidator(http_url)] | None = None
    api_key_env: Variable | None = None
    env: tuple[Variable, ...] = ()  # variables that a command agent, or a model's shell, receives
    tools: tuple[str, ...] | None = None  # what a model is granted; None means the defaults
    network: bool = False  # inside the sandbox
    hosts: Hosts = ()  # all that the sandbox reaches without `network`
    preset: Literal["claude-code", "codex", "acp"] | None = None  # how to talk to a command agent's program
    sandbox: bool = False  # run a command agent's program in the sandbox
    subscription: bool = False  # its program's use is paid for already, so starts are limited in place of dollars
    max_cost: Micros = 1_000_000  # reserved for one start of a preset's program
    reviewer: Annotated[str, AfterValidator(lower)] | None = None  # checks each DONE of this agent
    check: str | None = None  # a shell command that must pass before a DONE of this agent counts
    context_tokens: Count = 100_000  # a longer history is compacted
    price: Price | None = None
    max_tokens: Count = 8192
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None  # how long it thinks
    calls_per_minute: Count = 10
    max_tasks: Count = 1  # held at once
    daily_budget: Micros | None = None
    daily_tokens: Count | None = None
    daily_starts: Count = 200  # of a program that reports no cost
    timeout: Duration | None = None

    @property
    def reports_no_cost(self) -> bool:
        """Whether it is a program whose starts are limited, since Crewline cannot see a cost or there is none."""
        if self.subscription:
            return True
        return bool(self.command) and (self.preset is None or (self.preset != "claude-code" and self.price is None))

    def fallbacks(self) -> list[Self]:
        """These settings for each fallback. A key is inherited only with the address, so it reaches no other host."""
        found = []
        for other in self.fallback:
            own = dict(other) | {"fallback": ()}
            same_provider = other.model.partition(":")[0] == (self.model or "").partition(":")[0]
            if same_provider and other.base_url in (None, self.base_url):
                own |= {"base_url": self.base_url, "api_key_env": other.api_key_env or self.api_key_env}
            else:
                own["effort"] = None  # each provider has levels of its own
            found.append(self.model_copy(update=own))
        return found

    @model_validator(mode="before")
    @classmethod
    def _prefix_model(cls, table: object) -> object:
        # An unknown key is reported first, since it may be a misspelt base_url.
        if isinstance(table, dict) and isinstance(table.get("model"), str) and table.keys() <= cls.model_fields.keys():
            try:
                table = {**table, "model": model_id(table["model"], table.get("base_url"))}
            except ValueError as error:
                raise ValueError(f".model {error}") from None
            try:
                if "fallback" in table:
                    table["fallback"] = _fallback_tables(table["fallback"], table)
            except ValueError as error:
                raise ValueError(f".fallback {error}") from None
        return table

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = [kind for kind in ("model", "command", "external") if getattr(self, kind)]
        if len(kinds) != 1:
            found = f"has {listed(kinds)}, but " if kinds else ""
            raise ValueError(f"{found}needs exactly one of model, command and external = true")
        if self.hosts and self.network:
            raise ValueError(".hosts limits nothing while network is true: remove one of the two")
        if self.hosts and not (self.model or self.sandbox):
            raise ValueError(".hosts holds only in the sandbox: set sandbox = true for a program, or remove it")
        if self.fallback and not self.model:
            raise ValueError(".fallback is for an agent with a model: remove it, or name a backup instead")
        return self


class TaskConfig(Section):
    retry_delay: Delay = timedelta(seconds=5)
    timeout: Duration = timedelta(minutes=10)
    lease: Duration = timedelta(seconds=30)
    max_steps: Count = 50
    max_repeats: Count = 5
    max_depth: Count = 4
    max_subtasks: Count = 10
    max_questions: Count = 10  # in one attempt


class MoneyConfig(Section):
    currency: fields.Currency = USD  # of the tiers and caps
    peer_from: Cents = 20_00
    owner_above: Cents = 50_00
    daily_unattended: Cents = 100_00
    monthly_unattended: Cents | None = None  # in any 30 days, for all projects together
    payees: tuple[str, ...] | None = None  # if set, any other payee goes to the owner
    command: Command | None = None
    env: tuple[Variable, ...] = ()  # variables that the payment command receives
    timeout: Duration = timedelta(seconds=60)

    @model_validator(mode="after")
    def _tiers_in_order(self) -> Self:
        if self.peer_from > self.owner_above:
            peer, owner = money_text(self.peer_from, self.currency), money_text(self.owner_above, self.currency)
            raise ValueError(f".peer_from is {peer}, but it must not be more than owner_above, which is {owner}")
        return self


class ApprovalConfig(Section):
    expiry: Duration = timedelta(hours=24)
    reminder: Duration = timedelta(hours=4)


class BudgetConfig(Section):
    daily: Micros = 10_000_000
    task: Micros = 2_000_000
    monthly: Micros | None = None  # in any 30 days, for all projects together
    daily_tokens: Count = 5_000_000  # the token limits hold for models with no known price
    task_tokens: Count = 1_000_000


class ProjectConfig(Section):
    chat: int | None = None  # with only a topic, it is the home group
    topic: Count | None = None
    daily_budget: Micros | None = None
    task_budget: Micros | None = None
    daily_unattended: Cents | None = None


class ScheduleConfig(Section):
    min_interval: Duration = timedelta(minutes=1)
    max_per_day: Count = 300  # runs of one schedule


class TranscriptionConfig(Section):
    model: str | None = None  # None turns voice notes off
    base_url: Annotated[str, AfterValidator(http_url)] | None = None
    api_key_env: Variable | None = None


class TelegramConfig(Section):
    members: tuple[Annotated[Count, AfterValidator(_person)], ...] = ()  # people who may give tasks, but not approve
    # Telegram's own limits. Only a server with other limits needs other values.
    pace: Delay = timedelta(seconds=1)  # between two messages to one chat
    group_per_minute: Count = 20


class Config(Section):
    timezone: str = "UTC"
    agents: dict[str, AgentConfig] = {}  # names are lower case; the first agent is the lead
    projects: dict[Annotated[str, AfterValidator(place_name)], ProjectConfig] = {}
    tasks: TaskConfig = TaskConfig()
    money: MoneyConfig = MoneyConfig()
    approvals: ApprovalConfig = ApprovalConfig()
    budget: BudgetConfig = BudgetConfig()
    tools: dict[str, ToolConfig] = {}
    shell: ShellConfig = ShellConfig()
    fetch: FetchConfig = FetchConfig()
    search: SearchConfig = SearchConfig()
    mcp: Annotated[dict[str, McpConfig], AfterValidator(named_servers)] = {}
    repos: Repos = {}
    schedules: ScheduleConfig = ScheduleConfig()
    hooks: Annotated[dict[str, HookConfig], AfterValidator(named_hooks)] = {}
    telegram: TelegramConfig = TelegramConfig()
    transcription: TranscriptionConfig = TranscriptionConfig()
    http: sections.HttpConfig = sections.HttpConfig()
    bridge: sections.BridgeConfig = sections.BridgeConfig()
    folder: sections.FolderConfig = sections.FolderConfig()
    network: sections.NetworkConfig = sections.NetworkConfig()
    discord: sections.DiscordConfig = sections.DiscordConfig()
    backup: sections.BackupConfig = sections.BackupConfig()
    retention: sections.RetentionConfig = sections.RetentionConfig()
    log: sections.LogConfig = sections.LogConfig()
    workspace: sections.WorkspaceConfig = sections.WorkspaceConfig()

    @property
    def own_agents(self) -> list[str]:
        """The names of those that Crewline runs."""
        return [name for name, agent in self.agents.items() if not agent.external]

    def budget_of(self, project: str, name: str) -> int:
        """A daily or task setting under [budget], unless the project has its own."""
        own = getattr(self.projects.get(project), f"{name}_budget", None)
        return int(getattr(self.budget, name) if own is None else own)

    def daily_unattended(self, project: str) -> int:
        own = getattr(self.projects.get(project), "daily_unattended", None)
        return int(self.money.daily_unattended if own is None else own)

    @field_validator("projects")
    @classmethod
    def _one_project_in_each_chat(cls, projects: dict[str, ProjectConfig]) -> dict[str, ProjectConfig]:
        taken: dict[tuple[int | None, int | None], str] = {}
        for name, one in projects.items():
            if (one.chat or one.topic) and (other := taken.setdefault((one.chat, one.topic), name)) != name:
                raise ValueError(f".{name} has the chat and topic of {other}: give each project its own")
        return projects

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(name).key
        guess = fields.closest(name, available_timezones()) or "Europe/Berlin"
        raise wrong(name, f'there is no such time zone: write one such as "{guess}"')

    @field_validator("agents")
    @classmethod
    def _named_agents(cls, written: dict[str, AgentConfig]) -> dict[str, AgentConfig]:
        agents = {}
        for key, agent in written.items():
            try:
                name = agent_name(key)
            except ValueError as error:
                raise ValueError(f".{key} {error}") from None
            if name in agents:
                raise ValueError(f".{key} is there twice, as case does not count: rename one")
            agents[name] = agent
        for name, agent in agents.items():
            for key, other in (("backup", agent.backup), ("reviewer", agent.reviewer)):
                if other == name:
                    raise ValueError(f".{name}.{key} is the agent itself: name another, or leave it out")
                if other is not None and other not in agents:
                    known = f"the agents are {listed(agents)}" if len(agents) > 1 else "there is no other agent"
                    raise ValueError(f".{name}.{key} {wrong(other, known)}")
                if other is not None and agents[other].project != agent.project:
                    raise ValueError(f".{name}.{key} {wrong(other, 'that agent is in another project')}")
        return agents

    @model_validator(mode="after")
    def _hooks_have_agents(self) -> Self:
        for name, hook in self.hooks.items():
            if hook.agent not in self.agents:
                known = f"the agents are {listed(self.agents)}" if self.agents else "there is no agent"
                raise ValueError(f".hooks.{name}.agent {wrong(hook.agent, known)}")
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _explained(cls, table: object, validate: ModelWrapValidatorHandler[Self]) -> Self:
        money = table.get("money") if isinstance(table, dict) else None
        try:
            with fields.amounts_in(money.get("currency") if isinstance(money, dict) else None):
                return validate(table)
        except ValidationError as error:
            raise CrewlineError(_first_fault(error)) from None


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    if fault["type"] == "value_error":
        reason = str(fault["ctx"]["error"])
    elif fault["type"] == "missing":
        reason = "is missing: add it"
    elif expected := EXPECTED.get(fault["type"].partition("_")[0]):
        reason = f"must be {expected}"
    else:
        reason = fault["msg"].replace("Input should", "must")
    path = ".".join(str(part) for part in fault["loc"] if part != "[key]")
    line = (path + reason if reason.startswith(".") else f"{path} {reason}").lstrip(".")
    return one_line(line if line.endswith("?") else f"{line}.", 400)
