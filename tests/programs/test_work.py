"""What the real Claude Code and Codex both do as agents."""

import socket

import pytest

both = pytest.mark.parametrize("kind", ["claude_code", "codex"])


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
