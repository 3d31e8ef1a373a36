"""The real Claude Code: its permission requests, its subagents and its budget."""

import pytest

from orchestrator.agents.providers.base import Usage
from tests.servers.models import Answer, call
from tests.support.crew import eventually

COUNT = """python3 -c "open('ran', 'a').write('x')\""""


def ran(crew):
    file = crew.workspace / "ran"
    return len(file.read_text()) if file.exists() else 0


@pytest.fixture
def coder(real):
    return real.claude_code("coder")


def give(crew):
    crew.serve().owner.say("@coder [TASK:ship] Ship the fix.")


def test_it_edits_the_workspace_with_its_own_tools_unasked(crew, coder):
    file = str(crew.workspace / "notes.txt")
    edit = call("Edit", file_path=file, old_string="one", new_string="two")
    coder.script([call("Write", file_path=file, content="one\n"), edit, "[DONE:ship] Edited."])
    give(crew)
    crew.tg.wait_for("is DONE (coder)")
    assert (crew.workspace / "notes.txt").read_text() == "two\n"


def test_a_permission_card_outlives_a_restart_and_allows_one_use(crew, real, coder):
    reworded = call("Bash", command=COUNT, description="In other words")
    coder.script([coder.shell(COUNT), reworded, reworded, "[DONE:ship] Ran once."])
    give(crew)
    card = crew.tg.wait_for("Let coder use", "python3 -c", button="Approve")
    assert (real.running("claude"), ran(crew)) == ([], 0)
    crew.stop()
    crew.serve().owner.tap(card, "Approve")
    crew.owner.tap(crew.tg.wait_for("In other words", button="Deny"), "Deny")
    crew.tg.wait_for("is DONE (coder)", "Ran once.")
    assert ran(crew) == 1
    assert "Denied by" in coder.requests[-1].last


def test_a_yes_that_was_used_before_a_restart_is_not_used_again(crew, coder):
    slow = coder.shell(f"{COUNT}; tail -f ran")
    coder.script([slow] * 3)
    coder.config["max_cost"] = 0.5
    give(crew)
    first = crew.tg.wait_for("python3 -c", button="Approve")
    crew.owner.tap(first, "Approve")
    eventually(lambda: ran(crew))
    crew.tg.wait_until(lambda: not first.buttons)
    crew.stop()
    assert crew.serve().tg.wait_for("python3 -c", button="Approve") is not first
    assert ran(crew) == 1


@pytest.mark.parametrize("background", [{}, {"run_in_background": True}], ids=["default", "background"])
def test_it_waits_for_a_subagent_whose_requests_become_cards_and_whose_calls_are_charged(crew, coder, background):
    def model(seen):
        if "Ship the fix." not in seen.first:
            return Answer("Counted to 1.", usage=Usage(10_000, 1000)) if ran(crew) else coder.shell(COUNT)
        if "Counted to 1." in seen.last:
            return "[DONE:ship] It counted."
        return call("Agent", description="Count", prompt="Count.", subagent_type="general-purpose", **background)

    coder.script(model)
    give(crew)
    crew.owner.tap(crew.tg.wait_for("Let coder use", "python3 -c", button="Approve"), "Approve")
    crew.tg.wait_for("is DONE (coder)", "It counted.")
    assert ran(crew) == 1
    assert 0.03 < float(crew.json("spend")["total"]["model_cost"]) < 0.04
    assert not {"Workflow", "ScheduleWakeup"} & set(coder.requests[0].tools)


def test_reaching_max_cost_names_the_setting_and_keeps_the_cost(crew, coder):
    coder.config["max_cost"] = 0.02
    coder.script([Answer(calls=[coder.shell("ls")], usage=Usage(10_000, 1000))])
    crew.config["tasks"]["retry_delay"] = "1h"
    give(crew)
    crew.tg.wait_for("BLOCKED (coder", "reached agents.coder.max_cost")
    assert crew.json("spend")["total"]["model_cost"] == "0.030000"
