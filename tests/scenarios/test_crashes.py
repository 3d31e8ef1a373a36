"""Kill, stop or starve the service at an awkward moment: whatever was accepted is still carried out and reported."""

import asyncio
import signal
import sys
import threading
from contextlib import ExitStack

import pytest

from bot import pacing, polling
from orchestrator.agents.worker import Worker
from orchestrator.chat.cards import cards
from orchestrator.ledger.journal import outbox
from orchestrator.ledger.team import places
from orchestrator.ledger.upkeep import startup
from orchestrator.ledger.work import claims, tasks
from orchestrator.service import home
from orchestrator.settings.load import load
from orchestrator.store import schema as db
from orchestrator.store.writer import Store
from tests.servers.models import call
from tests.support.crew import Crew, eventually

TASK = "@jim [TASK:prices] Fetch the price list."
DONE = "[DONE:prices] Bolts cost 12 cents."
SABOTAGED = """
import os, signal
from orchestrator.cli.main import main
from orchestrator.ledger.journal import updates
from orchestrator.ledger.upkeep import sweep
{} = lambda *_: {}
main()
"""
DIE = "os.kill(os.getpid(), signal.SIGKILL)"


class Hang:
    """A model's answer that does not come until it is let go."""

    def __init__(self, answer="[DONE] Too late."):
        self.answer, self.reached, self.released = answer, threading.Event(), threading.Event()

    def __call__(self, seen):
        self.reached.set()
        self.released.wait(120)
        return self.answer


@pytest.fixture
def hang():
    yield (hang := Hang())
    hang.released.set()


def start_sabotaged(crew, function, instead):
    """The real process, except that calling one function does something else."""
    program, crew.program = crew.program, [sys.executable, "-c", SABOTAGED.format(function, instead)]
    crew.start().program = program
    return crew.process


def shown(crew, words):
    return [message for message in crew.tg.messages if words in message.text]


def settled(crew):
    """Wait until everything that the service has heard is handled, and everything that it has to say is sent."""

    def idle(tx):
        return not db.updates.count(tx, ~db.updates.c.handled) and not db.outbox.count(tx, db.outbox.c.pending)

    eventually(lambda: not crew.tg.unconfirmed and crew.read(idle))


def add_task(database):
    return database.write(lambda tx: tasks.create(tx, places.place(tx), tasks.NewTask("Count the bolts.")))


def only_task(crew):
    (task,) = crew.read(db.tasks.all)
    return task


def saying(words):
    return lambda params: words in params["text"]


# Dying and stopping


def test_a_kill_during_a_model_call_resumes_from_the_saved_step(crew, new_database, hang):
    crew.env["CREWLINE_DATABASE_URL"] = url = new_database()
    crew.config["tasks"]["lease"] = "1h" if url.startswith("sqlite") else "3s"  # alone, it need not wait for the lease
    crew.script("jim", [call("write_file", path="notes.txt", content="first"), hang, DONE])
    crew.start().owner.say(TASK)
    assert hang.reached.wait(60)
    crew.kill()
    (crew.workspace / "notes.txt").write_text("not written again")
    crew.serve().tg.wait_for("Bolts cost 12 cents.")
    assert [seen.step for seen in crew.requests("jim")] == [0, 1, 1]
    assert (crew.workspace / "notes.txt").read_text() == "not written again"
    assert (only_task(crew).blocks, only_task(crew).deaths, crew.models.refusals) == (0, 1, [])


@pytest.mark.parametrize("moment", ["updates.store", "updates.take"])
def test_a_kill_between_fetching_and_handling_an_update_loses_nothing(crew, moment):
    crew.script("jim", [DONE])
    crew.owner.say("/task jim fetch the prices")
    assert start_sabotaged(crew, moment, DIE).wait(60) == -signal.SIGKILL
    assert crew.read(db.tasks.all) == []
    crew.serve().tg.wait_for("Bolts cost 12 cents.")
    settled(crew)
    assert only_task(crew).state == "DONE"


def test_a_kill_between_commit_and_send_still_reports_the_result(crew):
    crew.script("jim", [DONE])
    refused = crew.tg.fail("sendMessage", 429, retry_after=1, times=None, when=saying("is DONE"))
    crew.start().owner.say(TASK)
    assert refused.reached.wait(60)
    crew.kill()
    refused.release()
    crew.serve().tg.wait_for("prices · DONE")
    settled(crew)
    assert (len(shown(crew, "Bolts cost 12 cents.")), len(shown(crew, "prices ·"))) == (1, 1)
    assert len(crew.requests("jim")) == 1


def test_sigterm_does_not_wait_for_the_model_and_counts_no_death(crew, hang):
    crew.script("jim", [hang, DONE])
    crew.start().owner.say(TASK)
    assert hang.reached.wait(60)
    second = crew.cli("run")
    assert (second.returncode, second.stderr.count("\n")) == (1, 1)
    assert "already running" in second.stderr
    assert crew.stop() == 0
    assert "Traceback" not in crew.log
    crew.serve().tg.wait_for("Bolts cost 12 cents.")
    assert (only_task(crew).blocks, only_task(crew).deaths) == (0, 0)


async def test_a_stop_in_the_middle_of_a_claim_gives_the_run_back(crew, monkeypatch):
    claiming, go_on, claim = threading.Event(), threading.Event(), claims.claim
    monkeypatch.setattr(claims, "claim", lambda *a, **k: (claiming.set(), go_on.wait(30), claim(*a, **k))[-1])
    crew.save()
    with home.opened(load(crew.env)) as (settings, database):
        database.write(startup.start_up)
        add_task(database)
        async with Store(database) as store:
            working = asyncio.create_task(Worker(store, settings).run())
            await asyncio.to_thread(claiming.wait, 30)
            working.cancel()
            await store.read(db.runs.all)
            go_on.set()
            await asyncio.wait([working])
    assert [(run.state, run.fence) for run in crew.read(db.runs.all)] == [("ready", 1)]


def test_a_dead_loop_stops_the_service_with_an_error(crew):
    assert start_sabotaged(crew, "sweep.time_to_next", "1 / 0").wait(60) == 1
    assert crew.log.splitlines()[-1].startswith("The timer loop died (ZeroDivisionError), so Crewline has stopped.")


# Postgres


def test_two_services_share_the_work_and_only_one_polls(crew, postgres, tmp_path, hang):
    """Each service has servers of its own, which shows who did what."""
    with ExitStack() as stack:
        other = Crew(tmp_path / "other", stack)
        crew.env["CREWLINE_DATABASE_URL"] = other.env["CREWLINE_DATABASE_URL"] = postgres.create_database()
        for each in (crew, other):
            each.script("jim", lambda seen: hang(seen) if "prices" in seen.first else "[DONE] Counted.")
        crew.serve().owner.say("/status")
        crew.tg.wait_for("Open tasks")
        other.serve()
        (_, database), made = stack.enter_context(home.opened(load(crew.env))), []
        while not (crew.requests("jim") and other.requests("jim")):
            assert len(made) < 200, "One service took all the work."
            made.append(add_task(database))  # from outside, since a service hears of its own writes first
            crew.tg.wait_until(lambda: len(shown(crew, "Counted.")) >= len(made))
        assert len(crew.requests("jim") + other.requests("jim")) == len(shown(crew, "Counted.")) == len(made)
        assert other.tg.calls == []

        crew.owner.say(TASK)
        assert hang.reached.wait(60)
        settled(crew)
        crew.stop()
        hang.answer = DONE
        hang.released.set()
        other.tg.wait_for("Bolts cost 12 cents.")
        assert {(task.blocks, task.deaths) for task in other.read(db.tasks.all)} == {(0, 0)}


def test_the_service_rides_out_a_postgres_restart(crew, postgres, hang):
    crew.env["CREWLINE_DATABASE_URL"] = postgres.create_database()
    hang.answer = DONE
    crew.script("jim", [hang])
    crew.serve().owner.say(TASK)
    crew.tg.wait_for("prices · ACK")
    assert hang.reached.wait(60)
    settled(crew)
    postgres.restart()
    hang.released.set()
    crew.owner.say("/status")
    crew.tg.wait_for("Open tasks")
    crew.tg.wait_for("Bolts cost 12 cents.")
    assert only_task(crew).blocks == 0


# Receiving


def test_a_backlog_is_processed_in_order_and_a_redelivered_update_acts_once(crew):
    crew.owner.say("/pause")
    said = [crew.owner.say(f"/task jim count shelf {number}") for number in range(3)]
    for number in range(120):  # more than one poll brings
        crew.tg.member.say(f"chatter {number}")
    crew.owner.say("/task jim count the rest")
    crew.serve().tg.wait_for("count the rest")
    crew.tg.redeliver(said[0])
    settled(crew)
    crew.stop()
    crew.tg.redeliver(said[1])
    settled(crew.serve())
    texts = [task.text for task in crew.read(db.tasks.all)]
    assert texts == ["count shelf 0", "count shelf 1", "count shelf 2", "count the rest"]


def test_agents_work_while_telegram_is_down_at_the_start(crew):
    down = crew.tg.fail("getMe", 502, times=None)
    crew.script("jim", [DONE])
    crew.serve()
    assert down.reached.wait(30)
    assert crew.cli("task", "add", "--name", "prices", "Fetch the price list.").returncode == 0
    eventually(lambda: only_task(crew).state == "DONE")
    assert crew.tg.messages == []
    down.release()
    crew.tg.wait_for("Bolts cost 12 cents.")


def test_an_update_that_cannot_be_read_does_not_stop_those_behind_it(crew):
    del crew.owner.say("/help").update["message"]["chat"]["type"]
    crew.owner.say("/status")
    crew.serve().tg.wait_for("Handling your message", "failed")
    crew.tg.wait_for("Open tasks")


def test_polling_outlives_a_stall_and_tells_of_a_rival(crew, monkeypatch):
    monkeypatch.setattr(polling, "STALL_SECONDS", 0.5)
    monkeypatch.setattr(pacing, "LONGEST_BACKOFF_SECONDS", 0.01)
    crew.tg.hold("getUpdates")
    crew.tg.fail("getUpdates", 502, times=4)
    crew.tg.fail("getUpdates", 409, times=4)
    crew.serve().owner.say("/status")
    crew.tg.wait_for("cannot hear this chat", "Another program is polling")
    crew.tg.wait_for("Open tasks")


def test_slow_work_never_delays_a_button(crew, hang):
    crew.script("jim", [call("spend", amount="100.00", payee="Acme", purpose="bolts"), "[DONE] Bought."])
    crew.script("clawdy", [hang])
    crew.serve().owner.say("@jim [TASK:bolts] Buy bolts.\n@clawdy [TASK:think] Think hard.")
    card = crew.tg.wait_for("$100.00", button="Approve")
    sending = crew.tg.hold("sendMessage", when=saying("Open tasks"))
    crew.owner.say("/status")
    assert hang.reached.wait(30) and sending.reached.wait(30)
    assert "Approved" in crew.owner.tap(card, "Approve").answer(timeout=15)  # a send gives up after 20 s
    eventually(lambda: crew.payments)
    sending.release()
    crew.tg.wait_for("Bought.")


# Sending


def test_the_outbox_keeps_to_telegrams_rates(crew):
    crew.tg.enforce_rates = True
    del crew.config["telegram"]
    for _ in range(6):
        crew.owner.say("/status")
    crew.serve().tg.wait_until(lambda: len(shown(crew, "Open tasks")) == 6)
    assert crew.tg.refusals == []


def test_a_group_that_has_had_its_minutes_worth_does_not_hold_up_another_chat(crew):
    crew.config["telegram"]["group_per_minute"] = 4  # of which one is kept for an approval
    for _ in range(5):
        crew.owner.say("/status")
    crew.owner.say("/help", chat=crew.owner.id)
    crew.serve().tg.wait_for("/cancel task")
    eventually(lambda: len(shown(crew, "Open tasks:")) >= 3)
    crew.owner.say("/status", chat=crew.owner.id)
    eventually(lambda: shown(crew, "Open tasks:")[-1].chat_id == crew.owner.id)
    assert [one.chat_id for one in shown(crew, "Open tasks:")] == [crew.tg.group_id] * 3 + [crew.owner.id]


@pytest.mark.parametrize(("trouble", "copies"), [(429, 1), (502, 1), ("lost answer", 2)])
def test_a_result_survives_trouble_on_its_way(crew, monkeypatch, trouble, copies):
    monkeypatch.setattr(pacing, "LONGEST_BACKOFF_SECONDS", 0.01)
    monkeypatch.setattr(outbox, "MAX_PAUSE", outbox.MAX_PAUSE / 10_000)
    if trouble == "lost answer":
        fault = crew.tg.swallow("sendMessage", when=saying("is DONE"))
    else:
        options = {"retry_after": 1} if trouble == 429 else {"times": 2 * outbox.MAX_STRIKES}
        fault = crew.tg.fail("sendMessage", trouble, when=saying("is DONE"), **options)
    crew.script("jim", [DONE])
    crew.serve().owner.say(TASK)
    crew.tg.wait_for("Bolts cost 12 cents.")
    settled(crew)
    assert (fault.times, len(shown(crew, "Bolts cost 12 cents."))) == (0, copies)


def test_the_owner_hears_of_a_result_that_telegram_keeps_refusing(crew, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_PAUSE", outbox.MAX_PAUSE / 100_000)
    crew.tg.fail("sendMessage", 400, "Bad Request: no", times=None, when=saying("is DONE"))
    crew.script("jim", [DONE])
    crew.serve().owner.say(TASK)
    crew.tg.wait_for("A message about prices may not have arrived")
    settled(crew)
    assert sum(status == 400 for _, _, status in crew.tg.calls) == outbox.MAX_STRIKES


def test_a_message_that_cannot_be_drawn_does_not_stop_those_behind_it(crew, monkeypatch):
    draw = cards.draw
    monkeypatch.setattr(cards, "draw", lambda tx, row: 1 / 0 if row.merge_key else draw(tx, row))
    crew.script("jim", [DONE])
    crew.serve().owner.say(TASK)
    crew.tg.wait_for("Bolts cost 12 cents.")
    assert [row.error for row in crew.read(outbox.troubled)] == ["ZeroDivisionError"]
