"""From an agent's settings to its provider."""

from orchestrator.agents.providers.base import Provider
from orchestrator.agents.providers.command import Command
from orchestrator.agents.providers.endpoint import find_endpoint
from orchestrator.settings.config import AgentConfig
from orchestrator.settings.load import Settings


def check(name: str, agent: AgentConfig, settings: Settings) -> None:
    """Raise CrewlineError if the agent lacks its key or its program. This loads no SDK and calls nobody."""
    if agent.command:
        Command(name, agent, settings)
    elif not agent.external:
        find_endpoint(name, agent, settings)


def connect(name: str, agent: AgentConfig, settings: Settings) -> Provider:
    """Blocks while the SDK loads, which can take seconds."""
    if agent.command:
        return Command(name, agent, settings)
    endpoint = find_endpoint(name, agent, settings)
    if endpoint.dialect == "anthropic":
        from orchestrator.agents.providers.messages import Messages

        return Messages(endpoint)
    if endpoint.dialect == "openai":
        from orchestrator.agents.providers.responses import Responses

        return Responses(endpoint)
    from orchestrator.agents.providers.completions import Completions

    return Completions(endpoint)
