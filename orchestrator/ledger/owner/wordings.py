"""How each change is worded on its card and its receipt, and what undoes it. All of it is read from the ledger."""

from dataclasses import asdict, replace
from datetime import datetime
from urllib.parse import urlsplit

from orchestrator.ledger.owner import control, money, scheduling, team, work
from orchestrator.ledger.owner.changes import Arguments, Change, Do, Wording, tells, watches
from orchestrator.ledger.owner.scheduling import ScheduleView
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.schedules import schedules
from orchestrator.ledger.team import days, projects
from orchestrator.ledger.upkeep import switches
from orchestrator.ledger.work import questions, tasks, terms
from orchestrator.protocol.amounts import cost_text
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import clip, one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Task
from orchestrator.store.states import EventKind, Mode
from orchestrator.store.tx import Tx


def _on_task(tx: Tx, asker: Asker, given: Arguments, do: Do, asks: str, did: str) -> tuple[Task, Task, Wording]:
    """Make a change to a task. Returns the task before and after, and the wording with its name filled in."""
    before = tasks.find(tx, asker.project, given["name"])
    do()
    after = db.tasks.get(tx, before.id)
    asks, did = asks.format(after.name), did.format(after.name)
    return before, after, Wording(asks, did, text=given.get("text", ""), pinned={"name": f"#{after.id}"})


@tells(work.cancel_task)
def _cancel(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    _, task, wording = _on_task(tx, asker, given, do, "Cancel {}", "Cancelled {}")
    restart = Change(work.restart_task.name, wording.pinned)
    return replace(wording, facts=f"It was with {task.assignee}.", undo=restart, undo_label="Restart")


@tells(work.restart_task)
def _restart(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    old, task = tasks.find(tx, asker.project, given["name"]), do()
    renamed, its = f", as {task.name}" if task.name != old.name else "", terms.in_words(task, days.zone(tx))
    facts = f"It is with {task.assignee}{renamed}{f': {its}' if its else ''}."
    return Wording(f"Restart {old.name}", f"Restarted {old.name}", facts, pinned={"name": f"#{old.id}"})


@tells(work.retry_task)
def _retry(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    _, task, wording = _on_task(tx, asker, given, do, "Retry {}", "Retrying {}")
    return replace(wording, facts=f"It is with {task.assignee}.")


@tells(work.message_task)
def _message(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    _, task, wording = _on_task(tx, asker, given, do, "Pass this on to {}", "Passed on to {}")
    return replace(wording, facts=f"It is with {task.assignee}.")


@tells(work.follow_up)
def _follow_up(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    old, task = tasks.find(tx, asker.project, given["name"]), do()
    facts = f"It is with {task.assignee}, as {task.name}."
    return Wording(
        f"Follow up on {old.name}", f"Followed up on {old.name}", facts, given["text"], {"name": f"#{old.id}"}
    )


@tells(work.give_task)
def _give(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    before, task, wording = _on_task(tx, asker, given, do, "Move {}", "Moved {}")
    back = Change(work.give_task.name, wording.pinned | {"agent": before.assignee})
    return replace(wording, facts=f"From {before.assignee} to {task.assignee}.", undo=back)


@watches(work.give_task)
def _assignee(tx: Tx, project: str, given: Arguments) -> Arguments:
    return {"agent": tasks.find(tx, project, given["name"]).assignee}


@tells(work.accept_result)
def _accept(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    _, task, wording = _on_task(tx, asker, given, do, "Accept the result of {}", "Accepted the result of {}")
    return replace(wording, facts="It has not passed its checks.", text=clip(task.result or "", 1500), as_shown=True)


@tells(work.update_task)
def _update(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    def values(task: Task) -> Arguments:
        return {"name": f"#{task.id}"} | _terms(task, given)

    before, task, wording = _on_task(tx, asker, given, do, "Change {}", "Changed {}")
    facts = f"Now: {terms.describe(tx, task) or 'normal priority, no dates, not on hold'}."
    return replace(wording, facts=facts, pinned=values(task), undo=Change(work.update_task.name, values(before)))


@watches(work.update_task)
def _present_terms(tx: Tx, project: str, given: Arguments) -> Arguments:
    task, c = tasks.find(tx, project, given["name"]), db.events.c
    found = _terms(task, given)
    if given.get("hold") is False:  # a later hold looks just like the first
        found["updates"] = db.events.count(tx, c.task_id == task.id, c.kind == EventKind.UPDATED)
    return found


def _terms(task: Task, given: Arguments) -> Arguments:
    found = {"priority": task.priority, "start": _stamp(task.start), "due": _stamp(task.due), "hold": task.hold}
    return {name: found[name] for name in found if given.get(name) is not None}


@tells(money.answer_question)
def _answer(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    question = questions.to_owner(tx, asker.project, given["name"])
    if not do().decided:
        raise CrewlineError("That question has been answered or withdrawn, or has expired.")
    about = f"{question.asker}'s question in {db.tasks.get(tx, question.task_id or 0).name}"
    text = f"{one_line(question.text, 200)}\n→ {given['text']}"
    return Wording(f"Answer {about}", f"Answered {about}", text=text, pinned={"name": question.key})


@tells(scheduling.add_schedule)
@tells(scheduling.remind)
def _add_schedule(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    added: ScheduleView = do()
    pinned = {"when": added.when} if added.reminder else {"when": added.when, "agent": added.agent}
    undo = Change(scheduling.change_schedule.name, {"id": str(added.id), "delete": True})
    noun = _noun(added)
    text = _with_page(added, added.text)
    return Wording(f"Add a {noun}", f"Added {noun} {added.id}", timing(added), text, pinned, undo)


@tells(scheduling.change_schedule)
def _change_schedule(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    def values(one: ScheduleView) -> Arguments:
        found = _settings(one)
        asked = ["delete"] if given.get("delete") else [name for name in found if given.get(name) not in (None, "")]
        if not given.get("delete") and (before.watch, before.spend) != (after.watch, after.spend):
            asked += ["watch", "spend"]  # also where an option in the text has changed them
        return {"id": str(one.id)} | {name: found[name] for name in asked}

    before = scheduling.view(tx, stored := schedules.find(tx, asker.project, given["id"], deleted_too=True))
    after: ScheduleView = do()
    asks, did = ("Delete", "Deleted") if after.deleted else ("Change", "Changed")
    if before.deleted and not after.deleted:
        asks, did = "Bring back", "Brought back"
    named, voice = f"{_noun(after)} {after.id}", "an earlier writer" if stored.outside else ""
    repo = {} if before.repo == after.repo else {"text": f"repo={before.repo or 'none'} {before.text}"}
    undo = Change(scheduling.change_schedule.name, values(before) | repo, voice)
    text = _with_page(after, after.text if given.get("text") else one_line(after.text, 200))
    pinned = {name: value for name, value in values(after).items() if name != "text"}  # which may begin with options
    if not (before.deleted or after.deleted):  # or a yes would bring it back, if it has been deleted by then
        pinned["delete"] = None
    return Wording(f"{asks} {named}", f"{did} {named}", timing(after), text, pinned, undo)


@watches(scheduling.change_schedule)
def _present_settings(tx: Tx, project: str, given: Arguments) -> Arguments:
    schedule = schedules.find(tx, project, given["id"], deleted_too=True)
    found = _settings(scheduling.view(tx, schedule))
    if not given.get("delete"):
        found = {name: found[name] for name in found if name in given}
    elif not schedule.watch:  # as receipts from before there were watches have it
        del found["watch"], found["spend"]
    if given.get("paused") is False:  # a later pause looks just like the first
        found["pauses"] = schedules.times_paused(tx, schedule)
    return found


def _settings(one: ScheduleView) -> Arguments:
    found = {"when": one.when, "text": one.text, "quiet": one.quiet, "paused": one.paused, "delete": one.deleted}
    return found | {"watch": one.watch or "off", "spend": one.spend}


def _with_page(one: ScheduleView, text: str) -> str:
    return f"watch={one.watch}\n{text}" if one.watch else text


@tells(scheduling.run_schedule)
def _run_schedule(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    schedule, task = schedules.find(tx, asker.project, given["id"]), do()
    named, facts = f"schedule {schedule.id}", f"It is with {task.assignee}." if task else scheduling.LOOKS_NOW
    return Wording(f"Run {named} now", f"Started {named}", facts, clip(schedule.text, 1500), as_shown=True)


@tells(control.pause)
def _pause(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    was_on = projects.project(tx, asker.project).mode is Mode.NORMAL
    do()
    undo = Change(control.resume.name, {"which": given["which"]}) if was_on else None
    what = _work_of(tx, asker)
    return Wording(f"Pause {what}", f"Paused {what}", "Nothing starts until you send /resume.", undo=undo)


@tells(control.resume)
def _resume(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    do()
    if not projects.is_normal(tx, asker.project):
        raise CrewlineError("A switch over all projects holds this one. An owner ends that with: /resume all")
    what = _work_of(tx, asker)
    return Wording(f"Resume {what}", f"Resumed {what}", "Tasks, file writes, commands and payments are allowed again.")


@watches(control.resume)
def _switches(tx: Tx, project: str, given: Arguments) -> Arguments:
    return {"own": asdict(switches.current(tx, project)), "all": asdict(switches.current(tx, None))}


def _work_of(tx: Tx, asker: Asker) -> str:
    return "all work" if db.projects.count(tx) == 1 else f"the work of the project {asker.project}"


@tells(money.set_budget)
def _set_budget(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    def shown(amount: int | None) -> str:
        return "no limit" if amount is None else f"{amount:,} tokens" if name.endswith("tokens") else cost_text(amount)

    name, before = given["name"], money.show_budgets(tx, asker)
    facts = f"From {shown(before.get(name))} to {shown(do().get(name))}."
    return Wording(f"Change the model budget “{name}”", f"Changed the model budget “{name}”", facts)


@tells(team.set_model)
def _set_model(tx: Tx, asker: Asker, given: Arguments, do: Do) -> Wording:
    before, agent = {one.name: one.model for one in team.list_agents(tx, asker)}, do()
    text = f"From {before[agent.name]} to {agent.model}"
    return Wording(f"Change {agent.name}'s model", f"Changed {agent.name}'s model", text=text)


def timing(one: ScheduleView) -> str:
    """When a schedule runs, and for whom."""
    said = [f"When: {one.in_words}" + ("" if one.reminder else f", for {one.agent}") + "."]
    if one.deleted or one.paused:
        said.append("It will not run again." if one.deleted else "It is paused.")
    elif len(one.upcoming) > 1:
        said.append(f"Next: {'; '.join(f'{due:%a %d %b %H:%M}' for due in one.upcoming)}.")
    if one.watch:
        said.append(f"Only when its page at {urlsplit(one.watch).hostname} has changed. {one.on_payments}")
    if one.repo:
        said.append(f"In the repository {one.repo}.")
    if one.quiet:
        said.append("Silent when it has nothing to report.")
    return "\n".join(said)


def _noun(one: ScheduleView) -> str:
    return "reminder" if one.reminder else "schedule"


def _stamp(moment: datetime | None) -> str:
    return moment.isoformat() if moment else "none"
