"""Crewline's own tools, as any program has them over MCP."""

import json
import os
import signal
from pathlib import Path

import httpx
import pytest

from orchestrator.agents import program_turn
from orchestrator.ledger.work import tasks
from orchestrator.store import schema as db
from tests.servers.models import Fail, call
from tests.servers.programs import PYTHON
from tests.support.bench import need_sandbox
from tests.support.crew import eventually

CLIENT = """\
import json, os, sys, time, urllib.request
prompt, url, token = sys.stdin.read(), os.environ["CREWLINE_MCP_URL"], os.environ["CREWLINE_MCP_TOKEN"]

def note(**entry):
    with open("seen.jsonl", "a") as file:
        print(json.dumps(entry), file=file)

def rpc(method, **params):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    request = urllib.request.Request(url, body, headers | {"Authorization": f"Bearer {token}"})
    return json.load(urllib.request.urlopen(request))["result"]

def use(tool, /, **arguments):
    text = rpc("tools/call", name=tool, arguments=arguments)["content"][0]["text"]
    note(told=text)
    return text

note(prompt=prompt, url=url, token=token, pid=os.getpid())
start = open("seen.jsonl").read().count('{"prompt":')
"""
PAY = 'use("spend", amount="{}", payee="Acme", purpose="bolts")'


@pytest.fixture
def program(crew):
    """Put a plain program on the team, as its lead, which runs these lines of Python at each start."""

    def program(*lines, **options):
        (file := crew.home / "program.py").write_text(CLIENT + "\n".join(lines))
        table = {"command": [str(PYTHON), "-IS", str(file)], "calls_per_minute": 1000} | options
        crew.config["agents"] = {"coder": table, **crew.config["agents"]}

    return program


def seen(crew, kind):
    file = crew.workspace / "seen.jsonl"
    entries = map(json.loads, file.read_text().splitlines() if file.exists() else ())
    return [entry[kind] for entry in entries if kind in entry]


def test_it_has_a_models_tools_and_they_work(crew, program):
    program(
        'note(tools=[tool["name"] for tool in rpc("tools/list")["tools"]])',
        'if start == 2: sys.exit(print("[DONE:buy] Bought."))',
        'open("list.txt", "w").write("12 bolts")',
        'use("remember", text="Acme is cheap."); use("report_status", text="Found a shop.")',
        'use("send_file", path="list.txt"); use("shell", command="id"); use("spend", amount="5")',
        PAY.format(5),
        'use("use_skill", name="buying")',
        'print(use("delegate", agent="jim", text="Count them.", name="count"))',
    )
    (crew.home / "skills/buying").mkdir(parents=True)
    (crew.home / "skills/buying/SKILL.md").write_text("---\nname: buying\ndescription: How to buy.\n---\nHaggle.")
    crew.script("jim", ["[DONE:count] There are twelve."])
    crew.serve().owner.say("@coder [TASK:buy] Get bolts.")
    crew.tg.wait_for("is DONE (coder)", "Bought.")
    brought = {"read_file", "list_files", "search_files", "write_file", "edit_file", "shell", "fetch", "ask_for_hosts"}
    assert set(seen(crew, "tools")[0]) == set(crew.requests("jim")[0].tools) - brought
    kept, _, sent, no_shell, wrong, _, skill, _ = seen(crew, "told")
    assert ("Kept as" in kept, "on its way" in sent, "Haggle." in skill) == (True, True, True)
    assert ('no tool "shell"' in no_shell, "payee: Field required" in wrong) == (True, True)
    assert [one["amount"] for one in crew.payments] == ["5.00"]
    assert "There are twelve." in seen(crew, "prompt")[1]


def test_a_payment_waits_for_the_owner_across_a_restart_and_is_made_once(crew, program):
    program(f"told = {PAY.format(100)}", 'use("report_status", text="Asked.")', 'print("[DONE:buy]", told)')
    crew.serve().owner.say("@coder [TASK:buy] Get bolts.")
    card = crew.tg.wait_for("$100.00", "Acme", button="Approve")
    postponed, behind = seen(crew, "told")
    assert ("NOT done yet" in postponed, "an earlier call waits" in behind, crew.payments) == (True, True, [])
    crew.stop()
    crew.serve().owner.tap(card, "Approve")
    crew.tg.wait_for("is DONE (coder)", "not made again")
    assert [one["amount"] for one in crew.payments] == ["100.00"]
    assert len(crew.read(db.approvals.all)) == 1
    assert [one["tool"] for one in crew.json("task", "show", "buy")["tool_calls"]] == ["spend", "report_status"]


def test_a_program_that_is_cut_off_after_paying_does_not_pay_again(crew, program):
    program(f"told = {PAY.format(5)}", "time.sleep(600 if start == 1 else 0)", 'print("[DONE:buy]", told)')
    crew.serve().owner.say("@coder [TASK:buy] Get bolts.")
    eventually(lambda: seen(crew, "told"))
    crew.stop()
    crew.serve().tg.wait_for("is DONE (coder)", "not made again")
    assert len(crew.payments) == len(crew.read(db.approvals.all)) == 1


def test_a_program_that_pays_again_in_a_later_start_is_a_possible_duplicate(crew, program):
    program(PAY.format(5), 'use("ask", question="Which colour?", choices=["Red", "Blue"])', 'print("[DONE] Bought.")')
    crew.serve().owner.say("@coder [TASK:buy] Get bolts.")
    crew.owner.tap(crew.tg.wait_for("Which colour?", button="Blue"), "Blue")
    crew.tg.wait_for("Possible duplicate: coder has made this very payment", button="Approve")
    assert len(crew.payments) == 1


def test_calls_that_were_alike_are_answered_again_in_their_order(crew, program):
    pay = "[ -e tried ] || { touch tried; exit 1; }; cat >> payments.jsonl"
    crew.config["money"]["command"] = ["/bin/sh", "-c", pay]
    program(PAY.format(5), PAY.format(5), "time.sleep(600 if start == 1 else 0)", 'print("[DONE:buy] Bought.")')
    crew.start().owner.say("@coder [TASK:buy] Get bolts.")
    eventually(lambda: len(seen(crew, "told")) == 2)
    crew.kill()
    os.kill(seen(crew, "pid")[0], signal.SIGKILL)
    crew.start().tg.wait_for("is DONE (coder)")
    failed, paid = seen(crew, "told")[2:]
    assert ("failed" in failed, "Paid $5.00" in paid, len(crew.payments)) == (True, True, 1)


def test_a_payment_that_a_crash_cuts_off_is_not_made_again(crew, program):
    crew.config["money"]["command"] = ["/bin/sh", "-c", "cat >> payments.jsonl; [ -e go ] || kill -9 $PPID"]
    program(f'print("[DONE:buy]", {PAY.format(5)})')
    crew.start().owner.say("@coder [TASK:buy] Get bolts.")
    crew.process.wait(60)
    (crew.home / "go").touch()
    card = crew.start().tg.wait_for("Did the payment of $5.00 go through?")
    crew.owner.tap(card, card.buttons[0])
    crew.tg.wait_for("is DONE (coder)", "not made again", "Paid $5.00")
    assert len(crew.payments) == 1


def test_a_payment_whose_outcome_is_unknown_goes_to_the_owner(crew, program):
    crew.config["money"]["command"] = ["/bin/sh", "-c", "echo {} >> payments.jsonl; kill -9 $$"]
    program(f'print("[DONE:buy]", {PAY.format(5)})')
    crew.serve().owner.say("@coder [TASK:buy] Get bolts.")
    eventually(lambda: crew.read(db.tasks.all) and crew.read(db.tasks.all)[0].waiting_on == "approval")
    assert [one.kind for one in crew.read(db.approvals.all)] == ["spend", "outcome"]
    assert (len(crew.payments), len(seen(crew, "prompt"))) == (1, 1)


@pytest.mark.parametrize("ending", ["time.sleep(600)", "sys.exit(3)", "sys.exit(0)"])
def test_a_question_is_asked_however_the_program_ends_its_turn(crew, program, monkeypatch, ending):
    monkeypatch.setattr(program_turn, "GRACE_SECONDS", 0.5)
    program(
        'if "answers: Blue" in prompt: sys.exit(print("[DONE:paint] Painted blue."))',
        'use("ask", question="Which colour?", choices=["Red", "Blue"])',
        ending,
    )
    crew.serve().owner.say("@coder [TASK:paint] Paint it.")
    crew.owner.tap(crew.tg.wait_for("Which colour?", button="Blue"), "Blue")
    crew.tg.wait_for("is DONE (coder)", "Painted blue.")
    assert (crew.read(db.tasks.all)[0].blocks, [one.settled for one in crew.read(db.calls.all)]) == (0, [True, True])


def test_the_token_opens_only_its_own_turn_and_is_kept_nowhere(crew, program):
    program(
        'use("report_status", text=f"My token is {token}.")',
        'while not os.path.exists("go"): time.sleep(0.05)',
        'print("[DONE] Had", token)',
        max_tasks=2,
    )
    crew.start().owner.say("@coder [TASK:one] Work.\n@coder [TASK:two] Work.")
    eventually(lambda: len(seen(crew, "told")) == 2)
    (url, _), (token, other) = seen(crew, "url"), seen(crew, "token")

    def status(url, token):
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json"}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        return httpx.post(url, headers=headers, json=body, trust_env=False).status_code

    assert [status(url, one) for one in (token, other, "none")] == [200, 401, 401]
    assert crew.caller(token).post("/mcp", json={}).status_code == 401
    (crew.workspace / "go").touch()
    crew.tg.wait_for("one is DONE", "Had [secret]")
    crew.tg.wait_for("two is DONE")
    with pytest.raises(httpx.ConnectError):
        status(url, token)
    assert token not in f"{crew.log}{crew.tg.transcript()}{crew.read(db.steps.all)}{seen(crew, 'prompt')}"


@pytest.mark.parametrize("reach", [{}, {"hosts": ["example.com"]}, {"network": True}], ids=["none", "hosts", "all"])
def test_it_works_from_inside_the_sandbox(crew, program, reach):
    need_sandbox()
    program(f'print("[DONE:buy]", {PAY.format(5)})', sandbox=True, **reach)
    crew.serve().owner.say("@coder [TASK:buy] Get bolts.")
    crew.tg.wait_for("is DONE (coder)")
    assert len(crew.payments) == 1


def test_a_proxy_that_the_program_is_given_is_not_on_the_way(crew, program):
    crew.env["http_proxy"] = crew.models.url
    program('print("[DONE:note]", use("report_status", text="Here."))', env=["http_proxy"])
    crew.serve().owner.say("@coder [TASK:note] Report.")
    crew.tg.wait_for("is DONE (coder)", "Saved.")


def test_spending_can_be_withheld_and_a_loop_is_ended(crew, program):
    program(f"while 'NOT done' not in {PAY.format(5)}: pass", tools=[])
    crew.config["tasks"]["retry_delay"] = "1h"
    crew.serve().owner.say("@coder [TASK:buy] Get bolts.")
    crew.tg.wait_for("made the same spend call 5 times")
    assert ('no tool "spend"' in seen(crew, "told")[0], crew.payments) == (True, [])


def test_as_the_lead_it_counts_as_having_seen_outside_words(crew, program):
    program(
        'use("remind", when="in 2 hours", text="Call Acme.")',
        'use("add_schedule", when="every day 9:00", agent="jim", text="Words of its own.")',
        'print("Both are in hand.")',
    )
    crew.serve().owner.say("Remind me to call Acme, and have jim look each day.")
    crew.tg.wait_for("Both are in hand.")
    reminded, scheduled = seen(crew, "told")
    assert (reminded.startswith("Done"), scheduled.startswith("NOT done yet. The owner has a card")) == (True, True)
    assert [one.text for one in crew.read(db.schedules.all)] == ["Call Acme."]


def test_so_does_a_turn_that_it_takes_over_from_a_model(crew, program):
    crew.config["agents"] = {}
    crew.script("coder", lambda _: Fail(401))
    crew.serve().owner.say("Have it looked at each day.")
    crew.tg.wait_for("refuses the key")
    crew.stop()
    crew.config["agents"] = {}
    program('print(use("add_schedule", when="every day 9:00", agent="coder", text="Words of its own."))')
    assert "The owner has a card" in crew.serve().tg.wait_for("💬 coder").text


def test_the_lead_is_told_the_step_that_a_program_is_at(crew, program):
    program("time.sleep(600)")
    crew.script("jim", [call("show_task", name="coder"), lambda asked: asked.last])
    crew.serve().owner.say("@coder [TASK:fix] Fix it.")
    eventually(lambda: seen(crew, "prompt"))
    crew.write(lambda tx: tasks.report_activity(tx, db.runs.all(tx)[0], "Bash: pytest -q"))
    crew.owner.say("@jim what is coder doing?")
    assert "Bash: pytest -q" in crew.tg.wait_for("💬 jim").text


def test_a_call_during_a_pause_is_made_after_it(crew, program):
    program('while not os.path.exists("go"): time.sleep(0.05)', f'print("[DONE:buy]", {PAY.format(5)})')
    crew.serve().owner.say("@coder [TASK:buy] Get bolts.")
    eventually(lambda: seen(crew, "prompt"))
    crew.owner.say("/pause")
    eventually(lambda: crew.read(db.projects.all)[0].mode == "paused")
    (crew.workspace / "go").touch()
    eventually(lambda: crew.read(db.runs.all)[0].state == "ready")
    assert (len(seen(crew, "told")), crew.payments) == (1, [])
    crew.owner.say("/resume")
    crew.tg.wait_for("is DONE (coder)")
    assert len(crew.payments) == 1


def test_a_cancel_lets_its_payment_finish_and_then_ends_it(crew, program):
    pay = "touch started; until [ -e go ]; do sleep 0.05; done; cat >> payments.jsonl"
    crew.config["money"]["command"] = ["/bin/sh", "-c", pay]
    program(PAY.format(5), "time.sleep(600)")
    crew.serve().owner.say("@coder [TASK:buy] Get bolts.")
    eventually((crew.home / "started").exists)
    crew.owner.say("/cancel buy")
    crew.tg.wait_for("CANCELLED")
    (crew.home / "go").touch()
    eventually(lambda: not Path(f"/proc/{seen(crew, 'pid')[0]}").exists())
    assert [one.state for one in crew.read(db.payments.all)] == ["paid"]


def test_it_gives_its_verdict_with_the_tool(crew, program):
    program('use("give_verdict", verdict="approve", reason="Fair.")')
    del crew.config["agents"]["clawdy"]
    crew.script("jim", [call("spend", amount="30", payee="Acme", purpose="bolts"), "[DONE:buy] Bought."])
    crew.serve().owner.say("@jim [TASK:buy] Get bolts.")
    crew.tg.wait_for("is DONE (jim)")
    assert (len(crew.payments), crew.read(db.approvals.all)[0].decided_by) == (1, "coder")
