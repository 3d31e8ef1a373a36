"""Where an agent's model is served, and with which key."""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings import prices
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.load import Settings
from orchestrator.settings.services import MAKERS

# Half of a task's default timeout, which leaves the time to try a hung call again.
CALL_SECONDS = 300.0
WORKSPACE_HEADER = "anthropic-workspace-id"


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
    effort: str | None = None
    workspace: str = ""  # at Anthropic, for a key that is not tied to one

    @property
    def label(self) -> str:
        return f"{self.dialect}:{self.model}"

    @property
    def headers(self) -> dict[str, str]:
        """Those that say who is calling."""
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        return headers | ({WORKSPACE_HEADER: self.workspace} if self.workspace else {})


def workspace_variable(key_variable: str | None) -> str:
    """The variable that holds the workspace of a key: ANTHROPIC_WORKSPACE_ID for ANTHROPIC_API_KEY."""
    return f"{(key_variable or '').removesuffix('_API_KEY')}_WORKSPACE_ID"


def find_endpoint(name: str, agent: AgentConfig, settings: Settings, who: str = "") -> Endpoint:
    if agent.model is None:
        raise CrewlineError(f"Agent {name} has no model to call: set agents.{name}.model in crewline.toml.")
    dialect, _, model = agent.model.partition(":")
    maker = MAKERS[dialect.removesuffix("-chat")]
    custom_url = agent.base_url or settings.env.get(maker.url_variable, "").strip()
    url = agent.base_url or maker.address(settings.env)
    address = urlsplit(url)
    host, loopback = address.netloc.rpartition("@")[2], _is_loopback(address.hostname or "")

    third_party = dialect == "openai-chat" and bool(custom_url) and not loopback
    variable = agent.api_key_env or (None if third_party else maker.key_variable)
    key = settings.env.get(variable, "").strip() if variable else ""
    if variable and not key and not loopback:
        who = who or f"Agent {name}"
        raise CrewlineError(f"{who} needs a key for {agent.model}: set {variable} in {settings.home / '.env'}.")
    if not all("!" <= character <= "~" for character in key):
        raise CrewlineError(f"{variable} holds a space or another character that no key has: paste the key again.")

    timeout = agent.timeout.total_seconds() if agent.timeout else CALL_SECONDS
    most, redact, web_search = agent.max_tokens, settings.redact, prices.can_search(agent)
    endpoint = Endpoint(name, dialect, model, url, host, loopback, key, variable, most, timeout, redact, web_search)
    return replace(endpoint, effort=agent.effort, workspace=_workspace(endpoint, settings))


def _workspace(endpoint: Endpoint, settings: Settings) -> str:
    variable = workspace_variable(endpoint.key_variable)
    workspace = settings.env.get(variable, "").strip() if endpoint.dialect == "anthropic" else ""
    if not re.fullmatch(r"[\w-]*", workspace, re.ASCII):
        raise CrewlineError(f"{variable} is not a workspace's id: copy it again. It starts with wrkspc_.")
    return workspace


def _is_loopback(hostname: str) -> bool:
    try:
        return ipaddress.ip_address(hostname).is_loopback
    except ValueError:
        return hostname == "localhost"
