"""What the names in an agent's `tools` and under [tools] stand for, and which of them are mistakes."""

from collections.abc import Iterable, Mapping, Sequence

from orchestrator.agents.tools import files
from orchestrator.agents.tools.base import Tool
from orchestrator.agents.tools.shell import shell
from orchestrator.agents.tools.spending import spend
from orchestrator.agents.tools.web.fetch import fetch
from orchestrator.agents.tools.web.search import search_web
from orchestrator.protocol.text import one_line
from orchestrator.settings.config import Config
from orchestrator.settings.fields import closest
from orchestrator.settings.tools import DEFAULT_TOOLS, PROGRAM_TOOLS, server_of

READING = (files.read_file, files.list_files, files.search_files)
GROUPS: dict[str, tuple[Tool, ...]] = {
    "files": (*READING, files.write_file, files.edit_file, files.send_file),
    "shell": (shell,),
    "fetch": (fetch,),
    "spend": (spend,),
    "web_search": (search_web,),  # a provider with a search of its own puts that in its place
}
BUILT_IN = {tool.spec.name: tool for tools in GROUPS.values() for tool in tools}
GROUP_OF = {tool.spec.name: group for group, tools in GROUPS.items() for tool in tools}


def of(config: Config, agent: str) -> tuple[str, ...]:
    if agent not in config.agents:
        return ()
    if (written := config.agents[agent].tools) is not None:
        return written
    return PROGRAM_TOOLS if config.agents[agent].command else DEFAULT_TOOLS


def servers(config: Config, agent: str) -> list[str]:
    """The MCP servers of which the agent has any tool."""
    named = {server_of(name) or name for name in of(config, agent)}
    return [server for server in config.mcp if server in named]


def start_fault(config: Config, always: Iterable[Tool]) -> str:
    """The first fault that shows without asking any server."""
    tools = {tool.spec.name: tool for tool in always} | BUILT_IN
    if taken := config.mcp.keys() & {*GROUPS, *tools}:
        return f"crewline.toml: mcp.{min(taken)} has the name of a built-in tool or group: choose another."
    return first_fault(config, None, tools, [*GROUPS, *config.mcp])


def first_fault(config: Config, server: str | None, tools: Mapping[str, Tool], groups: Sequence[str] = ()) -> str:
    """The first mistake among the names that belong to this server or, with None, to no server."""

    def belongs(name: str) -> bool:
        return (server_of(name) if server_of(name) in config.mcp else None) == server

    for name, rule in config.tools.items():
        if not belongs(name):
            continue
        if name not in tools:
            return f"crewline.toml: tools.{one_line(name)} is not a tool: {_cure(config, name, tools)}"
        arguments = tools[name].spec.parameters["properties"]
        if rule.spending and tools[name].act:
            return f"crewline.toml: tools.{name} only passes work along, so it cannot be set as spending."
        for key, argument in (("spending", rule.spending), ("payee", rule.payee), ("currency", rule.currency)):
            if argument is not None and argument not in arguments:
                known = one_line(", ".join(arguments), 500) or "none"
                return f'crewline.toml: tools.{name}.{key} is "{one_line(argument)}", but its arguments are: {known}.'
    for agent in config.agents:
        for name in of(config, agent):
            if belongs(name) and name not in tools and name not in groups:
                cure = _cure(config, name, [*groups, *tools])
                return f'crewline.toml: agents.{agent}.tools has "{one_line(name)}", which is not a tool: {cure}'
    return ""


def _cure(config: Config, name: str, known: Iterable[str]) -> str:
    names = list(dict.fromkeys(known))
    if (prefix := server_of(name)) and prefix not in config.mcp and (meant := closest(prefix, config.mcp)):
        return f"did you mean {one_line(meant + name.removeprefix(prefix))}?"
    if guess := closest(name, names):
        return f"did you mean {guess}?"
    more = " An MCP server's tool is written SERVER__TOOL." if config.mcp else ""
    return f"choose from {one_line(', '.join(names), 500) or 'none'}.{more}"


def is_granted(config: Config, agent: str, name: str) -> bool:
    """Whether the agent has this tool or group, by its own name or through its group or server."""
    return not {name, GROUP_OF.get(name), server_of(name)}.isdisjoint(of(config, agent))
