"""The [agents.NAME] sections of crewline.toml: the model or program behind each agent, and what it may use."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from orchestrator.protocol.names import DEFAULT_PROJECT, listed, lower
from orchestrator.settings import fields
from orchestrator.settings.fields import Command, Count, Duration, Micros, PlaceName, Section, Url, Variable, wrong
from orchestrator.settings.tools import Hosts

PROVIDERS = ("anthropic", "openai", "openai-chat")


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
    base_url: Url | None = None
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
    project: PlaceName = DEFAULT_PROJECT
    role: str = ""
    backup: Annotated[str, AfterValidator(lower)] | None = None
    base_url: Url | None = None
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
            with fields.at_key("model"):
                table = {**table, "model": model_id(table["model"], table.get("base_url"))}
            if "fallback" in table:
                with fields.at_key("fallback"):
                    table["fallback"] = _fallback_tables(table["fallback"], table)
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
