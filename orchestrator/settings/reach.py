"""Says what a change of the settings lets Crewline or an agent run or reach. A setting that is not known counts."""

from collections.abc import Iterator
from shlex import join

from orchestrator.protocol.names import listed
from orchestrator.settings import differences, hooks
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.config import Config
from orchestrator.settings.tools import DEFAULT_TOOLS, PROGRAM_TOOLS, server_of

Route = tuple[str, str | None, str | None]  # a provider, its address and the variable with its key

HARMLESS_OF_AN_AGENT = (
    *("role", "backup", "reviewer", "effort", "max_tokens", "context_tokens", "calls_per_minute", "max_tasks"),
    "timeout",
)
LIMITS = ("daily_budget", "daily_tokens", "daily_starts", "max_cost")  # of an agent; None is no limit
JUDGED_APART = ("model", "fallback", "base_url", "api_key_env", "tools", "price", "project", "command", "sandbox")
HARMLESS_SECTIONS = ("timezone", "tasks", "approvals", "schedules")
OF_AN_AGENT = {
    "check": "Crewline runs this command after each result of {name}: {value}",
    "env": "{name} and its programs can read these variables: {value}.",
    "network": "{name}'s commands can reach the internet and this machine's network.",
    "hosts": "{name}'s commands can reach these hosts, and send them anything that they can read: {value}.",
    "subscription": "No dollar budget holds for {name} any more. Only its starts in a day are limited.",
    "external": "{name} works outside Crewline, where its spending cannot be seen.",
}
OF_A_SECTION = {
    "money.command": "This program makes the payments, with your rights and outside the sandbox.",
    "money.env": "The payment command can read those variables.",
    "budget": "It changes how much the agents' models may cost.",
    "money": "It changes what can be paid without asking you.",
    "mcp": "Crewline runs or calls that MCP server, outside the sandbox, and gives it the variables named.",
    "search": "It changes where agents' searches and the key for them go, or how many may be paid for.",
    "repos": "Agents can read that repository's files and history. Crewline reaches it with your Git credentials.",
    "shell": "It changes how far agents' commands are confined.",
    "fetch": "It changes which private hosts agents can fetch from, or which variables go to a host.",
    "tools": "It changes which tool calls count as spending, or wait for you.",
    "telegram.members": "Those people can give tasks and talk to the agents.",
}
OF_A_SANDBOXED_SERVER = "Crewline runs that MCP server in the sandbox, with the variables named. It reaches {}."


def allowed_by(before: Config, after: Config) -> list[str]:
    """A sentence for each thing that the change allows. Empty if it names and loosens nothing that matters."""
    said: list[str] = []
    for name, agent in after.agents.items():
        if name in before.agents:
            said += _of_agent(name, before.agents[name], agent)
        else:  # it may have the model, address, key and tools of one that is there already
            likes = [_inherited(other) for other in before.agents.values() if other.model]
            beyond = [list(_of_agent(name, like, agent)) for like in [*likes, _nobody(agent)]]
            fewest = min(beyond, key=len)
            said += fewest
    said += hooks.allowed_by(before.hooks, after.hooks)
    for key, _, _ in differences.between(before.model_dump(), after.model_dump()):
        if key[0] == "mcp" and key[1] in after.mcp and after.mcp[key[1]].sandbox:
            reached = ", ".join("any public host" if one == "*" else one for one in after.mcp[key[1]].hosts)
            said.append(OF_A_SANDBOXED_SERVER.format(reached or "no host"))
        elif key[0] not in ("agents", "hooks", *HARMLESS_SECTIONS):
            unknown = f"It changes [{key[0]}], which can decide what Crewline runs or reaches."
            said.append(OF_A_SECTION.get(".".join(key[:2])) or OF_A_SECTION.get(key[0], unknown))
    return list(dict.fromkeys(said))


def _inherited(agent: AgentConfig) -> AgentConfig:
    kept = ("model", "base_url", "api_key_env", "tools", "price", "project")
    return AgentConfig.model_construct(**{name: getattr(agent, name) for name in kept})


def _nobody(agent: AgentConfig) -> AgentConfig:
    return AgentConfig.model_construct(tools=(), project=agent.project)


def _of_agent(name: str, old: AgentConfig, new: AgentConfig) -> Iterator[str]:
    if new.command and (new.command, new.sandbox) != (old.command, old.sandbox):
        where = "in the sandbox" if new.sandbox else "outside the sandbox, with all your rights on this machine"
        yield f"{name} runs this program {where}: {join(new.command)}"
    for provider, address, key in _routes(new):
        if (address or key) and (provider, address, key) not in _routes(old):
            with_key = f"the key in {key}" if key else "that provider's usual key if it is due one"
            yield f"All that {name} reads goes to {address or provider}, with {with_key}."
    if gained := [tool for tool in _tools(new) if not _is_among(tool, _tools(old))]:
        yield f"{name} can use {listed(gained)}."
    if not _prices(new) <= _prices(old):
        yield f"{name}'s calls count against the budgets at that price, whatever they really cost."
    if {model for model, _ in _prices(old)} & {one.model for one in (new, *new.fallbacks()) if not one.price}:
        yield f"{name}'s calls no longer count against the budgets at the price that you set."
    if raised := [limit for limit in LIMITS if _is_raised(getattr(old, limit), getattr(new, limit))]:
        yield f"{name} may spend more: it raises or removes {listed(raised)}."
    if old.preset and new.command and not new.preset:
        yield f"{name}'s program no longer reports its cost to Crewline, or asks it for permission."
    if new.project != old.project:
        yield f"{name} can read the files of the project {new.project}."
    if old.check and not new.check:
        yield f"{name}'s results are no longer checked by a command."
    for setting, value in new:
        if value and value != getattr(old, setting) and setting not in (*HARMLESS_OF_AN_AGENT, *LIMITS, *JUDGED_APART):
            words = OF_AN_AGENT.get(setting, f"It sets {setting}, which can decide what {{name}} runs or reaches.")
            yield words.format(name=name, value=listed(value) if isinstance(value, tuple) else value)


def _is_raised(old: int | None, new: int | None) -> bool:
    return old is not None and (new is None or new > old)


def _routes(agent: AgentConfig) -> list[Route]:
    models = (agent, *agent.fallbacks())
    return [(one.model.partition(":")[0], one.base_url, one.api_key_env) for one in models if one.model]


def _prices(agent: AgentConfig) -> set[tuple[str | None, object]]:
    return {(one.model, one.price) for one in (agent, *agent.fallbacks()) if one.price}


def _tools(agent: AgentConfig) -> tuple[str, ...]:
    if agent.external or not (agent.model or agent.command):
        return ()
    return (DEFAULT_TOOLS if agent.model else PROGRAM_TOOLS) if agent.tools is None else agent.tools


def _is_among(tool: str, granted: tuple[str, ...]) -> bool:
    group = server_of(tool) or ("files" if tool.endswith(("_file", "_files")) else tool)
    return tool in granted or group in granted
