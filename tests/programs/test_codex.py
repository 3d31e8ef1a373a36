"""The real Codex: what it is charged for, and its key."""

import pytest

from orchestrator.agents.providers.base import Usage
from tests.servers.models import Answer, Fail, call

BIG = Usage(input=10_000, output=1000)  # 3 cents


@pytest.fixture
def coder(crew, real):
    crew.config["tasks"]["retry_delay"] = "1h"
    return real.codex("coder", price={"input": 2, "output": 10})


def cost_after(crew, *words):
    crew.serve().owner.say("@coder [TASK:ship] Ship the fix.")
    crew.tg.wait_for(*words)
    return crew.json("spend")["total"]["model_cost"]


def test_a_subagent_is_charged(crew, coder):
    spawn = call("collaboration.spawn_agent", task_name="count", message="Count.")
    main = iter([spawn, call("collaboration.wait_agent"), "Nearly there.", "[DONE:ship] It counted."])
    coder.script(
        lambda seen: Answer("Counted.", usage=BIG) if "NEW_TASK\nTask name: /root/count" in seen.text else next(main)
    )
    assert cost_after(crew, "is DONE (coder)") == "0.031600"


def test_a_call_that_shows_no_item_is_charged_though_the_turn_fails(crew, coder):
    coder.script([Answer(calls=[call("exec", code="text(1)")], usage=BIG), Fail(400, message="No more.")])
    assert cost_after(crew, "BLOCKED (coder", "No more.") == "0.030000"


def test_a_start_that_dies_during_its_first_call_is_charged_its_reservation(crew, real, coder):
    coder.script([lambda seen: real.kill("vendor") or "Too late."])
    assert cost_after(crew, "BLOCKED (coder", "signal 9") == "1.000000"


def test_openai_api_key_reaches_openai_itself(crew, real, coder):
    coder.config["command"] += ["-c", 'model_provider="openai"', "-c", f'openai_base_url="{real.models.url}/v1"']
    coder.script(["[DONE:ship] Shipped."])
    assert cost_after(crew, "is DONE (coder)") == "0.000400"
