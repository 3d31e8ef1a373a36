"""Which tools a run gets."""

from orchestrator.agents.tools import files, spending, team
from orchestrator.agents.tools.base import Tool
from orchestrator.agents.tools.permission import permission
from orchestrator.agents.tools.shell import shell
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.config import Config
from orchestrator.settings.load import Settings
from orchestrator.store.schema import Run
from orchestrator.store.states import RunKind

GRANTED = {RunKind.TASK: (files.read_file, files.write_file, shell, spending.spend), RunKind.CHAT: (files.read_file,)}
IN_TASKS = (*team.BY_RUN_KIND[RunKind.TASK], *GRANTED[RunKind.TASK])
GROUPS = {"files": (files.read_file, files.write_file), "shell": (shell,), "spend": (spending.spend,)}
DEFAULT_GRANTS = ("files", "shell", "fetch", "spend")


def is_granted(config: Config, agent: str, name: str) -> bool:
    """Whether the agent has this tool or group, by its own name or through its group."""
    if agent not in config.agents:
        return False
    grants = config.agents[agent].tools
    groups = [group for group, tools in GROUPS.items() if any(tool.spec.name == name for tool in tools)]
    return not {name, *groups}.isdisjoint(DEFAULT_GRANTS if grants is None else grants)


class Toolbox:
    """One for each worker."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def tools_for(self, run: Run) -> dict[str, Tool]:
        """A hint, a verdict or an answer needs none, and a command agent brings its own."""
        agent = self._settings.config.agents[run.agent]
        tools = (*team.BY_RUN_KIND.get(run.kind, ()), *GRANTED.get(run.kind, ()))
        return {tool.spec.name: tool for tool in (tools if agent.model else (permission,) if agent.preset else ())}

    async def close(self) -> None:
        """It holds nothing."""


def check_rules(settings: Settings) -> None:
    """A misspelt name under [tools] would leave the real tool ungated, so it stops the start."""
    known = {tool.spec.name: tool for tool in IN_TASKS}
    for name, rule in settings.config.tools.items():
        if name not in known:
            raise CrewlineError(f"crewline.toml: tools.{name} is not a tool. The tools are: {', '.join(known)}.")
        arguments = known[name].spec.parameters["properties"]
        if rule.spending and known[name].act:
            raise CrewlineError(f"crewline.toml: tools.{name} only passes work along, so it cannot be set as spending.")
        for key, argument in (("spending", rule.spending), ("payee", rule.payee)):
            if argument is not None and argument not in arguments:
                raise CrewlineError(
                    f'crewline.toml: tools.{name}.{key} is "{argument}", but its arguments are: {", ".join(arguments)}.'
                )
