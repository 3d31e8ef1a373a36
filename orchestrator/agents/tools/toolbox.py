"""Which tools a run gets."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace

from orchestrator.agents.host import agent_code
from orchestrator.agents.tools import lead, memory, registry, scheduling, shell, skills, team
from orchestrator.agents.tools.base import Tool
from orchestrator.agents.tools.mcp import server_tools
from orchestrator.agents.tools.mcp.connections import Servers
from orchestrator.agents.tools.permission import permission
from orchestrator.agents.tools.web import hosts, search
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings import secrets
from orchestrator.settings.config import Config
from orchestrator.settings.load import Settings
from orchestrator.store.schema import Run
from orchestrator.store.states import RunKind

# What these kinds of run may use besides the tools that only read. A task may use all that is granted.
BESIDES_READING = {RunKind.CHAT: ("send_file",), RunKind.REVIEW: ("fetch", "shell")}
FOR_PEOPLE = ("send_file", "fetch")  # in a conversation that a person began
RECONNECT_SECONDS = 3  # how long the start of a run waits for a server that has failed before

log = logging.getLogger(__name__)


async def tools_for(run: Run, settings: Settings, servers: Servers) -> dict[str, Tool]:
    """A run's tools by name. A program gets the same as a model, as far as it is granted them."""
    config, agent = settings.config, settings.config.agents[run.agent]
    tools = list(team.BY_RUN_KIND.get(run.kind, ()))
    if run.rank:  # a person's turn of conversation
        tools = [replace(team.delegate, own_facts=True), *lead.FOR_TURNS, *skills.FOR_TURNS, *memory.TOOLS]
        tools.append(replace(scheduling.propose_schedule, listed=False))  # an owner's rules may still name it
        tools = [tool for tool in tools if config.repos or tool.spec.name not in lead.FOR_BRANCHES]
    elif run.kind is RunKind.TASK:
        tools += lead.FOR_TASKS
    tools += skills.tools(settings, run.kind)
    if run.kind is RunKind.TASK or run.kind in BESIDES_READING:
        tools += [tool for tool in registry.BUILT_IN.values() if _may(run, config, tool, tool in registry.READING)]
        has_shell = shell.shell in tools and shell.is_sandboxed(settings)
        if (has_shell or (agent.sandbox and run.kind is RunKind.TASK)) and not agent.network:
            tools.append(hosts.ask_for_hosts)
        for offered in await asyncio.gather(*(_offered(run, settings, servers, one) for one in _servers(run, config))):
            tools += offered
    if agent.preset:
        tools.append(permission)
    return {tool.spec.name: tool for tool in tools}


def _servers(run: Run, config: Config) -> list[str]:
    """The names of a run's MCP servers. One in the sandbox starts out blank, so a run that only reads gets none."""
    granted = registry.servers(config, run.agent)
    return [name for name in granted if run.kind is RunKind.TASK or not config.mcp[name].sandbox]


def _may(run: Run, config: Config, tool: Tool, only_reads: bool) -> bool:
    name = tool.spec.name
    besides = FOR_PEOPLE if run.rank else BESIDES_READING.get(run.kind, ())
    spends = name in config.tools and config.tools[name].spending is not None
    if tool is search.search_web:
        only_reads = True
        if not config.search.service:
            return False
    suits = run.kind is RunKind.TASK or (not spends and (only_reads or name in besides))
    return suits and registry.is_granted(config, run.agent, name)


async def _offered(run: Run, settings: Settings, servers: Servers, name: str) -> list[Tool]:
    if not (server := servers.get(name, settings)).tools:
        with suppress(TimeoutError):
            async with asyncio.timeout(RECONNECT_SECONDS if server.fault else None):
                await server.check()
    tools = server_tools.tools_of(server, settings, servers)
    if not any(registry.is_granted(settings.config, run.agent, one) for one in tools):
        return [server_tools.stand_in(server)]
    return [tool for tool in tools.values() if _may(run, settings.config, tool, only_reads=tool.repeatable)]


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
