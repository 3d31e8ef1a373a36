"""A wrong setting gets one line with its cause and cure, and no reply from a model leaves a task hanging."""

import re
import socket

import pytest

from tests.servers.models import Answer, Call, Fail
from tests.support.crew import MODELS, eventually

PASSWORD = "hunter2-hunter2"
UNUSABLE = {  # the reply, and what the owner is told when the model keeps sending it
    "empty": (Answer(""), "an empty reply"),
    "refused": (Answer("I will not.", stop="refused"), "The model refused"),
    "truncated": (Answer("[DONE] The first half of", stop="truncated"), "max_tokens"),
    "thinking": (Answer("", stop="truncated"), "effort"),
    "thought": (Answer("<think>\nPROPOSE: buy $5 of SOL\n[DONE] Bought."), "an empty reply"),
    "written": (Answer('[DONE] <tool_call>{"name": "read_file"}</tool_call>'), "tool call as text"),
    "deep": (Call("read_file", '{"path": ' + "[" * 500 + "]" * 500 + "}"), "same read_file call"),
    "untagged": (Answer("Bolts cost 12 cents."), "no closing tag"),
    "no-result": (Answer("[DONE]"), "a DONE with no result"),
    "arguments": (Call("read_file", '{"file": 7}'), "same read_file call"),
    "unknown": (Call("teleport"), "same teleport call"),
}


def name_in(seen):
    return re.match(r"\[TASK:([^\]]+)\]", seen.first)[1]


def refusal(crew, **env):
    """What `crewline run` says, apart from its log of routine events."""
    done = crew.cli("run", **env)
    (line,) = (line for line in (done.stdout + done.stderr).splitlines() if " INFO " not in line)
    assert done.returncode == 1
    assert not any(secret in done.stderr for secret in (PASSWORD, crew.models.key, crew.tg.token))
    return line


@pytest.fixture(params=MODELS.values())
def solo(crew, request):
    """A team of one, in each dialect."""
    crew.config["agents"] = {"jim": crew.agent(request.param) | {"api_key_env": "OPENAI_API_KEY"}}
    crew.config["tasks"]["max_repeats"] = 2
    return crew


@pytest.mark.parametrize(
    ("variable", "value", "cure"),
    [
        ("TELEGRAM_BOT_TOKEN", PASSWORD, "@BotFather"),
        ("TELEGRAM_BOT_TOKEN", f"8000000001:{PASSWORD}", "@BotFather"),
        ("TELEGRAM_USER_ID", "@sam", "numeric ids"),
        ("ANTHROPIC_API_KEY", f"{PASSWORD} and more", "paste the key again"),
        ("CREWLINE_DATABASE_URL", f"crew:{PASSWORD}@127.0.0.1/crew", "postgresql://user:password@host/name"),
        ("CREWLINE_DATABASE_URL", f"mysql://crew:{PASSWORD}@127.0.0.1/crew", "postgresql://user:password@host/name"),
    ],
)
def test_a_wrong_variable(crew, variable, value, cure):
    line = refusal(crew, **{variable: value})
    assert variable in line and cure in line


def test_a_wrong_setting(crew):
    crew.config["agents"]["jim"]["backup"] = "clawd"
    assert refusal(crew) == 'crewline.toml: agents.jim.backup is "clawd", but the agents are jim and clawdy.'


def test_a_database_that_refuses_the_connection_ends_a_command_and_is_waited_for_by_the_service(crew):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgres://crew:{PASSWORD}@127.0.0.1:{closed.getsockname()[1]}/crew"
        crew.env["CREWLINE_DATABASE_URL"] = url
        done = crew.cli("task", "list")
        crew.start()
        eventually(lambda: "Crewline waits for it" in crew.log)
        assert (done.returncode, crew.process.poll()) == (1, None)
    for output in (done.stderr, crew.log):
        (line,) = output.splitlines()
        assert "refused" in line and "Check CREWLINE_DATABASE_URL" in line and PASSWORD not in line


def test_a_database_that_does_not_exist(crew, postgres):
    line = refusal(crew, CREWLINE_DATABASE_URL=f"postgresql://crewline:{PASSWORD}@127.0.0.1:{postgres.port}/crwe")
    assert '"crwe" does not exist' in line and "Check CREWLINE_DATABASE_URL" in line


def test_a_file_that_is_no_database_is_left_as_it_is(crew):
    (crew.home / "crewline.db").write_text("notes " * 100)
    assert "not a database" in refusal(crew)
    assert (crew.home / "crewline.db").read_text() == "notes " * 100


def test_a_wrong_key_is_named_by_its_variable_and_the_task_waits(solo):
    solo.env["OPENAI_API_KEY"] = PASSWORD
    solo.serve().owner.say("@jim [TASK:prices] Fetch the prices.")
    assert not solo.tg.wait_for("refuses the key", "HTTP 401", "Set OPENAI_API_KEY to a valid key").silent
    solo.tg.wait_for("prices", "Waiting on: the model's provider")
    assert PASSWORD not in solo.tg.transcript() and "BLOCKED" not in solo.tg.transcript()


def test_a_400_is_not_an_outage(solo):
    solo.script("jim", lambda seen: Fail(400, message="max_tokens is too large"))
    solo.serve().owner.say("@jim [TASK:prices] Fetch the prices.")
    solo.tg.wait_for("needs you", "max_tokens is too large", "Check agents.jim.model", button="Retry")
    assert len(solo.requests("jim")) == 2  # one call in each attempt


def test_a_model_that_never_sends_a_usable_reply_ends_in_front_of_the_owner(solo):
    solo.script("jim", lambda seen: UNUSABLE[name_in(seen)][0])
    solo.serve().owner.say("\n".join(f"[TASK:{name}] Fetch the prices." for name in UNUSABLE))
    for name, (_, reason) in UNUSABLE.items():
        assert not solo.tg.wait_for("needs you", name, reason, button="Retry").silent  # some share a card
    assert (solo.models.refusals, solo.tg.refusals) == ([], [])


def test_a_model_that_slips_once_is_told_why_and_finishes(solo):
    slips = {name: reply for name, (reply, _) in UNUSABLE.items() if name != "refused"}
    if not solo.config["agents"]["jim"]["model"].startswith("anthropic"):  # there, arguments arrive parsed
        slips["not-json"] = Call("read_file", '{"path": "pri')
    solo.script("jim", lambda seen: slips.pop(name_in(seen), None) or "[DONE] Bolts cost 12 cents.")
    names = list(slips)
    solo.serve().owner.say("\n".join(f"[TASK:{name}] Fetch the prices." for name in names))
    for name in names:
        solo.tg.wait_for(f"{name} is DONE", "Bolts cost 12 cents.")
    told = {name_in(seen): seen.last for seen in solo.requests("jim")}
    assert "length limit" in told["truncated"] and "[DONE:untagged]" in told["untagged"]
    assert "as text" in told["written"] and "nested more than" in told["deep"]
    bodies = [seen.body for seen in solo.requests("jim") if name_in(seen) == "thinking"]
    assert [body.get("max_tokens") or body["max_output_tokens"] for body in bodies] == [8192, 32768]
    assert "read_file" in told["unknown"] and "path" in told["arguments"]
    assert "BLOCKED" not in solo.tg.transcript()
    assert solo.models.refusals == []
