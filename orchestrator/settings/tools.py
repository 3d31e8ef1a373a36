"""The parts of crewline.toml that set up tools."""

import re
from contextlib import suppress
from datetime import timedelta
from ipaddress import ip_network
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, field_validator, model_validator

from orchestrator.protocol import hosts
from orchestrator.settings.fields import Command, Duration, Section, Url, Variable, http_url, wrong

DEFAULT_TOOLS = ("files", "shell", "fetch", "spend")
PROGRAM_TOOLS = ("send_file", "spend")  # all that a program can be granted, since it brings the rest
WORKBENCH_COMMANDS = ("python", "python3")
SEPARATOR = "__"  # between an MCP server's name and its tool's
PORTS = {"http": 80, "https": 443}
REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)
SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH(?!OR_)|PRIVATE|COOKIE|WEBHOOK", re.IGNORECASE)


def server_of(tool: str) -> str | None:
    return tool.partition(SEPARATOR)[0] if SEPARATOR in tool else None


def stand_in_name(server: str) -> str:
    return f"{server}{SEPARATOR}unavailable"


def origin(url: str) -> str:
    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".").encode("idna").decode()
    return f"{parts.scheme}://{hosts.joined(host, parts.port or PORTS[parts.scheme])}"


def _headers(headers: dict[str, str]) -> dict[str, str]:
    """Check a table of headers. No error shows a value, as it may be the secret itself."""
    for name, value in headers.items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not re.fullmatch(r"[ -~]+", value):
            raise ValueError('must hold names and one line of ASCII for each, such as Accept = "text/csv"')
        if SECRET_NAME.search(name) and not REFERENCE.search(value):
            raise ValueError(f'.{name} must name a variable, as in "Bearer ${{MY_TOKEN}}": its value belongs in .env')
    return headers


def _host_or_network(entry: str) -> str:
    with suppress(ValueError):
        return str(ip_network(entry, strict=False))
    if re.fullmatch(r"[\w.-]+", entry, re.ASCII):
        return entry.lower().rstrip(".")
    raise wrong(entry, 'it must be a host, an address or a network with no port, such as "nas.lan" or "10.0.0.0/8"')


def _listed_host(text: str) -> str:
    try:
        return hosts.entry(text)
    except ValueError:
        raise wrong(text, f"that is no host: {hosts.FORM}") from None


Hosts = tuple[Annotated[str, AfterValidator(_listed_host)], ...]
Headers = Annotated[dict[str, str], AfterValidator(_headers)]


class ToolConfig(Section):
    spending: str | None = None  # the argument that holds the amount
    payee: str | None = None  # the argument that holds the payee; without it the tool's name stands in
    currency: str | None = None  # the argument that holds the currency; without it, one named "currency"
    approval: bool = False


class ShellConfig(Section):
    timeout: Duration = timedelta(minutes=5)
    sandbox: bool = True  # false asks the owner about each command instead
    read_only: tuple[str, ...] = ()  # more folders that the sandbox shows
    workbench: bool = True  # false leaves `python` as the one on PATH, without the libraries for documents


class FetchConfig(Section):
    timeout: Duration = timedelta(seconds=30)
    allow: tuple[Annotated[str, AfterValidator(_host_or_network)], ...] = ()  # a network always has its "/"
    headers: dict[str, Headers] = {}  # by origin, once validated

    @field_validator("headers")
    @classmethod
    def _by_origin(cls, written: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        for host in written:
            if not re.fullmatch(r"(https?://)?([\w.-]+|\[[\da-fA-F:]+\])(:\d+)?/?", host):
                raise ValueError('must be set by host, with no path, as in [fetch.headers."api.example.com"]')
        return {origin(http_url(host if "://" in host else f"https://{host}")): sent for host, sent in written.items()}


class McpConfig(Section):
    command: Command | None = None
    env: tuple[Variable, ...] = ()
    url: Url | None = None
    headers: Headers = {}
    timeout: Duration = timedelta(seconds=60)  # for one call
    sandbox: bool = False  # each task gets its own start of the program, which sees only the workspace
    hosts: Hosts = ()  # all that it then reaches

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs exactly one of command and url")
        if self.env if self.url else self.headers:
            raise ValueError("takes env only with a command, and headers only with a url")
        if (self.sandbox and self.url) or (self.hosts and not self.sandbox):
            raise ValueError("takes sandbox only with a command, and hosts only with sandbox = true")
        return self


def _named_servers(servers: dict[str, McpConfig]) -> dict[str, McpConfig]:
    for name in servers:
        if not re.fullmatch(r"(?=.{1,24}$)[A-Za-z]([_-]?[A-Za-z0-9])*", name):
            raise ValueError(f'.{name} is not a usable name: use up to 24 letters, digits and single "-" or "_"')
    return servers


McpServers = Annotated[dict[str, McpConfig], AfterValidator(_named_servers)]
