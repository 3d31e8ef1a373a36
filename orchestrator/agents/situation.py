"""Where an agent is, in words: its team and their tools, its network and budget, and for the lead what is going on."""

from orchestrator.agents import recap
from orchestrator.agents.host import workbench
from orchestrator.agents.recap import section
from orchestrator.agents.tools import lead, registry
from orchestrator.ledger.money import budgets
from orchestrator.ledger.owner import briefing, scheduling
from orchestrator.ledger.team import days, projects
from orchestrator.protocol.amounts import money_text
from orchestrator.protocol.text import one_line
from orchestrator.settings.agents import AgentConfig
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent, Approval, Run, Task
from orchestrator.store.states import ApprovalKind, TaskState
from orchestrator.store.tx import Tx


def teammate(tx: Tx, agent: Agent) -> str:
    config = tx.config.agents.get(agent.name)
    if config is None or config.external:
        can = "works outside Crewline, with tools of its own"
    elif config.command:
        can = "a program with tools of its own"
    else:
        tools = (_shell(config) if name == "shell" else name for name in registry.of(tx.config, agent.name))
        can = f"tools: {', '.join(tools) or 'none'}"
    return f"- {agent.name}: {agent.role} ({can})" if agent.role else f"- {agent.name} ({can})"


def _shell(agent: AgentConfig) -> str:
    if agent.hosts:
        return f"shell that reaches {' '.join(agent.hosts)}"
    return "shell with network" if agent.network else "shell"


def reach(tx: Tx, run: Run, tools: list[str]) -> str:
    """Say whether there is a network and what is installed, so that the agent does not find out by failing."""
    agent = tx.config.agents[run.agent]
    has_shell = "shell" in tools or (agent.preset and (agent.sandbox or agent.hosts))  # else Python is the machine's
    installed = workbench.INSTALLED if has_shell and tx.config.has_workbench(agent) else ""
    return f"{_network(tx, agent, tools)}\n{installed}".strip()


def _network(tx: Tx, agent: AgentConfig, tools: list[str]) -> str:
    listed_only = f"Through the proxy in HTTPS_PROXY, your sandbox reaches only {', '.join(agent.hosts)}."
    if agent.command and agent.hosts:
        return listed_only
    if agent.command:
        return "You run in a sandbox with no network." if agent.sandbox and not agent.network else ""
    said = []
    if "shell" in tools and tx.config.shell.sandbox:
        offline = listed_only if agent.hosts else "Your shell has no network, so it installs nothing."
        said.append("Your shell has the network." if agent.network else offline)
    if "ask_for_hosts" in tools:
        said.append("With ask_for_hosts, the owner can open a host to your shell.")
    if "fetch" in tools:
        said.append("The fetch tool reads web pages.")
    if "web_search" in (agent.tools or ()) or "search_web" in tools:
        said.append("You can search the web.")
    elif "fetch" in tools:
        said.append("You cannot search the web.")
    return " ".join(said)


def now(tx: Tx, run: Run) -> str:
    """What changes from run to run. It belongs in a message, so that the system prompt stays cached."""
    said = f"It is now {tx.now.astimezone(days.zone(tx)):%A %Y-%m-%d %H:%M %Z}."
    if projects.is_read_only(tx, run.project):
        said += " Crewline is read-only: no task is given, no file written and nothing paid."
    return f"{said} {budgets.left(tx, run)}".strip()


def of_turn(tx: Tx, run: Run) -> list[str]:
    shown = briefing.open_turn(tx, run)
    is_all = len(shown.open_tasks) < briefing.LISTED
    title = "Open tasks, oldest first" if is_all else "The newest open tasks (list_tasks finds the others)"
    return [
        section("The conversation so far", map(recap.said, shown.conversation)),
        section("Closed lately", (lead.task_line(tx, task) for task in shown.closed_tasks)),
        section(title, (_open_task(tx, task) for task in shown.open_tasks)) or "No task is open.",
        section("Schedules and reminders", (lead.schedule_line(scheduling.view(tx, one)) for one in shown.schedules)),
        section("Questions that wait for the owner's answer", (_question(tx, one) for one in shown.questions)),
        section("Cards that wait for the owner's tap", (_request(tx, one) for one in shown.requests)),
    ]


def _open_task(tx: Tx, task: Task) -> str:
    why = f"\n    Blocked because: {one_line(task.note, 300)}" if task.state is TaskState.BLOCKED else ""
    return f"{lead.task_line(tx, task)}: {one_line(task.text, 150)}{why}"


def _question(tx: Tx, question: Approval) -> str:
    choices = f" Choices: {one_line('; '.join(question.choices), 500)}" if question.choices else ""
    return f"{_about(tx, question)}: {question.asker} asks: {one_line(question.text, 500)}{choices}"


def _request(tx: Tx, request: Approval) -> str:
    if request.kind is ApprovalKind.CHANGE:
        return f"{request.text}? It is not done yet. To correct it, ask anew, and tell the owner to deny this card."
    amount = f" of {money_text(request.amount, request.currency)}" if request.kind is ApprovalKind.SPEND else ""
    return f"{_about(tx, request)}: a {request.kind} request{amount}"


def _about(tx: Tx, request: Approval) -> str:
    return db.tasks.get(tx, request.task_id).name if request.task_id else request.key
