import asyncio
import os
from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator.agents.host import process, sandbox
from orchestrator.agents.providers.base import ProviderError, Request, Said, ToolResult, Usage
from orchestrator.agents.providers.connect import check, connect
from orchestrator.agents.providers.programs import preset
from orchestrator.agents.providers.programs.claude_code import IN_THE_FOREGROUND
from orchestrator.agents.tools.permission import permission
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.agents import AgentConfig
from tests.servers.programs import StandIn
from tests.support.crew import eventually

SECRET = "sk-secret-0123456789"
PUSH = {"command": "git push", "description": "Push"}
both = pytest.mark.parametrize("name", ["claude-code", "codex"])


class Caller:
    def __init__(self):
        self.used, self.signs = [], 0

    async def alive(self):
        self.signs += 1

    async def doing(self, activity):
        self.signs += 1

    async def use_permission(self, call_id, name):
        self.used.append(call_id)
        return self.used.count(call_id) == 1


def ask(*turns):
    return Request("You are Coder.", (permission.spec,), (Said("Fix it."), *turns), Caller())


def running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(")")[2].split()[0] != "Z"


@pytest.fixture
def start(tmp_path, settings):
    def start(name, *starts, flags=(), version="2.1.300", **options):
        variables = {"ANTHROPIC_API_KEY": SECRET, "CLAUDECODE": "1", "CODEX_HOME": "/c", "CLAUDE_CONFIG_DIR": "/a"}
        given = settings(PATH=os.defpath, HOME=os.environ["HOME"], **variables)
        program = StandIn(name, tmp_path, given.workspace)
        program.script(*starts, version=version)
        agent = AgentConfig(**program.config | {"command": [str(program.path), *flags]} | options)
        check("coder", agent, given)
        return connect("coder", agent, given), program

    return start


@both
async def test_a_session_is_resumed_with_only_the_news_and_billed_for_only_the_new_turn(start, name):
    provider, program = start(name, [["print", "a banner"], ["print", "[1]"], ["say", "One."]], [["say", "Two."]])
    first = await provider.complete(ask())
    second = await provider.complete(ask(first, Said("And now?")))
    assert (first.text, second.text) == ("One.", "Two.")
    assert program.logged("prompt") == [
        "You are Coder.\n\n## Message to you\n\nFix it.\n",
        "## Message to you\n\nAnd now?\n",
    ]
    expected = Usage(1000, 50, 400) if name == "codex" else Usage(100, 20, 90, cost=125_000)
    assert first.usage == second.usage == expected


async def test_an_older_claude_code_reports_no_running_total(start):
    provider, _ = start("claude-code", [["say", "One."]], [["cost", 0.5], ["say", "Two."]], version="2.1.90")
    first = await provider.complete(ask())
    assert (await provider.complete(ask(first, Said("More.")))).usage.cost == 500_000


@pytest.mark.parametrize(("name", "own"), [("claude-code", "CLAUDE_CONFIG_DIR"), ("codex", "CODEX_HOME")])
async def test_it_gets_no_key_that_was_not_named(start, name, own):
    provider, program = start(name, [["say", "Hi."]])
    await provider.complete(ask())
    assert program.logged("env")[0].keys() - {"LC_CTYPE", *IN_THE_FOREGROUND} == {"PATH", "HOME", own}


async def test_claude_codes_flags(start):
    flags = ["--model", "opus", "--permission-mode", "plan"]
    provider, program = start("claude-code", [["say", "Hi."]], flags=flags, max_cost=10)
    await provider.complete(ask())
    line = " ".join(program.logged("arguments")[0])
    assert all(part in line for part in (" ".join(flags), "--max-budget-usd 10 ", "--setting-sources user"))
    assert "acceptEdits" not in line


@pytest.mark.parametrize(
    ("denied", "tool", "given"),
    [
        (True, "Bash", PUSH),
        (False, "Bash", PUSH | {"command": "git push --force"}),
        (False, "Bash", PUSH | {"run_in_background": True}),
        (False, "Monitor", PUSH),
    ],
)
async def test_nothing_else_is_allowed(start, denied, tool, given):
    provider, program = start("claude-code", [["use", "Bash", PUSH]], [["use", tool, given]])
    first = await provider.complete(ask())
    second = await provider.complete(ask(first, ToolResult(first.calls[0].id, "The answer.", failed=denied)))
    assert (program.logged("ran"), len(second.calls)) == ([], 1)


@pytest.mark.parametrize(
    ("command", "tools", "reason"),
    [("x" * 2500, 1, "an approval card can show 2,500"), (f"echo {SECRET}", 1, "secret"), ("ls", 0, "this reply")],
    ids=["large", "secret", "no tool"],
)
async def test_what_no_card_can_show_is_denied_with_the_reason(start, command, tools, reason):
    provider, program = start("claude-code", [["use", "Bash", {"command": command}], ["say", "I did without."]])
    reply = await provider.complete(replace(ask(), tools=ask().tools[:tools]))
    assert (reply.text, reply.calls) == ("I did without.", ())
    assert reason in program.logged("denied")[0]


@both
@pytest.mark.parametrize(
    ("steps", "expected", "billed"),
    [
        ([["say", "Hm"], ["sh", "seq 999 >&2; echo $ANTHROPIC_API_KEY >&2; exit 3"]], r"3: .* 999 \[secret\]$", True),
        ([["sh", "echo Odd >&2"], ["say", " "]], "printed no reply: Odd", True),
        ([["say", "Half"], ["fail", "Out of credit"]], "code 1: Out of credit", True),
        ([["sh", "echo Please log in; exit 1"]], "code 1: Please log in", False),
    ],
)
async def test_a_failure_shows_the_end_of_what_was_printed(start, name, steps, expected, billed):
    provider, _ = start(name, steps, env=["ANTHROPIC_API_KEY"])
    with pytest.raises(ProviderError, match=expected) as caught:
        await provider.complete(ask())
    assert (caught.value.outage, caught.value.maybe_billed) == (False, billed)


async def test_silence_is_stopped(start):
    provider, _ = start("codex", [["sh", "sleep 600"]], timeout=0.3)
    with pytest.raises(ProviderError, match=r"after 0.3 s \(agents\.coder\.timeout"):
        await provider.complete(ask())


async def test_events_are_signs_of_life_but_not_for_ever(start, monkeypatch):
    monkeypatch.setattr(preset, "TIMEOUTS_IN_ALL", 1.5)
    provider, _ = start("codex", [["sh", """while echo '{"type": "x"}'; do sleep 0.05; done"""]], timeout=2)
    request = ask()
    with pytest.raises(ProviderError, match=r"1.5 times agents\.coder\.timeout"):
        await provider.complete(request)
    assert request.caller.signs


async def test_cancel_ends_the_whole_group(start, monkeypatch):
    monkeypatch.setattr(process, "GRACE_SECONDS", 0.1)
    provider, program = start("claude-code", [["sh", "trap '' TERM; sleep 600 & echo $! > a; mv a child; wait"]])
    calling = asyncio.create_task(provider.complete(ask()))
    await asyncio.to_thread(eventually, (program.workspace / "child").exists)
    calling.cancel()
    await asyncio.wait([calling])
    pids = [*program.logged("pid"), int((program.workspace / "child").read_text())]
    eventually(lambda: not any(map(running, pids)))


def test_the_sandbox_is_never_skipped(start, monkeypatch):
    monkeypatch.setattr(sandbox, "available", lambda: False)
    with pytest.raises(CrewlineError, match="bubblewrap is missing"):
        start("codex", sandbox=True, network=True)


@pytest.mark.parametrize(
    ("name", "options", "named"),
    [
        ("codex", {"command": None, "model": "openai:m"}, "preset is for an agent with a command"),
        ("codex", {"sandbox": True}, "set network = true"),
        ("codex", {"network": False}, "set sandbox = true"),
        ("codex", {"tools": ["shell"]}, "brings its own"),
        ("codex", {"tools": ["web_search"]}, "not offered"),
        ("codex", {"max_cost": 3}, "set a price too"),
        ("codex", {"max_cost": 3, "preset": None}, "only with a preset"),
        ("codex", {"flags": ["--sandbox=read-only"]}, "up to the preset"),
        ("claude-code", {"flags": ["-p"]}, "up to the preset"),
        ("claude-code", {"max_cost": 0}, "more than 0"),
        ("claude-code", {"price": {"input": 1, "output": 1}}, "reports its own cost"),
    ],
)
def test_senseless_settings_are_refused(start, name, options, named):
    with pytest.raises(CrewlineError, match=named):
        start(name, **options)
