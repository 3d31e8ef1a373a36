"""From an agent's settings to its provider."""

from orchestrator.agents.providers.base import Provider
from orchestrator.agents.providers.endpoint import find_endpoint
from orchestrator.agents.providers.programs.claude_code import ClaudeCode
from orchestrator.agents.providers.programs.codex import Codex
from orchestrator.agents.providers.programs.command import Command
from orchestrator.agents.providers.programs.logins import BY_PRESET, OnSubscription
from orchestrator.agents.providers.programs.preset import Preset, Start
from orchestrator.agents.providers.programs.program import Program
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.load import Settings
from orchestrator.settings.prices import can_search, search_fault
from orchestrator.settings.services import SERVICES
from orchestrator.settings.tools import PROGRAM_TOOLS

BILLED_KEYS = ("CODEX_API_KEY", "ANTHROPIC_AUTH_TOKEN", *(one.key_variable for one in SERVICES.values()))


def check(name: str, agent: AgentConfig, settings: Settings) -> None:
    """Raise CrewlineError if the agent's settings clash, or it lacks its key or program. This calls nobody."""
    if fault := search_fault(agent, settings.config) or _subscription_fault(agent) or _program_fault(agent):
        raise CrewlineError(f"crewline.toml: agents.{name}.{fault}")
    if agent.command:
        connect(name, agent, settings)
    elif not agent.external:
        find_endpoint(name, agent, settings)
    for other in agent.fallbacks():  # one that cannot search just does without
        if can_search(other) and (fault := search_fault(other, settings.config)):
            raise CrewlineError(f"crewline.toml: with the fallback {other.model}, agents.{name}.{fault}")
        find_endpoint(name, other, settings)


def connect(name: str, agent: AgentConfig, settings: Settings) -> Provider:
    """Make an agent's provider. This blocks while the SDK loads, which can take seconds."""
    if start := _start_of(agent):
        program, known = Program(name, agent, settings, start.own_folder), BY_PRESET.get(agent.preset)
        return OnSubscription(known, program) if known and agent.subscription else Preset(start, program)
    if agent.command:
        return Command(Program(name, agent, settings))
    endpoint = find_endpoint(name, agent, settings)
    if endpoint.dialect == "anthropic":
        from orchestrator.agents.providers.anthropic import Messages

        return Messages(endpoint)
    if endpoint.dialect == "openai":
        from orchestrator.agents.providers.openai_responses import Responses

        return Responses(endpoint)
    from orchestrator.agents.providers.openai_chat import Completions

    return Completions(endpoint)


def _subscription_fault(agent: AgentConfig) -> str | None:
    if not agent.subscription:
        return None
    if not agent.command:
        return "subscription is for an agent with a command, since a model's calls are billed by use: remove it."
    if key := next((name for name in agent.env if name in BILLED_KEYS), None):
        return f"subscription is true, but env has {key}, which is billed by use: remove one of the two."
    if budget := next((name for name in ("daily_budget", "daily_tokens") if getattr(agent, name) is not None), None):
        return f"{budget} does not hold on a subscription: remove it, and set daily_starts instead."
    return None


def _start_of(agent: AgentConfig) -> type[Start] | None:
    if agent.preset == "acp":
        from orchestrator.agents.providers.programs.acp import Acp

        return Acp
    return known.start if (known := BY_PRESET.get(agent.preset)) else None


def _program_fault(agent: AgentConfig) -> str | None:
    """What is wrong with a program's settings. One that would be ignored is refused, lest the owner rely on it."""
    written, start = agent.model_fields_set, _start_of(agent)
    if "max_cost" in written and not start:
        return "max_cost works only with a preset: remove it, and set a daily_budget instead."
    if not agent.command:
        key = "preset" if start else "sandbox" if agent.sandbox else None
        return f"{key} is for an agent with a command: remove it." if key else None
    if not set(agent.tools or ()) <= set(PROGRAM_TOOLS):
        return f"tools can hold only {' and '.join(PROGRAM_TOOLS)}, since a program brings its own: remove the others."
    if agent.effort:
        return "effort is for an agent with a model: remove it, and give the program its own option."
    if "network" in written and not agent.network and not agent.sandbox:
        return "network is false, but only the sandbox can cut a program off: set sandbox = true."
    if not start:
        return None
    if clash := next((word for word in agent.command[1:] if word.partition("=")[0] in start.own_flags), None):
        return f'command has "{clash}", which is up to the preset: remove it.'
    if agent.sandbox and not (agent.network or agent.hosts):
        return "sandbox would keep the program from reaching its model: set network = true, or name that host in hosts."
    if agent.price and start is ClaudeCode:
        return "price is not used, since Claude Code reports its own cost: remove it."
    if "max_cost" in written and start is Codex and not agent.price:
        return "max_cost is in dollars, but Codex reports tokens: set a price too, or remove it."
    if agent.preset == "acp" and agent.daily_tokens is not None:
        return "daily_tokens does not hold for this preset: set a price and a daily_budget, or daily_starts."
    return None if agent.max_cost else "max_cost must be more than 0."
