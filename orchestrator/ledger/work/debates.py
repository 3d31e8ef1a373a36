"""A debate is a task whose holders take turns. The first agent always opens, and writes the one summary."""

from orchestrator.ledger.journal import events, messages
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import roster
from orchestrator.ledger.work import tasks
from orchestrator.protocol.amounts import read_order
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.tags import slug
from orchestrator.store import schema as db
from orchestrator.store.schema import Place, Run, Task
from orchestrator.store.states import AgentKind, EventKind, Priority, RunState
from orchestrator.store.tx import Tx

DEFAULT_ROUNDS = 2
MAX_ROUNDS = 5


def start(tx: Tx, place: Place, topic: str, names: list[str], rounds: int, about: Task | None = None) -> Task:
    """Start a debate. The team's order fills in missing names, and `about` is a task whose result is reviewed."""
    if not 1 <= rounds <= MAX_ROUNDS:
        raise CrewlineError(f"A debate has 1 to {MAX_ROUNDS} rounds.")
    named = [roster.named(tx, place.project, name) for name in names]
    able = [agent.name for agent in [*named, *roster.team(tx, place.project)] if agent.kind is not AgentKind.EXTERNAL]
    pair = list(dict.fromkeys(able))[:2]
    if len(pair) < 2 or [agent.name for agent in named] != pair[: len(named)]:
        raise CrewlineError("A debate needs two different agents that Crewline runs.")
    unseen = [name for name in pair if roster.named(tx, place.project, name).kind is AgentKind.COMMAND]
    if unseen and read_order(topic):  # a turn of a debate does not pass the gate, as a task would
        raise CrewlineError(f"That reads like an order to spend, which {unseen[0]} might carry out. Reword it.")
    new = tasks.NewTask(topic, pair[0], stem=slug(f"debate {about.name if about else topic}"))
    return tasks.create(tx, place, new, speakers=pair * rounds, follows_id=about.id if about else None)


def take_turn(tx: Tx, run: Run, text: str) -> None:
    task = runs.task_of(tx, run)
    if not tasks.turns_left(task):
        return tasks.finish(tx, task, text)
    messages.say_on(tx, task, run.agent, text)
    headline = f"🗣 {run.agent}, round {task.turn // 2 + 1}"
    events.record(tx, task, EventKind.DEBATE, headline, text, tell=Priority.ROUTINE, prose=True)
    runs.move(tx, run, RunState.ENDED)
    return tasks.start_run(tx, db.tasks.update(tx, task, turn=task.turn + 1, blocks_by_assignee=0))
