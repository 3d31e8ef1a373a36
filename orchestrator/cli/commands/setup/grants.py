"""Giving agents a tool in crewline.toml."""

from collections.abc import Iterable

from orchestrator.agents.tools import registry
from orchestrator.protocol.names import lower
from orchestrator.settings.differences import Key
from orchestrator.settings.load import Settings, parse_toml


def on_the_web(settings: Settings) -> list[str]:
    """The agents with a model that may read pages. One that has been kept from the web stays so."""
    agents = settings.config.agents
    return [name for name in agents if agents[name].model and registry.is_granted(settings.config, name, "fetch")]


def of(settings: Settings, tool: str, agents: Iterable[str]) -> dict[Key, object]:
    """The changes that give a tool to these agents. The team must be written down."""
    spelt = {lower(name): name for name in parse_toml(settings.source or "").get("agents", {})}
    has = {name: registry.of(settings.config, name) for name in agents}
    return {("agents", spelt[name], "tools"): [*tools, tool] for name, tools in has.items() if tool not in tools}
