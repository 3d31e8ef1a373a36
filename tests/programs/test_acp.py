"""Real programs that speak the Agent Client Protocol. Each takes seconds to start, so a test shows several things."""

from urllib.parse import urlsplit

import pytest

from orchestrator.agents.providers.base import Usage
from tests.servers.models import Answer
from tests.support.acp_programs import gemini, opencode
from tests.support.bench import need_sandbox
from tests.support.crew import eventually

COUNT = """python3 -c "open('ran', 'a').write('x')\""""
SLOW = 120  # seconds to wait for a start, on a machine that runs many
both = pytest.mark.parametrize("program", [opencode, gemini])


def unasked(crew, coder):
    crew.env["OPENCODE_PERMISSION"] = '{"external_directory": "allow"}'
    if "gemini" in coder.model:
        coder.config["command"][-2:] = ["--yolo"]


def give(crew):
    crew.serve().owner.say("@coder [TASK:ship] Ship the fix.")


@both
def test_a_card_outlives_a_restart_allows_one_use_and_every_call_is_charged(crew, real, program):
    coder = program(real, "coder")
    again, status = coder.shell(COUNT, "In other words"), coder.crewline("send_file", path="ran")
    steps = [Answer("I will count.", [coder.shell(COUNT)]), again, again, status]
    coder.script([*steps, Answer("[DONE:ship] Ran once.", usage=Usage(10_000, 1000))])
    give(crew)
    first = crew.tg.wait_for("Let coder use", "python3 -c", button="Approve", timeout=SLOW)
    assert not real.running() and not (crew.workspace / "ran").exists()
    crew.stop()
    crew.serve().owner.tap(first, "Approve")
    crew.tg.wait_until(lambda: not first.buttons)
    crew.owner.tap(crew.tg.wait_for("Let coder use", button="Deny", timeout=SLOW), "Deny")
    done = crew.tg.wait_for("is DONE (coder)", "Ran once.", timeout=SLOW)

    assert (crew.workspace / "ran").read_text() == "x"
    assert "I will count." not in done.text
    denied, last = coder.requests[-2:]
    assert "Denied by" in denied.last and "Ship the fix." not in denied.last
    assert "I will count." in denied.text and denied.step
    assert "ran" in last.last and any(message.media for message in crew.tg.messages)
    total = crew.json("spend")["total"]
    if program is opencode:
        assert total["model_cost"] == "0.031600"
    else:
        assert total["model_cost"] == "0.000000" and total["unpriced_tokens"] > 11_000


@both
def test_cancelling_ends_its_command_too(crew, real, program):
    coder = program(real, "coder")
    unasked(crew, coder)
    coder.script([coder.shell("touch begun; tail -f begun")])
    give(crew)
    eventually((crew.workspace / "begun").exists, SLOW)
    crew.tg.wait_for("ship · ACK", "tail -f begun")
    crew.owner.say("/cancel ship")
    eventually(lambda: not real.running())


@both
def test_in_the_sandbox_it_reaches_its_model_and_its_tools_and_no_other_host(crew, real, other, program):
    need_sandbox()
    real.models.url = real.models.url.replace("127.0.0.1", "localhost")  # opencode has a server of its own there
    host = urlsplit(real.models.url).netloc
    coder = program(real, "coder", sandbox=True, hosts=[host])
    crew.config["fetch"] = {"allow": ["localhost"]}
    unasked(crew, coder)
    look = coder.shell(
        f"curl -s {other.models.url.replace('127.0.0.1', 'localhost')} > seen; cat {crew.home}/crewline.toml >> seen"
    )
    coder.script([look, coder.crewline("send_file", path="seen"), "[DONE:ship] Looked."])
    give(crew)
    crew.tg.wait_for("is DONE (coder)", timeout=SLOW)
    assert (crew.workspace / "seen").read_text().endswith("is not among the hosts that this sandbox may reach.\n")
    assert any(message.media for message in crew.tg.messages)
