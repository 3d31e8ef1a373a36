"""Which tools a run gets."""

from orchestrator.agents.tools import files, spending, team
from orchestrator.agents.tools.base import Tool
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings
from orchestrator.store.schema import Run
from orchestrator.store.states import RunKind

IN_CONVERSATION = (team.delegate, files.read_file)
IN_TASKS = (*IN_CONVERSATION, files.write_file, team.hand_off, team.report_status, team.ask, spending.spend)


def tools_for(settings: Settings, run: Run) -> dict[str, Tool]:
    """A hint, a verdict or an answer needs none, and a command agent brings its own."""
    by_kind = {RunKind.TASK: IN_TASKS, RunKind.CHAT: IN_CONVERSATION}
    tools = by_kind.get(run.kind, ()) if settings.config.agents[run.agent].model else ()
    return {tool.spec.name: tool for tool in tools}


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
