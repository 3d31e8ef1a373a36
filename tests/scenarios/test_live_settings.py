"""Edits to crewline.toml and .env while the service runs."""

import os
import re
import sys
import threading
from pathlib import Path

import pytest

from orchestrator.ledger.upkeep import live_settings as upkeep
from orchestrator.service import live_settings, loops
from orchestrator.settings.load import load
from orchestrator.store import schema as db
from orchestrator.store.database import Away
from tests.servers.models import Answer, call
from tests.support.crew import eventually, toml


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(live_settings, "LOOK_SECONDS", 0.02)
    monkeypatch.setattr(live_settings, "DOUBT_SECONDS", 0.3)


def up(crew):
    crew.serve().owner.say("/status")
    crew.tg.wait_for("Open tasks")


def told(crew, words):
    return [event.detail for event in crew.read(db.events.all) if words in event.headline]


def test_a_new_agent_with_a_new_key_takes_over_from_a_removed_one(crew):
    busy, free = threading.Event(), threading.Event()
    crew.script("clawdy", lambda _: busy.set() or (free.wait(60) and "[DONE] Too late."))
    up(crew)
    crew.owner.say("@clawdy [TASK:flyers] Print them.")
    assert busy.wait(30)
    del crew.config["agents"]["clawdy"]
    crew.config["agents"] = {"local": crew.agent("openai:gpt-6.1-luna") | {"api_key_env": "LOCAL_KEY"}}
    crew.script("local", ["[DONE] Printed."])
    crew.config["agents"]["jim"] = crew.agent("anthropic:claude-sonnet-5-5") | {"project": "shop"}
    crew.config |= {"log": {"format": "json"}}
    crew.config["telegram"]["members"] = [crew.tg.member.id]
    (crew.home / ".env").write_text(f"LOCAL_KEY={crew.models.key}\n")
    crew.save()
    crew.tg.wait_for("agents.clawdy (removed)", "agents.local (added)", "Only after a restart: log.format.")
    crew.tg.wait_for("Printed.")
    free.set()
    crew.tg.member.say("/agents")
    assert "clawdy (" not in crew.tg.wait_for("local", "gpt-6.1-luna").text


def test_a_run_goes_on_under_its_claim_with_the_new_model_and_without_a_tool_that_was_taken(crew):
    calling, edited = threading.Event(), threading.Event()
    writing = Answer(calls=[call("write_file", path="late.txt", content="x")])
    crew.script("clawdy", lambda _: calling.set() or (edited.wait(60) and writing))
    up(crew)
    crew.owner.say("@clawdy [TASK:notes] Write them.")
    assert calling.wait(30)
    crew.config["agents"]["clawdy"] |= {"model": "openai:gpt-6.1-luna", "tools": ["read_file"], "max_tokens": 999}
    crew.script("clawdy", ["[DONE] Could not write."])
    crew.save()
    crew.tg.wait_for("In force now: agents.clawdy.model, agents.clawdy.tools, agents.clawdy.max_tokens.")
    edited.set()
    crew.tg.wait_for("Could not write.")
    assert 'no tool "write_file"' in crew.requests("clawdy")[0].last
    assert not (crew.workspace / "late.txt").exists()
    assert [run.fence for run in crew.read(db.runs.all)] == [1]


def test_a_payment_in_flight_ends_with_the_command_that_it_began_with(crew):
    slow = "import os, time\nopen('began', 'w')\nwhile not os.path.exists('go'): time.sleep(0.02)\nprint('old bank')"
    (crew.home / "slow.py").write_text(slow)
    crew.config["money"]["command"] = [sys.executable, "slow.py"]
    first, second = (call("spend", amount=amount, payee=f"Shop {amount}", purpose="ink") for amount in ("5", "7"))
    crew.script("jim", [first, second, "[DONE] Bought."])
    up(crew)
    crew.owner.say("/task jim buy ink")
    eventually((crew.home / "began").exists)
    crew.config["money"] = {"command": [sys.executable, "pay.py"], "peer_from": 6, "owner_above": 6}
    crew.save()
    crew.tg.wait_for("In force now: money.peer_from, money.owner_above, money.command.")
    (crew.home / "go").touch()
    crew.owner.tap(crew.tg.wait_for("$7.00", button="Approve"), "Approve")
    crew.tg.wait_for("Bought.")
    assert "old bank" in crew.requests("jim")[1].last
    assert [payment["amount"] for payment in crew.payments] == ["7.00"]


def test_a_broken_or_missing_file_is_reported_once_and_the_team_stays(crew):
    crew.script("clawdy", ["[DONE] Still here."])
    up(crew)
    file, good = crew.home / "crewline.toml", toml(crew.config)
    file.write_text(good + "[tools.spned]\napproval = true\n")
    crew.tg.wait_for("cannot be used", "did you mean spend?")
    file.write_text(good + "[tools.spned]\napproval = true # again\n")
    crew.owner.say("/task clawdy go")
    crew.tg.wait_for("Still here.")
    file.unlink()
    crew.tg.wait_for("cannot be used", "is missing")
    file.write_text(good)
    crew.tg.wait_for("in order again")
    assert len(told(crew, "cannot be used")) == 2
    assert [agent.active for agent in crew.read(db.agents.all)] == [True, True]


def test_a_half_written_file_removes_nobody(crew, monkeypatch):
    monkeypatch.setattr(live_settings, "DOUBT_SECONDS", 600)
    up(crew)
    read, check = threading.Event(), live_settings.preflight.check_change
    monkeypatch.setattr(live_settings.preflight, "check_change", lambda *given: check(*given) or read.set())
    crew.config["agents"]["clawdy"]["role"] = "Writes"
    (crew.home / "crewline.toml").write_text(toml(crew.config).partition("[agents.clawdy]")[0])
    for _ in range(2):  # the second look comes after the verdict on the first
        assert read.wait(30)
        read.clear()
    crew.save()
    crew.tg.wait_for("In force now")
    assert told(crew, "were read again") == ["In force now: agents.clawdy.role."]


def test_an_mcp_server_is_added_and_its_program_ends_when_it_is_removed(crew):
    crew.script("jim", [call("shop__account_show"), "[DONE] Seen."])
    up(crew)
    crew.config["mcp"] = {"shop": {"command": [sys.executable, str(Path(__file__).parents[1] / "servers/shop.py")]}}
    crew.config["agents"]["jim"]["tools"] = ["shop"]
    crew.save()
    crew.tg.wait_for("mcp.shop (added)")
    crew.owner.say("/task jim look")
    crew.tg.wait_for("Seen.")
    process = int(re.search(r"(\d+) None None", crew.requests("jim")[-1].last)[1])
    del crew.config["mcp"], crew.config["agents"]["jim"]["tools"]
    crew.save()
    crew.tg.wait_for("mcp.shop (removed)")

    def has_ended():
        try:
            os.kill(process, 0)
        except ProcessLookupError:
            return True

    eventually(has_ended)


def test_an_agent_is_added_in_plain_words_with_one_tap_and_removed_through_the_api(crew):
    crew.script("jim", [call("add_agent", name="writer", role="Writes the posts"), "It waits.", "[DONE] Posted."])
    owner = crew.caller(crew.owner_token())
    up(crew)
    crew.owner.say("add an agent called writer for the posts")
    crew.tg.wait_for("It waits.")
    crew.owner.tap(crew.tg.wait_for("Add the agent writer?", button="Approve"), "Approve")
    crew.tg.wait_for("✅ Add the agent writer", "It is in force.")
    crew.owner.say("/task writer post it")
    crew.tg.wait_for("Posted.")
    assert "Writes the posts" in crew.requests("jim")[-1].system
    change = owner.do("/v1/owner/agents/delete", name="writer")
    crew.tg.wait_for("API asked to change agents.writer", "It is in force.")
    assert owner.ask("/v1/owner/settings")["outcomes"][change["id"]] == "It is in force."
    assert "writer" not in (crew.home / "crewline.toml").read_text() and not told(crew, "were read again")


def test_a_yes_that_was_given_while_no_service_ran_is_carried_out_at_the_start(crew):
    token = crew.owner_token()
    up(crew)
    crew.owner.say("/rules add Be brief.")
    crew.tg.wait_for("+ Be brief.", button="Approve")
    crew.stop()
    (card,) = crew.read(db.approvals.all)
    assert crew.cli("approve", card.key, CREWLINE_OWNER_TOKEN=token).returncode == 0
    assert not (crew.home / "AGENT_CONSTITUTION.md").exists()
    crew.serve().tg.wait_for("✅ Change the team's rules", "It is in force.")
    assert (crew.home / "AGENT_CONSTITUTION.md").read_text() == "Be brief.\n"


def test_an_outage_of_the_database_undoes_no_edit(crew, monkeypatch):
    monkeypatch.setattr(loops, "REOPEN_SECONDS", 0)
    monkeypatch.setattr(loops, "HangGuard", lambda: None)
    monkeypatch.setattr(loops.heartbeat, "beat", lambda _: None)
    crew.save()
    zones = []

    async def main(settings, database, guard):
        zones.append((settings.config.timezone, database.config.timezone))
        if len(zones) == 1:
            database.write(upkeep.adopt, settings.config.model_copy(update={"timezone": "Asia/Tokyo"}), "service")
            raise Away("It is gone.")

    loops.keep_running(load(crew.env), main)
    assert zones == [("Europe/Berlin",) * 2, ("Asia/Tokyo",) * 2]
