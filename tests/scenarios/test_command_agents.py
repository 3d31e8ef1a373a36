"""Programs as agents, and web search, as the owner sees them."""

import pytest

from tests.servers.models import Answer
from tests.servers.programs import StandIn


@pytest.fixture
def coder(crew):
    def coder(name, *starts, **options):
        program = StandIn(name, crew.home, crew.workspace)
        program.script(*starts)
        crew.config["agents"] = {"coder": program.config | options}
        crew.serve().owner.say("@coder [TASK:ship] Ship the fix.")
        return program

    return coder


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
