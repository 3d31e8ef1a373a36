"""Polling through trouble. A backlog, and a kill between fetching and handling, are in scenarios/test_crashes.py."""

import logging
import re

import pytest
from telegram.request import HTTPXRequest

from bot import pacing, polling
from orchestrator.ledger.team import places
from orchestrator.ledger.upkeep import health
from orchestrator.ledger.work import tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from tests.bot.room import settled, shown, task_texts, write
from tests.servers.models import call
from tests.support.crew import eventually


@pytest.fixture
def crew(crew, monkeypatch):
    monkeypatch.setattr(pacing, "LONGEST_BACKOFF_SECONDS", 0.02)
    crew.script("jim", lambda seen: "[DONE] Counted.")
    return crew


def polls(crew):
    return [call for call in crew.tg.calls if call.method == "getUpdates"]


def test_one_conflict_is_passed_over_quietly(crew):
    crew.tg.fail("getUpdates", 409)
    crew.serve().owner.say("/task jim count")
    crew.tg.wait_for("Counted.")
    assert (polls(crew)[0].status, shown(crew, "cannot hear"), crew.read(health.faults)) == (409, [], {})


@pytest.mark.parametrize("cause", ["Another program is polling", "A webhook is set"])
def test_endless_conflicts_are_unhealthy_until_a_poll_works(crew, caplog, cause):
    rival = crew.tg.fail("getUpdates", 409, times=None if "polling" in cause else 0)
    crew.tg.webhook = "https://example.com/hook" if "webhook" in cause else ""
    crew.serve().tg.wait_for("cannot hear this chat", cause)
    other_trouble = crew.tg.fail("getUpdates", 502, times=None)
    rival.release()
    crew.tg.wait_until(lambda: [poll.status for poll in polls(crew)].count(502) >= 3)
    assert cause in crew.read(health.faults)["telegram"]
    (error,) = (record.message for record in caplog.records if record.levelno >= logging.ERROR)
    assert "unhealthy" in error and cause in error
    crew.tg.webhook = ""
    other_trouble.release()
    crew.owner.say("/task jim count")
    crew.tg.wait_for("Counted.")
    assert (crew.read(health.faults), len(shown(crew, "cannot hear"))) == ({}, 1)


def test_a_new_bots_update_ids_start_afresh(crew):
    for token, first_id in ((crew.tg.token, 900_000_000), ("2:second-bot", 5), ("3:third-bot", 5)):
        crew.env["TELEGRAM_BOT_TOKEN"] = crew.tg.token = token
        crew.tg.next_update_id = first_id
        crew.owner.say(f"/task jim count for bot {token[0]}")
        settled(crew.serve())
        crew.stop()
    assert task_texts(crew) == ["count for bot 8", "count for bot 2", "count for bot 3"]


def test_messages_get_through_where_long_polls_hang(crew, monkeypatch):
    monkeypatch.setattr(polling, "STALL_SECONDS", 0.3)
    crew.tg.hold("getUpdates", times=None, when=lambda params: params["timeout"])
    crew.serve().owner.say("/task jim count")
    crew.tg.wait_for("Counted.")


def test_a_stall_that_new_clients_do_not_cure_stops_the_service(crew, monkeypatch):
    built, build = [], HTTPXRequest._build_client
    monkeypatch.setattr(HTTPXRequest, "_build_client", lambda self: built.append(1) or build(self))
    monkeypatch.setattr(polling, "STALL_SECONDS", 0.1)
    crew.tg.hold("getUpdates", times=None)
    eventually(crew.serve()._served[1].done)
    with pytest.raises(CrewlineError, match="every poll hangs"):
        crew.stop()
    assert len(built) == 2 + polling.STALLS_BEFORE_EXIT - 1


def test_an_outage_in_which_polls_hang_does_not_stop_the_agents(crew, monkeypatch):
    crew.serve().tg.wait_until(lambda: crew.tg.commands)
    # Only polls after the message below hang. The first may still be on its way, with its long timeout.
    hanging = crew.tg.hold("getUpdates", times=100, when=lambda params: "offset" in params)
    outage = [crew.tg.fail("getMe", 502, times=None), hanging]
    monkeypatch.setattr(polling, "STALL_SECONDS", 0.1)
    crew.tg.member.say("This ends the poll that is open.")
    eventually(lambda: hanging.times < 100 - 2 * polling.STALLS_BEFORE_EXIT)
    write(crew, lambda tx: tasks.create(tx, places.place(tx), tasks.NewTask("count")))
    eventually(lambda: crew.read(db.tasks.first).state == "DONE")
    assert "Check the network" in crew.read(health.faults)["telegram"]
    monkeypatch.setattr(polling, "STALL_SECONDS", 30)
    for fault in outage:
        fault.release()
    crew.owner.say("/help")
    crew.tg.wait_for("Agents, lead first")


def test_stop_works_in_the_middle_of_a_long_tool_call(crew):
    crew.config["shell"] = {"sandbox": False}
    crew.script("jim", [call("shell", command="touch started; sleep 60; touch finished")])
    crew.serve().owner.say("@jim [TASK:slow] Take your time.")
    crew.owner.tap(crew.tg.wait_for("sleep 60", button="Approve"), "Approve")
    eventually((crew.workspace / "started").exists)
    crew.owner.tap(crew.tg.wait_for("slow ·", button="Stop"), "Stop")
    crew.tg.wait_for("CANCELLED")
    assert not (crew.workspace / "finished").exists()


def test_neither_the_token_nor_a_pairing_link_is_in_the_log_at_any_level(crew):
    del crew.env["TELEGRAM_USER_ID"]
    crew.tg.swallow("getMe")
    crew.tg.fail("getUpdates", 502)
    with (crew.home / "log").open("w") as log, (crew.home / "out").open("w") as out:
        crew.process = crew.launch("run", "--debug", stdout=out, stderr=log)
    link = eventually(lambda: re.search(r"https://t\.me/\S+", (crew.home / "out").read_text()))[0]
    crew.owner.open_link(link)
    crew.tg.wait_for("Paired")
    crew.tg.fail("getUpdates", 401)
    crew.owner.say("/help")
    assert crew.process.wait(60) == 1
    assert "/getUpdates" in crew.log and "@BotFather" in crew.log.splitlines()[-1]
    assert crew.tg.token.partition(":")[2] not in crew.log and link.partition("=")[2] not in crew.log
