"""The shape of crewline.toml, with the defaults of the sections that have no file of their own. No secrets."""

from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, ModelWrapValidatorHandler, ValidationError, field_validator, model_validator

from orchestrator.protocol.amounts import money_text
from orchestrator.protocol.currencies import USD
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import agent_name, listed
from orchestrator.protocol.text import one_line
from orchestrator.settings import fields, sections
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.fields import Cents, Command, Count, Delay, Duration, Micros, Section, Url, Variable, wrong
from orchestrator.settings.hooks import Hooks
from orchestrator.settings.repos import Repos
from orchestrator.settings.search import SearchConfig
from orchestrator.settings.tools import FetchConfig, McpServers, ShellConfig, ToolConfig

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
    base_url: Url | None = None
    api_key_env: Variable | None = None


class TelegramConfig(Section):
    members: tuple[Annotated[Count, AfterValidator(_person)], ...] = ()  # people who may give tasks, but not approve
    # Telegram's own limits. Only a server with other limits needs other values.
    pace: Delay = timedelta(seconds=1)  # between two messages to one chat
    group_per_minute: Count = 20


class Config(Section):
    timezone: str = "UTC"
    agents: dict[str, AgentConfig] = {}  # names are lower case; the first agent is the lead
    projects: dict[fields.PlaceName, ProjectConfig] = {}
    tasks: TaskConfig = TaskConfig()
    money: MoneyConfig = MoneyConfig()
    approvals: ApprovalConfig = ApprovalConfig()
    budget: BudgetConfig = BudgetConfig()
    tools: dict[str, ToolConfig] = {}
    shell: ShellConfig = ShellConfig()
    fetch: FetchConfig = FetchConfig()
    search: SearchConfig = SearchConfig()
    mcp: McpServers = {}
    repos: Repos = {}
    schedules: ScheduleConfig = ScheduleConfig()
    hooks: Hooks = {}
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

    def has_workbench(self, agent: AgentConfig) -> bool:
        """Whether an agent's commands get Crewline's Python. A plain command keeps the one that its owner chose."""
        return self.shell.workbench and bool(agent.model or agent.preset)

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
        agents = fields.by_name(written, agent_name)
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
