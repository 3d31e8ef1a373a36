"""Whose published price holds for an agent's model, and what may not be granted without a price."""

from contextlib import suppress
from typing import Any

from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.config import Config


def seller(agent: AgentConfig) -> dict[str, Any] | None:
    """The agent's server or else the model's maker, whose price a proxy passes on, as genai-prices names them."""
    if agent.model is None:
        return None
    import genai_prices

    dialect, _, model = agent.model.partition(":")
    sellers: list[dict[str, Any]] = [{"provider_api_url": agent.base_url}] if agent.base_url else []
    if dialect != "openai-chat" or not agent.base_url:  # a compatible server may give any name to any model
        sellers.append({"provider_id": dialect.removesuffix("-chat")})
    for one in sellers:
        with suppress(LookupError):  # the list also has entries with no price, and those are not free
            if genai_prices.calc_price(genai_prices.Usage(input_tokens=1, output_tokens=1), model, **one).total_price:
                return one
    return None


def can_search(agent: AgentConfig) -> bool:
    """Whether the agent has the tool, and a provider that offers it."""
    return "web_search" in (agent.tools or ()) and (agent.model or "").startswith(("anthropic:", "openai:"))


def search_fault(agent: AgentConfig, config: Config) -> str | None:
    service = "set up a search service with `crewline setup`"
    if "search_web" in (agent.tools or ()) and not config.search.service:
        return f"tools has search_web, but there is no [search]: remove it, or {service}."
    if "web_search" in (agent.tools or ()) and not (can_search(agent) or config.search.service):
        return f"tools has web_search, which is not offered by its provider: remove it, or {service}."
    if can_search(agent) and not (agent.price or seller(agent)):
        return "tools has web_search, which is paid in dollars, but the model has no known price: give it a price."
    return None
