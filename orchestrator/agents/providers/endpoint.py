"""Where an agent's model is served, and with which key."""

import ipaddress
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings import prices
from orchestrator.settings.config import AgentConfig, http_url
from orchestrator.settings.load import Settings

MAKERS = {
    "anthropic": ("https://api.anthropic.com", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
    "openai": ("https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
}
# Half of a task's default timeout, which leaves the time to try a hung call again.
CALL_SECONDS = 300.0


@dataclass(frozen=True)
class Endpoint:
    agent: str
    dialect: str
    model: str  # as the server knows it
    url: str
    host: str  # for messages, since a URL can hold a password
    loopback: bool
    key: str = field(repr=False)  # blank when there is none
    key_variable: str | None  # None when no variable may be sent to this server
    max_tokens: int
    timeout: float
    redact: Callable[[str], str] = field(repr=False)
    web_search: bool = False

    @property
    def label(self) -> str:
        return f"{self.dialect}:{self.model}"


def find_endpoint(name: str, agent: AgentConfig, settings: Settings, who: str = "") -> Endpoint:
    if agent.model is None:
        raise CrewlineError(f"Agent {name} has no model to call: set agents.{name}.model in crewline.toml.")
    dialect, _, model = agent.model.partition(":")
    maker_url, url_variable, key_variable = MAKERS[dialect.removesuffix("-chat")]
    custom_url = agent.base_url or settings.env.get(url_variable, "").strip()
    try:
        url = http_url(custom_url or maker_url)
    except ValueError as error:  # base_url was checked when it was read
        raise CrewlineError(f"{url_variable} {error}.") from None
    address = urlsplit(url)
    host, loopback = address.netloc.rpartition("@")[2], _is_loopback(address.hostname or "")

    third_party = dialect == "openai-chat" and bool(custom_url) and not loopback
    variable = agent.api_key_env or (None if third_party else key_variable)
    key = settings.env.get(variable, "").strip() if variable else ""
    if variable and not key and not loopback:
        who = who or f"Agent {name}"
        raise CrewlineError(f"{who} needs a key for {agent.model}: set {variable} in {settings.home / '.env'}.")
    if not all("!" <= character <= "~" for character in key):
        raise CrewlineError(f"{variable} holds a space or another character that no key has: paste the key again.")

    timeout = agent.timeout.total_seconds() if agent.timeout else CALL_SECONDS
    most, redact, web_search = agent.max_tokens, settings.redact, prices.can_search(agent)
    return Endpoint(name, dialect, model, url, host, loopback, key, variable, most, timeout, redact, web_search)


def _is_loopback(hostname: str) -> bool:
    try:
        return ipaddress.ip_address(hostname).is_loopback
    except ValueError:
        return hostname == "localhost"
