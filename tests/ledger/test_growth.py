"""What a step reads or stores does not grow with what is already there. These count; `make bench` times."""

import pytest

from orchestrator.agents import recap, transcript
from orchestrator.agents.providers.base import Reply, ToolCall, ToolResult
from orchestrator.agents.tools import registry
from orchestrator.ledger.money import budgets
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import places
from orchestrator.ledger.work import tasks
from orchestrator.store import schema as db
from orchestrator.store.session import Session


@pytest.fixture
def asked(monkeypatch):
    """The number of rows in each answer that the database gives."""
    sizes, fetch = [], Session.fetch
    monkeypatch.setattr(Session, "fetch", lambda *given: sizes.append(len(rows := fetch(*given))) or rows)
    return sizes


def test_a_call_is_booked_without_adding_up_the_days_others(desk, asked):
    desk.configure(budget={"monthly": 100}, agents={"jim": {"model": "anthropic:claude-sonnet-5-5"}})
    claim = desk.start("sums")
    for _ in range(4):
        asked.clear()
        desk.write(budgets.settle, claim, desk.write(budgets.reserve, claim, budgets.Charge(9)), budgets.Charge(7))
    assert asked == [] and desk.read(db.calls.total, db.calls.c.cost) == 28


def test_a_recap_reads_only_the_end_of_a_long_transcript(desk, asked):
    run = desk.read(runs.held, desk.start("long"))

    def work(tx):
        for number in range(100):
            calls = tuple(ToolCall(name, "shell", f"{number}{name}") for name in "abc")
            for turn in (Reply("", calls), *(ToolResult(call.id, f"gave {call.arguments}") for call in calls)):
                transcript.save(tx, run, turn)

    def recall(tx):
        tx.session.forget()
        return recap.tool_calls(tx, runs.task_of(tx, run), "Calls").splitlines()[1:]

    desk.write(work)
    asked.clear()
    lines = desk.read(recall)
    assert (len(lines), lines[0], lines[-1]) == (20, "jim: shell 93b -> gave 93b", "jim: shell 99c -> gave 99c")
    assert sum(asked) < 60


def test_naming_a_task_does_not_try_every_open_one_that_starts_alike(desk, monkeypatch):
    def give(tx):
        return tasks.create(tx, places.place(tx), tasks.NewTask("Report.", "jim")).name

    names = desk.write(lambda tx: [give(tx) for _ in range(60)])
    assert names[:3] == ["report", "report-2", "report-3"] and len(set(names)) == 60
    tries, first = [], db.tasks.first
    monkeypatch.setattr(db.tasks, "first", lambda *given, **more: tries.append(1) or first(*given, **more))
    assert desk.write(give) == "report-61" and len(tries) < 25


def test_runs_share_their_tools_descriptions_and_an_older_opening_still_reads(desk):
    specs = tuple(tool.spec for tool in registry.BUILT_IN.values())
    desk.configure(agents={"jim": {"model": "anthropic:claude-sonnet-5-5", "max_tasks": 3}})
    *new, old = [desk.read(runs.held, desk.start(name)) for name in "abc"]
    for run in new:
        desk.write(transcript.save_opening, run, "Be brief.", specs)
    assert len(desk.rows(db.toolsets)) == 1 and all(len(str(step.body)) < 100 for step in desk.rows(db.steps))
    desk.write(runs.save_step, old, "opening", {"system": "Be brief.", "tools": [vars(spec) for spec in specs]})
    assert [desk.read(transcript.Transcript().caught_up, run).tools for run in (*new, old)] == [specs] * 3
