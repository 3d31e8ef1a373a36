"""What agents remember, and what keeps a long or stuck run from going on for ever."""

import threading

import pytest

from orchestrator.agents.providers.base import Usage
from orchestrator.store import schema as db
from tests.servers.models import Answer, call
from tests.support.bench import need_sandbox
from tests.support.crew import MODELS, eventually


def test_rules_role_notes_and_decisions_go_into_later_runs(crew):
    (crew.home / "AGENT_CONSTITUTION.md").write_text("Quote prices in euros.", encoding="utf-16")
    crew.config["agents"]["jim"]["role"] = "Buys parts"
    keep = [call("remember", text="Acme ships late."), call("remember", text="We use M4 bolts.", decision=True)]
    crew.script("jim", [Answer(calls=keep), "[DONE] Bolts from Zenith.", "[DONE] Two.", "[DONE] Four."])
    crew.script("clawdy", [call("search_history", words="zenith BOLTS"), call("forget", number=1), "[DONE] Three."])
    crew.serve()
    crew.tg.member.say("zenith bolts are rubbish")
    for name, agent in [("one", "jim"), ("two", "jim"), ("three", "clawdy")]:
        crew.owner.say(f"@{agent} [TASK:{name}] Go.")
        crew.tg.wait_for(f"{name} is DONE")
    first, same_run, later = (seen.system for seen in crew.requests("jim"))
    assert all(words in first for words in ("Quote prices in euros.", "Buys parts"))
    assert same_run == first
    assert all(words in later for words in ("Acme ships late.", "We use M4 bolts."))
    opening, found, forgot = crew.requests("clawdy")
    assert ("We use M4 bolts." in opening.system, "Acme ships late." in opening.system) == (True, False)
    assert ("Bolts from Zenith." in found.last, "rubbish" in found.last) == (True, False)
    assert "no note" in forgot.last
    crew.owner.say("/notes")
    crew.tg.wait_for("1. jim: Acme ships late.", "2. jim, decision: We use M4 bolts.")
    crew.owner.say("/forget 1")
    crew.owner.say("@jim [TASK:four] Go.")
    crew.tg.wait_for("four is DONE")
    assert "Acme" not in crew.requests("jim")[-1].system
    assert crew.models.refusals == []


@pytest.mark.parametrize("agent", MODELS)
def test_compaction_keeps_the_goal_and_open_commitments(crew, agent):
    start = [
        call("report_status", text="Pages 1 to 9 are read."),
        call("delegate", agent="remote", text="Fetch the appendix.", name="appendix"),
    ]
    large = Usage(input=200_000, output=10)
    crew.script(agent, [Answer(calls=start, usage=large), "The total so far is 731. [DONE]", "[BLOCKED] Enough."])
    crew.config["agents"]["remote"] = {"external": True}
    crew.config["tasks"]["retry_delay"] = "1h"
    crew.serve().owner.say(f"@{agent} [TASK:book] Add up the whole book.")
    crew.tg.wait_for("book is BLOCKED", "Enough.")
    after = crew.requests(agent)[-1]
    assert after.step == 0
    for words in ("Add up the whole book.", "Pages 1 to 9", "appendix (remote) is still open", "so far is 731"):
        assert words in after.first
    assert crew.models.refusals == []


def test_a_history_that_overflows_is_compacted_and_only_then_blocks(crew):
    overflow = Answer(stop="overflow")
    crew.script("jim", [call("write_file", path="a.txt", content="x"), overflow, overflow])
    crew.config["tasks"]["retry_delay"] = "1h"
    crew.serve().owner.say("@jim [TASK:book] Add up the whole book.")
    crew.tg.wait_for("is BLOCKED", "do not fit the model")
    assert [seen.step for seen in crew.requests("jim")] == [0, 1, 0]
    assert "a.txt" in crew.requests("jim")[-1].first


def test_work_goes_on_from_where_it_was_after_a_change_of_model(crew):
    def old(seen):
        crew.owner.say("/model jim openai:gpt-6-luna")
        crew.tg.wait_for("jim now runs on openai:gpt-6-luna")
        return call("report_status", text="Half is done.")

    crew.env["OPENAI_BASE_URL"] = crew.models.base_url("openai:gpt-6-luna")
    crew.script("jim", old)
    crew.models.script("gpt-6-luna", ["[DONE] The other half too."])
    crew.serve().owner.say("@jim [TASK:job] Do both halves.")
    crew.tg.wait_for("is DONE (jim)", "The other half too.")
    assert [(seen.dialect, seen.step) for seen in crew.models.requests] == [("anthropic", 0), ("openai", 1)]
    assert crew.models.refusals == []


def test_the_fifth_identical_call_in_a_row_is_a_block(crew):
    crew.script("jim", lambda seen: call("read_file", path="missing.txt"))
    crew.config["tasks"]["retry_delay"] = "1h"
    crew.serve().owner.say("@jim [TASK:job] Read it.")
    crew.tg.wait_for("is BLOCKED", "same read_file call 5 times")
    assert len(crew.requests("jim")) == 5
    crew.owner.say("/task job")
    details = crew.tg.wait_for("Timeline", "Last error: jim made the same", "in 5 model calls", "Cost: $0.0020")
    assert details.text.count('missing.txt"} ✗') == 4


def test_running_out_of_steps_is_a_block(crew):
    crew.script("jim", lambda seen: call("report_status", text=f"Step {seen.step}."))
    crew.config["tasks"] |= {"retry_delay": "1h", "max_steps": 3}
    crew.serve().owner.say("@jim [TASK:job] Go on and on.")
    crew.tg.wait_for("is BLOCKED", "all 3 steps")
    assert len(crew.requests("jim")) == 3


def test_a_reply_to_a_card_reaches_the_holder_and_one_to_a_result_starts_a_follow_up(crew):
    told = threading.Event()

    def jim(seen):
        if "follows up" in seen.first:
            return "[DONE] Short."
        return told.wait(30) and ("[DONE] A long French poem." if "In French" in seen.last else "[DONE] A long poem.")

    crew.script("jim", jim)
    crew.serve().owner.say("@jim [TASK:poem] Write a poem.")
    crew.owner.say("In French, please.", reply_to=crew.tg.wait_for("poem · ACK"))
    crew.tg.wait_for("Passed on to jim.")
    told.set()
    crew.owner.say("make it shorter", reply_to=crew.tg.wait_for("poem is DONE", "A long French poem."))
    crew.tg.wait_for("poem-again is DONE", "Short.")
    assert all(words in crew.requests("jim")[-1].first for words in ("Write a poem.", "A long French poem."))


def test_a_failed_check_command_is_a_block_with_its_output_as_the_hint(crew):
    def jim(seen):
        total = "42" if "wrong total" in seen.first else "41"
        return "[DONE] Written." if seen.step else call("write_file", path="total.txt", content=total)

    crew.script("jim", jim)
    crew.serve().owner.say("""/task jim check="grep -q 42 total.txt || { echo wrong 'total'; exit 1; }" Add up.""")
    crew.tg.wait_for("is BLOCKED", "wrong total")
    crew.tg.wait_for("is DONE (jim, checked by a command)")


def test_a_check_that_an_agent_names_needs_its_shell(crew):
    crew.config["agents"]["jim"]["tools"] = ["files"]
    crew.script("jim", [call("delegate", agent="clawdy", text="Do it.", check="true"), "I cannot."])
    crew.serve().owner.say("have it checked")
    crew.tg.wait_for("I cannot.")
    assert "You have no shell" in crew.requests("jim")[-1].last


def test_a_tool_that_a_stop_cut_off_gets_an_error_result_and_is_not_run_again(crew):
    need_sandbox()
    crew.script("jim", [call("shell", command="echo ran >> log.txt; sleep 60"), "[DONE] Checked."])
    crew.serve().owner.say("@jim [TASK:job] Run it.")
    eventually(lambda: (log := crew.workspace / "log.txt").exists() and log.read_text())
    crew.stop()
    crew.serve().tg.wait_for("job is DONE")
    assert "outcome is unknown" in crew.requests("jim")[-1].last
    assert ((crew.workspace / "log.txt").read_text(), crew.models.refusals) == ("ran\n", [])


def test_what_a_scheduled_run_does_and_says_does_not_start_it_again(crew):
    crew.script("jim", [call("write_file", path="seen.txt", content="x"), "[DONE] /schedule run 1"])
    crew.serve().owner.say("/schedule every 1h jim note the time")
    crew.owner.say("/schedule run 1")
    crew.tg.wait_for("is DONE")
    crew.owner.say("/status")
    crew.tg.wait_for("Open tasks: 0")
    assert (len(crew.read(db.runs.all)), len(crew.requests("jim"))) == (1, 2)


def test_a_secret_that_an_agent_prints_is_not_kept_in_its_history(crew):
    (key := crew.home / "key.txt").write_text(f"[DONE] The key is {crew.models.key}")
    crew.config["agents"] = {"coder": {"command": ["cat", str(key)]}}
    crew.serve().owner.say("@coder [TASK:job] Go.")
    crew.tg.wait_for("is DONE", "The key is [secret]")
    assert crew.models.key not in str(crew.read(db.steps.all))
