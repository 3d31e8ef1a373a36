"""The Agent Client Protocol's corners and faults. tests/programs has the real programs."""

import asyncio
import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from orchestrator.agents.providers.base import ProviderError, Request, Said, ToolResult, ToolServer, Usage
from orchestrator.agents.providers.connect import check, connect
from orchestrator.agents.providers.programs import acp, preset
from orchestrator.agents.tools.permission import permission
from orchestrator.protocol.causes import Cause
from orchestrator.settings.agents import AgentConfig
from tests.servers import acp_agent
from tests.support.crew import eventually

SECRET = "sk-secret-0123456789"
PUSH = "kind='execute', title='git push', rawInput={'command': 'git push'}"
HANG = "import time; time.sleep(600)"
CAN = "answer(protocolVersion=1, agentCapabilities={})".format


class Caller:
    def __init__(self):
        self.used, self.steps = [], []

    async def alive(self):
        pass

    async def doing(self, activity):
        self.steps.append(activity)

    async def use_permission(self, call_id, name):
        self.used.append(call_id)
        return self.used.count(call_id) == 1


def ask(*turns, **fields):
    return Request("You are Coder.", (permission.spec,), (Said("Fix it."), *turns), Caller(), **fields)


@pytest.fixture
def start(settings):
    """Each script is the Python for the prompt, or a table of it by method."""

    def start(*scripts, **options):
        given = settings(PATH=os.defpath, ANTHROPIC_API_KEY=SECRET)
        given.workspace.mkdir(exist_ok=True)
        scripts = [script if isinstance(script, dict) else {"prompt": script} for script in scripts]
        (given.workspace / "script.json").write_text(json.dumps(scripts))
        command = [sys.executable, "-IS", acp_agent.__file__]
        agent = AgentConfig(**{"command": command, "preset": "acp", "env": ["ANTHROPIC_API_KEY"]} | options)
        check("coder", agent, given)
        return connect("coder", agent, given)

    return start


@pytest.fixture
def heard(tmp_path):
    def heard(method):
        file = tmp_path / "workspace" / "heard.jsonl"
        messages = map(json.loads, file.read_text().splitlines() if file.exists() else ())
        return [message["params"] for message in messages if message.get("method") == f"session/{method}"]

    return heard


def test_the_sdk_is_loaded_only_for_an_agent_that_needs_it():
    code = "import sys, orchestrator.service.loops, orchestrator.agents.providers.connect; print('acp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize(
    ("second", "resumed"),
    [
        ({}, True),
        ({"initialize": CAN({"loadSession": True}), "load": "say('[DONE] From the past.'); answer()"}, True),
        ({"initialize": CAN({})}, False),
        ({"resume": "fail(-32002, 'No such session')"}, False),
    ],
    ids=["resume", "load", "neither", "lost"],
)
async def test_a_session_goes_on_where_it_can_and_is_billed_for_only_the_new_turn(start, heard, second, resumed):
    provider = start("cost(0.25); end('One.')", second | {"prompt": "cost(0.75); end('Two.')"})
    first = await provider.complete(ask())
    reply = await provider.complete(ask(first, Said("And now?")))
    prompt = heard("prompt")[1]["prompt"][0]["text"]
    assert "And now?" in prompt
    assert [words in prompt for words in ("You are Coder.", "Fix it.", "One.")] == [not resumed] * 3
    assert (reply.text, first.usage.cost, reply.usage.cost) == ("Two.", 250_000, 500_000 if resumed else 750_000)


@pytest.mark.parametrize(
    ("script", "usage"),
    [
        ("end('Hi.', usage={'inputTokens': 90, 'outputTokens': 9, 'cachedReadTokens': 30})", Usage(90, 9, 30)),
        (
            "end('Hi.', usage=dict(inputTokens=9, outputTokens=1, cachedReadTokens=30, totalTokens=40))",
            Usage(39, 1, 30),
        ),
        ("end('Hi.', usage=dict(inputTokens=9, outputTokens=1, thoughtTokens=30, totalTokens=40))", Usage(9, 31)),
        ("end('Hi.', usage=dict(inputTokens=9, outputTokens=5, thoughtTokens=3, totalTokens=14))", Usage(9, 5)),
        ("update('usage_update', used=50, size=1); end('Hi.', usage={'inputTokens': 10**30})", Usage(50, 1)),
        ("cost(7, 'credits'); end('Hi.', usage={'inputTokens': 90})", Usage(90)),
        ("cost(0); cost(-1); cost(1e30); end('Hi.', usage={'inputTokens': 90})", Usage(90)),
        ("update('usage_update', used=5000, size=9000); end('Hi.', usage='much')", Usage(5000, 1)),
        (
            "update('usage_update', used=1, size=2, cumulativeUsage={'totalTokens': 8, 'inputTokens': 8}); end('Hi.')",
            Usage(8),
        ),
    ],
)
async def test_without_dollars_it_counts_tokens(start, script, usage):
    assert (await start(script).complete(ask())).usage == usage


async def test_the_reply_is_the_last_message_and_noise_is_passed_over(start):
    noise = "print('A banner'); print('[1]'); sys.stderr.write('x' * 2_000_000); update('of_the_future')"
    noise += "; send(id=5, method='fs/read_text_file', params={}); assert hear()['error']"
    steps = "say('[BLOCKED] Maybe.'); update('tool_call', toolCallId='1', title='Read notes'); say('It is ')"
    request = ask()
    reply = await start(f"{noise}; {steps}; end('done.'); sys.exit(1)").complete(request)
    assert (reply.text, request.caller.steps) == ("It is done.", ["Read notes"])


@pytest.mark.parametrize("http", [True, False])
async def test_it_is_given_the_runs_tools_if_it_can_reach_them(start, heard, http):
    provider = start({"initialize": CAN({"mcpCapabilities": {"http": http}}), "prompt": "end('Hi.')"})
    await provider.complete(ask(server=ToolServer(1234, "t0ken")))
    headers = [{"name": "Authorization", "value": "Bearer t0ken"}]
    server = {"type": "http", "name": "crewline", "url": "http://127.0.0.1:1234/mcp", "headers": headers}
    assert heard("new")[0]["mcpServers"] == ([server] if http else [])


@pytest.mark.parametrize(
    ("denied", "again", "chosen"),
    [
        (False, f"ask({PUSH})", "allow_once"),
        (False, f"update('tool_call', toolCallId='1', {PUSH}) or ask()", "allow_once"),
        (False, f"ask({PUSH}) and ask({PUSH})", "cancelled"),
        (True, f"ask({PUSH})", "cancelled"),
        (False, f"ask({PUSH.replace('push', 'push --force')})", "cancelled"),
        (False, f"ask(['allow_always', 'reject_once'], {PUSH})", "reject_once"),
    ],
)
async def test_a_yes_covers_that_request_once(start, heard, tmp_path, denied, again, chosen):
    provider = start(f"ask({PUSH}); end(stop='cancelled')", f"Path('chosen').write_text({again}); end('Done.')")
    first = await provider.complete(ask())
    assert json.loads(first.calls[0].arguments) == {"name": "execute", "input": '{"command": "git push"}'}
    assert heard("cancel")
    second = await provider.complete(ask(first, ToolResult(first.calls[0].id, "The answer.", failed=denied)))
    assert (tmp_path / "workspace" / "chosen").read_text() == chosen
    assert len(second.calls) == (chosen == "cancelled")


def told(text):
    return {"kind": "execute", "content": [{"type": "content", "content": {"type": "text", "text": text}}]}


def edit(new, old="1\n", **fields):
    return {"kind": "edit", "content": [{"type": "diff", "path": "/a", "oldText": old, "newText": new}], **fields}


@pytest.mark.parametrize(
    ("approved", "asked", "same"),
    [
        (told("[in a] (Tidy up)"), told("[in a] (Reworded (again))"), True),
        (told("[in a] (Tidy up)"), told("[in b] (Tidy up)"), False),
        (told("[in a] (Tidy up)"), told("[in a] (old)/../../b] (Tidy up)"), False),
        (told("echo '[a] (b)'; ls $(pwd)"), told("echo '[a] (b)'; rm -r $(pwd)"), False),
        (edit("2\n"), edit("2\n"), True),
        (edit("2\n"), edit("2"), False),
        (edit("2\n", rawInput={"path": "/a"}), edit("3\n", rawInput={"path": "/a"}), False),
        ({"name": "read", "rawInput": {"path": "a"}}, {"name": "erase", "rawInput": {"path": "a"}}, False),
        ({"rawInput": {"all": True}, "locations": [{"path": "/a"}]}, {"rawInput": {"all": True}}, False),
        (told("In a") | {"rawInput": {"command": "ls"}}, told("Reworded") | {"rawInput": {"command": "ls"}}, True),
    ],
)
async def test_a_yes_holds_only_for_a_request_that_would_do_the_same(start, approved, asked, same):
    provider = start(*(f"ask(title='Go', **{call}); end('Done.')" for call in (approved, asked)))
    first = await provider.complete(ask())
    assert bool((await provider.complete(ask(first, ToolResult(first.calls[0].id, "Yes.")))).calls) != same


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    ("announced", "asked", "shown"),
    [
        ({"command": "git push", "workdir": "/a"}, PUSH, {"command": "git push", "workdir": "/a"}),
        ({"command": "git push ", "workdir": "/a"}, PUSH, {"command": "git push", "workdir": "/a"}),
        ({"to": "all"}, "title='mail', rawInput={}", {"title": "mail", "input": {"to": "all"}}),
        ({"to": "all", "n": 1}, "title='mail', rawInput={'n': 2}", {"title": "mail", "input": {"to": "all", "n": 2}}),
    ],
)
async def test_a_card_shows_the_input_that_only_the_announcement_names(start, late, announced, asked, shown):
    steps = [
        f"update('tool_call_update', toolCallId='1', rawInput={announced})",
        f"request({asked}); [update('plan', entries=[]) for _ in range(20)]",
    ]
    script = "; ".join(steps[::-1] if late else steps)
    reply = await start(f"update('tool_call', toolCallId='1', title=''); {script}; hear(); end()").complete(ask())
    assert json.loads(json.loads(reply.calls[0].arguments)["input"]) == shown


async def test_a_card_shows_only_the_changed_lines_of_a_long_file(start):
    call = edit("x\n" * 2000 + "2\n", "x\n" * 2000 + "1\n")
    reply = await start(f"ask(title='Edit a', **{call}); end()").complete(ask())
    changes = [{"path": "/a", "diff": "@@ -2000,3 +2000,3 @@\n x\n-1\n+2\n "}]
    assert json.loads(json.loads(reply.calls[0].arguments)["input"]) == {"title": "Edit a", "changes": changes}


@pytest.mark.parametrize(
    "then", ["sys.exit(1)", "fail(-32800, 'Cancelled')", "\nwhile True: update('plan', entries=[])"]
)
async def test_a_card_stands_however_the_program_takes_the_refusal(start, monkeypatch, then):
    monkeypatch.setattr(acp, "CANCEL_SECONDS", 0.1)
    monkeypatch.setattr(acp, "PARTING_SECONDS", 0.1)
    reply = await start(f"cost(0.25); ask({PUSH}); {then}", timeout=1).complete(ask())
    assert reply.calls and reply.native["total"] == 250_000


@pytest.mark.parametrize(
    ("script", "named", "cost"),
    [
        ("cost(3); sys.exit(1)", "max_cost", 3_000_000),
        ("cost(3); hear(); fail(-32800, 'Cancelled')", "max_cost", 3_000_000),
        (f"cost(3); {HANG}", "max_cost", 3_000_000),
        ("cost(0.25); say('Hm'); sys.exit(1)", "code 1", None),  # it keeps its reservation, which is more
    ],
)
async def test_a_start_that_breaks_off_costs_no_less_than_it_reported(start, monkeypatch, script, named, cost):
    monkeypatch.setattr(acp, "CANCEL_SECONDS", 0.1)
    monkeypatch.setattr(acp, "PARTING_SECONDS", 0.1)
    with pytest.raises(ProviderError, match=named) as caught:
        await start(script, timeout=5).complete(ask())
    assert caught.value.maybe_billed and (caught.value.usage and caught.value.usage.cost) == cost


@pytest.mark.parametrize(
    ("figures", "cost"),
    [((0.1, 0.5), 500_000), ((0.5, 0), 200_000), ((0, 0.5), 200_000), ((0.5, 0.1), 300_000), ((0.3,), None)],
)
async def test_a_total_that_starts_again_loses_nothing(start, figures, cost):
    provider = start("cost(0.1 + 0.2); end('One.')", f"list(map(cost, {figures})); end('Two.')")
    first = await provider.complete(ask())
    assert (await provider.complete(ask(first, Said("And now?")))).usage.cost == cost


@pytest.mark.parametrize(
    ("script", "named", "billed"),
    [
        ("while True: say('x' * 10_000)", "floods its output.*1,000,000 characters", True),
        ("while True: update('plan', entries=[])", "floods its output.*lines", True),
        ("while True: print('y')", "does not speak the acp protocol.*: y y", True),
        ("while True: send(id=1, method='nothing')", "does not speak the acp protocol", True),
        ("while True: update('tool_call')", "does not speak the acp protocol", True),
        (f"say('Hm'); sys.exit('Out of memory near {SECRET}')", r"code 1: Out of memory near \[secret\]", True),
        ("import os; os.kill(os.getpid(), 9)", "killed by signal 9", True),
        ("answer(stopReason='tired')", "breaks the Agent Client Protocol.*stopReason", True),
        ("send(id=asked['id'], result=[])", "breaks the Agent Client Protocol", True),
        ("end()", "printed no reply", True),
        ("end('No.', 'refusal')", "model refused: No", True),
        ("end('Half', 'max_tokens')", "length limit", True),
        ("cost(1.5); hear(); end(stop='cancelled')", r"reached agents\.coder\.max_cost", True),
        ("ask(title='x' * 3000); end()", "stopped at a request.*card can show 2,500", True),
        ("ask(); end()", "stopped at a request.*does not say what", True),
        ("ask(['allow_always', 'reject_once'], title='Go'); end()", "stopped at a request.*only once", True),
        ("send(id=asked['id'], error='Broken')", "Broken", True),
        ("send(id=asked['id'], error={'code': [], 'message': None})", "failed|breaks", True),
        ("send(id=[1], result={}); sys.exit(3)", "code 3", True),
        ("send(id=asked['id'])", "failed|breaks", True),
        ("while True: send(id=1, method='session/request_permission', params=7)", "floods|does not speak", True),
        ({"new": "answer()"}, "breaks the Agent Client Protocol", False),
        ({"initialize": "send(id=asked['id'], result=None)"}, "breaks the Agent Client Protocol", False),
        ({"new": "fail(-32000, 'Authentication required')"}, r"needs a login.*agents\.coder\.env", False),
        ({"initialize": "answer(protocolVersion=2)"}, "speaks version 2", False),
        ({"initialize": "print('Usage: agent [--acp]'); sys.exit()"}, r"does not speak.*command.*Usage: agent", False),
    ],
)
async def test_a_fault_is_named(start, monkeypatch, script, named, billed):
    monkeypatch.setattr(preset, "MOST_EVENTS", 2000)
    monkeypatch.setattr(acp, "PARTING_SECONDS", 0.1)
    with pytest.raises(ProviderError, match=named) as caught:
        await start(script, timeout=20).complete(ask())
    assert (caught.value.cause, caught.value.maybe_billed) == (None, billed)


@pytest.mark.parametrize(
    ("method", "named"), [("prompt", r"after 2 s \(agents\.coder\.timeout"), ("initialize", "does not speak")]
)
async def test_a_hang_is_stopped(start, monkeypatch, method, named):
    monkeypatch.setattr(acp, "PARTING_SECONDS", 0.1)
    monkeypatch.setattr(acp, "GREETING_SECONDS", 0.1 if method == "initialize" else 60)
    with pytest.raises(ProviderError, match=named):
        await start({method: HANG}, timeout=2).complete(ask())


async def test_an_answer_stands_though_the_program_does_not_leave(start, monkeypatch):
    monkeypatch.setattr(acp, "PARTING_SECONDS", 0.1)
    assert (await start(f"end('Hi.'); {HANG}").complete(ask())).text == "Hi."


async def test_a_used_up_quota_is_an_outage(start):
    with pytest.raises(ProviderError) as caught:
        await start("fail(-32003, 'Quota exceeded')").complete(ask())
    assert (caught.value.cause, caught.value.usage) == (Cause.LIMIT, Usage())


async def test_a_cancelled_turn_is_told_so_before_it_is_stopped(start, heard):
    calling = asyncio.create_task(start({"cancel": "sys.exit()"}).complete(replace(ask(), caller=None)))
    await asyncio.to_thread(eventually, lambda: heard("prompt"))
    calling.cancel()
    await asyncio.wait([calling])
    assert calling.cancelled()
    assert heard("cancel") == [{"sessionId": acp_agent.SESSION}]
