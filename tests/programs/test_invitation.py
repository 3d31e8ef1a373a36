"""Each real program joins as an outside agent, by exactly the lines that `crewline agent invite` prints."""

import pytest


@pytest.mark.parametrize(("kind", "command"), [("claude_code", "claude"), ("codex", "codex")])
def test_it_joins_unattended_and_does_a_task(crew, real, kind, command):
    def printed():
        lines = crew.cli("agent", "invite", "ann").stdout.splitlines()
        return [line for line in lines if line.startswith(f"  {command} ")]

    real.run("\n".join(printed()[:-1]))  # an earlier invitation, whose token ends with the next
    *joining, working = printed()
    ann = getattr(real, kind)()
    finish = ann.crewline("finish_task", task="count", result="There are twelve.")
    ann.script([ann.crewline("claim_task", wait=60), ann.shell("touch counted"), finish, "Finished."])
    crew.serve().owner.say("@ann [TASK:count] Count the bolts.")
    crew.caller("nobody").get("/health")
    for line in joining:
        real.run(line)
    real.run(working, cwd=crew.workspace)
    crew.tg.wait_for("count is DONE (ann)", "There are twelve.")
    assert "Your name is ann." in ann.requests[0].text
    assert "Count the bolts." in ann.requests[1].last
    assert (crew.workspace / "counted").exists()
