"""Programs as agents, and web search, as the owner sees them."""

from pathlib import Path

import pytest

from tests.servers.models import Answer
from tests.servers.programs import StandIn
from tests.support.crew import eventually

PUSH = {"command": "git push origin main"}
USE = ["use", "Bash", PUSH]


@pytest.fixture
def coder(crew):
    def coder(name, *starts, **options):
        program = StandIn(name, crew.home, crew.workspace)
        program.script(*starts)
        crew.config["agents"] = {"coder": program.config | options}
        crew.serve().owner.say("@coder [TASK:ship] Ship the fix.")
        return program

    return coder


def test_a_permission_card_outlives_a_restart_and_the_cost_is_recorded(crew, coder):
    program = coder("claude-code", [USE], [USE, ["cost", 0.25], ["say", "[DONE:ship] Pushed."]])
    card = crew.tg.wait_for("Let coder use", "git push origin main", button="Approve")
    assert not Path(f"/proc/{program.logged('pid')[0]}").exists()
    crew.stop()
    crew.serve().owner.tap(card, "Approve")
    crew.tg.wait_for("is DONE (coder)", "Pushed.")
    assert program.logged("ran") == [PUSH]
    assert "Ship the fix." not in program.logged("prompt")[1]
    assert crew.json("spend")["total"]["model_cost"] == "0.375000"


def test_a_denial_is_passed_on(crew, coder):
    program = coder("claude-code", [USE], [["say", "[DONE:ship] Left unpushed."]])
    crew.owner.tap(crew.tg.wait_for("git push", button="Deny"), "Deny")
    crew.tg.wait_for("Left unpushed.")
    assert "Denied by" in program.logged("prompt")[1]


def test_a_yes_that_was_used_before_a_restart_is_not_used_again(crew, coder):
    program = coder("claude-code", [USE], [USE, ["sh", "sleep 600"]], [USE], max_cost=0.5)
    first = crew.tg.wait_for("git push", button="Approve")
    crew.owner.tap(first, "Approve")
    eventually(lambda: program.logged("ran"))
    crew.tg.wait_until(lambda: not first.buttons)
    crew.stop()
    assert crew.serve().tg.wait_for("git push", button="Approve") is not first
    assert program.logged("ran") == [PUSH]


def test_a_crash_is_a_block_and_codex_counts_in_tokens(crew, coder):
    coder("codex", [["sh", "echo 'disk is full' >&2; exit 3"]], [["say", "[DONE:ship] Shipped."]])
    crew.tg.wait_for("BLOCKED (coder, block 1)", "exited with code 3: disk is full")
    crew.tg.wait_for("is DONE (coder)")
    assert crew.json("spend")["total"]["unpriced_tokens"] == 1050


def test_a_program_that_keeps_printing_outlasts_the_timeout(crew, coder):
    busy = ["sh", """for i in $(seq 40); do echo '{"type": "item.updated"}'; sleep 0.1; done"""]
    program = coder("codex", [busy, ["say", "[DONE:ship] Shipped."]], timeout="2.5s")
    crew.tg.wait_for("is DONE (coder)")
    assert len(program.logged("prompt")) == 1


def test_a_search_that_pauses_ends_in_a_result_with_its_source(crew):
    found = Answer("Bolts cost 12 cents. [DONE:prices]", found=["https://bolts.example/list"])
    crew.script("jim", [Answer(stop="paused", searching=True), found])
    crew.config["agents"]["jim"] |= {"tools": ["web_search"], "price": {"input": 0, "output": 0}}
    crew.serve().owner.say("@jim [TASK:prices] What do bolts cost?")
    crew.tg.wait_for("is DONE (jim)", "https://bolts.example/list")
    assert (crew.json("spend")["total"]["model_cost"], crew.models.refusals) == ("0.020000", [])
