"""Which tools a run gets."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace

from orchestrator.agents.host import agent_code
from orchestrator.agents.tools import lead, memory, registry, scheduling, shell, skills, team
from orchestrator.agents.tools.base import Tool
from orchestrator.agents.tools.mcp import server_tools
from orchestrator.agents.tools.mcp.connections import Connection, Servers
from orchestrator.agents.tools.permission import permission
from orchestrator.agents.tools.web import hosts, search
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings import secrets
from orchestrator.settings.load import Settings
from orchestrator.store.schema import Run
from orchestrator.store.states import RunKind

# What these kinds of run may use besides the tools that only read. A task may use all that is granted.
BESIDES_READING = {RunKind.CHAT: ("send_file",), RunKind.REVIEW: ("fetch", "shell")}
FOR_PEOPLE = ("send_file", "fetch")  # in a conversation that a person began
RECONNECT_SECONDS = 3  # how long the start of a run waits for a server that has failed before

log = logging.getLogger(__name__)


class Toolbox:
    """The tools under one state of the settings."""

    def __init__(self, settings: Settings, servers: Servers | None = None) -> None:
        self._settings, self._config = settings, settings.config
        self._servers = servers or Servers()

    async def tools_for(self, run: Run) -> dict[str, Tool]:
        """A run's tools by name. A program gets the same as a model, as far as it is granted them."""
        agent = self._config.agents[run.agent]
        tools = list(team.BY_RUN_KIND.get(run.kind, ()))
        if run.rank:  # a person's turn of conversation
            tools = [replace(team.delegate, own_facts=True), *lead.FOR_TURNS, *skills.FOR_TURNS, *memory.TOOLS]
            tools.append(replace(scheduling.propose_schedule, listed=False))  # an owner's rules may still name it
            tools = [tool for tool in tools if self._config.repos or tool.spec.name not in lead.FOR_BRANCHES]
        elif run.kind is RunKind.TASK:
            tools += lead.FOR_TASKS
        tools += skills.tools(self._settings, run.kind)
        if run.kind is RunKind.TASK or run.kind in BESIDES_READING:
            tools += [tool for tool in registry.BUILT_IN.values() if self._may(run, tool, tool in registry.READING)]
            has_shell = shell.shell in tools and shell.is_sandboxed(self._settings)
            if (has_shell or (agent.sandbox and run.kind is RunKind.TASK)) and not agent.network:
                tools.append(hosts.ask_for_hosts)
            servers = [self._servers.get(name, self._settings) for name in self._server_names(run)]
            for offered in await asyncio.gather(*(self._offered(run, server) for server in servers)):
                tools += offered
        if agent.preset:
            tools.append(permission)
        return {tool.spec.name: tool for tool in tools}

    async def close(self) -> None:
        await self._servers.close()

    def _server_names(self, run: Run) -> list[str]:
        """A server in the sandbox starts out blank, so it is of no use to a run that may only read from it."""
        granted = registry.servers(self._config, run.agent)
        return [name for name in granted if run.kind is RunKind.TASK or not self._config.mcp[name].sandbox]

    def _may(self, run: Run, tool: Tool, only_reads: bool) -> bool:
        name = tool.spec.name
        besides = FOR_PEOPLE if run.rank else BESIDES_READING.get(run.kind, ())
        spends = name in self._config.tools and self._config.tools[name].spending is not None
        if tool is search.search_web:
            only_reads = True
            if not self._config.search.service:
                return False
        suits = run.kind is RunKind.TASK or (not spends and (only_reads or name in besides))
        return suits and registry.is_granted(self._config, run.agent, name)

    async def _offered(self, run: Run, server: Connection) -> list[Tool]:
        if not server.tools:
            with suppress(TimeoutError):
                await asyncio.wait_for(server.check(), RECONNECT_SECONDS if server.fault else None)
        tools = server_tools.tools_of(server, self._settings, self._servers)
        if not any(registry.is_granted(self._config, run.agent, name) for name in tools):
            return [server_tools.stand_in(server)]
        return [tool for tool in tools.values() if self._may(run, tool, only_reads=tool.repeatable)]


def check_rules(settings: Settings) -> None:
    """Stop the start at a misspelt name under [tools], which would leave the real tool ungated."""
    config = settings.config
    if fault := registry.start_fault(config, (tool for tools in team.BY_RUN_KIND.values() for tool in tools)):
        raise CrewlineError(fault)
    secrets.check_grants(config, settings.env)
    search.check(settings)
    agent_code.check_all(settings)
    for server in config.mcp:
        if not any(server in registry.servers(config, agent) for agent in config.agents):
            log.warning('No agent can use the MCP server %s. Add "%s" to an agent\'s tools.', server, server)
