"""What an agent's commands may see and reach in the sandbox. Its shell, checks and programs all start from `of`."""

import os
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from orchestrator.agents.host import proxy, relay, sandbox, workbench
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.load import Settings
from orchestrator.settings.skills import library

CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
# Java reads neither HOME nor the proxy variables.
JAVA_HOME_FOLDER = "-Duser.home=/tmp"
JAVA_PROXY = (
    f"-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={proxy.PORT} -Dhttps.proxyHost=127.0.0.1 "
    f"-Dhttps.proxyPort={proxy.PORT} -Dhttp.nonProxyHosts= -Daether.connector.http.useSystemProperties=true"
)


@dataclass(frozen=True)
class Launch:
    """A command line and its environment, ready to be started."""

    argv: list[str]
    env: dict[str, str]
    refused: proxy.Refused = field(default_factory=proxy.Refused)  # filled in while it runs


@dataclass
class Confinement:
    settings: Settings  # their workspace is where the command starts, and may write
    network: bool = False  # all of it, unchecked
    hosts: list[str] = field(default_factory=list)  # what it reaches otherwise, through the proxy
    ports: list[int] = field(default_factory=list)  # of this machine's loopback, which it reaches under the same number
    read_only: list[Path] = field(default_factory=list)
    writable: list[Path] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=lambda: {"HOME": "/tmp", "TMPDIR": "/tmp"})
    has_workbench: bool = False  # its `python` is the one with the libraries for documents

    @asynccontextmanager
    async def around(self, argv: Sequence[str], env: Mapping[str, str]) -> AsyncIterator[Launch]:
        """How to start `argv` confined. Run it inside the block."""
        workspace, home = self.settings.workspace, self.settings.home
        wrap = partial(sandbox.wrap, workspace=workspace, home=home, writable=self.writable)
        with workbench.set_up({**env, **self.variables}, wanted=self.has_workbench) as python:
            certificates = [Path(python.env[name]) for name in CERTIFICATES if name in python.env]
            shown = [*self.read_only, *python.needs, *certificates]
            if self.network:
                yield Launch(wrap(argv, network=True, read_only=shown), _for_java(python.env, JAVA_HOME_FOLDER))
                return
            way_out = proxy.Proxy(self.settings, self.hosts, self.ports)
            handlers = {proxy.PORT: way_out.serve} | {port: relay.to_port(port) for port in self.ports}
            async with relay.serving(handlers) as first:
                line = wrap([*first.prefix, *argv], network=False, read_only=[*shown, *first.needs])
                variables = _for_java(python.env | way_out.variables(), f"{JAVA_HOME_FOLDER} {JAVA_PROXY}")
                yield Launch(line, variables, way_out.refused)


def of(settings: Settings, agent: AgentConfig) -> Confinement:
    """An agent's confinement. Whatever all of its commands should see is added here."""
    shown, has_workbench = library.shown_in_sandbox(settings), settings.config.has_workbench(agent)
    return Confinement(settings, agent.network, list(agent.hosts), read_only=shown, has_workbench=has_workbench)


def files_of(program: Path, arguments: Sequence[str], env: Mapping[str, str]) -> list[Path]:
    """What a program needs to be shown: single files, as a folder may hold anything, but an npm package whole."""
    named = [Path(word) for word in arguments if word.startswith("/") and os.path.isfile(word)]  # noqa: PTH113
    needed = [program.resolve(), *named]
    for file in tuple(needed):
        if packages := [folder for folder in file.parents if folder.name == "node_modules"]:
            node = shutil.which("node", path=env.get("PATH", os.defpath))
            needed += [packages[-1], *([Path(node)] if node else [])]
    return needed


def _for_java(variables: dict[str, str], options: str) -> dict[str, str]:
    """Add options for Maven and Gradle. JAVA_TOOL_OPTIONS would be announced in every Java program's output."""
    given = {name: f"{options} {variables.get(name, '')}".strip() for name in ("MAVEN_OPTS", "GRADLE_OPTS")}
    return variables | given
