"""What the real Claude Code and Codex both do as agents."""

import socket

import pytest

from orchestrator.agents.providers.base import Usage
from tests.servers.models import Answer
from tests.support.crew import eventually

both = pytest.mark.parametrize("kind", ["claude_code", "codex"])
BIG = Usage(input=10_000, output=1000)  # 3 cents, at Claude Code's own price for its model and at the one below
PRICED = {"claude_code": {}, "codex": {"price": {"input": 2, "output": 10}}}


def cost(crew):
    return crew.json("spend")["total"]["model_cost"]


def test_these_tests_have_no_network_but_loopback(real):
    routes = real.run("tail -n +2 /proc/net/route")
    assert (routes, socket.if_nameindex()[0][1]) == ("", "lo")


@both
def test_a_task_edits_a_file(crew, real, kind):
    coder = getattr(real, kind)("coder")
    (crew.workspace / "price.txt").write_text("12 cents\n")
    coder.script([coder.shell("sed -i s/12/13/ price.txt"), "[DONE:raise] Raised."])
    crew.serve().owner.say("@coder [TASK:raise] Raise the price.")
    crew.tg.wait_for("is DONE (coder)", "Raised.")
    assert (crew.workspace / "price.txt").read_text() == "13 cents\n"
    assert "Raise the price." in coder.requests[0].text
    assert real.models.refusals == []


@both
def test_in_the_sandbox_it_keeps_its_session_and_sees_no_home(crew, real, kind):
    coder = getattr(real, kind)("coder", sandbox=True, network=True)
    coder.config["command"] += ["--allowedTools=Bash"] if kind == "claude_code" else []
    (real.home / "private").write_text("the diary")
    look = coder.shell(f"cat {real.home}/private {crew.home}/crewline.toml > seen; echo looked >> seen")
    coder.script([look, "Let me think.", "[DONE:look] Nothing there."])
    crew.serve().owner.say("@coder [TASK:look] Look around.")
    crew.tg.wait_for("is DONE (coder)")
    assert (crew.workspace / "seen").read_text() == "looked\n"
    assert coder.requests[-1].step == 2


@both
def test_a_session_is_resumed_with_only_the_news_and_each_call_is_charged_once(crew, real, kind):
    coder = getattr(real, kind)("coder", **PRICED[kind])
    coder.script([Answer(text, usage=BIG) for text in ("Let me think.", "[DONE:think] Thought.")])
    crew.serve().owner.say("@coder [TASK:think] Think it over.")
    crew.tg.wait_for("is DONE (coder)")
    second = coder.requests[1]
    assert (second.step, second.text.count("Think it over.")) == (1, coder.requests[0].text.count("Think it over."))
    assert cost(crew) == "0.060000"


@both
def test_without_its_session_it_starts_afresh_with_the_whole_history(crew, real, kind):
    coder = getattr(real, kind)("coder")
    coder.script(["[QUESTION:paint] Which colour?", "[DONE:paint] Painted."])
    crew.serve().owner.say("@coder [TASK:paint] Paint the shed.")
    question = crew.tg.wait_for("Which colour?")
    for file in real.home.rglob("*.jsonl"):
        file.unlink()
    crew.owner.say("Ochre.", reply_to=question)
    crew.tg.wait_for("is DONE (coder)")
    afresh = coder.requests[-1]
    assert afresh.step == 0
    assert all(words in afresh.text for words in ("Paint the shed.", "Which colour?", "Ochre."))


@pytest.mark.parametrize("kind", ["claude_code", "codex", "plain"])
def test_cancelling_ends_its_command_too(crew, real, kind):
    coder = real.codex("coder") if kind == "codex" else real.claude_code("coder", "--allowedTools=Bash")
    if kind == "plain":
        coder.config |= {"preset": None, "command": ["sh", "-c", f"{' '.join(coder.config['command'])} -p; :"]}
    coder.script([coder.shell("touch begun; tail -f begun")])
    crew.serve().owner.say("@coder [TASK:slow] Take your time.")
    eventually((crew.workspace / "begun").exists)
    crew.owner.say("/cancel slow")
    eventually(lambda: not real.running())


@both
def test_a_wrong_key_is_named_first(crew, real, kind):
    coder = getattr(real, kind)("coder", **PRICED[kind])
    coder.config["command"] += ["-c", "model_providers.loopback.stream_max_retries=0"] if kind == "codex" else []
    real.models.key = "sk-another-0123456789"
    crew.config["tasks"]["retry_delay"] = "1h"
    crew.serve().owner.say("@coder [TASK:ship] Ship it.")
    block = crew.tg.wait_for("BLOCKED (coder", "has a login or key that is refused (401)", "agents.coder.env")
    assert "WARNING" not in block.text
    assert cost(crew) == "0.000000"
