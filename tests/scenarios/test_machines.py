"""Services and workers in homes of their own, on one Postgres."""

import signal
import subprocess
import threading

import pytest

from orchestrator.store import schema as db
from tests.servers.models import Answer, call
from tests.support.crew import eventually


@pytest.fixture
def worker(crew, other, postgres):
    """The other home, with the same rules. Its own model server shows what ran there."""
    crew.env["CREWLINE_DATABASE_URL"] = other.env["CREWLINE_DATABASE_URL"] = postgres.create_database()
    crew.config["workspace"] = other.config["workspace"] = {"sync": True}
    return other


def started(crew):
    crew.start().owner.say("/status")
    crew.tg.wait_for("Open tasks")


def test_a_worker_adds_capacity_and_files_travel_both_ways(crew, worker):
    busy, free = threading.Event(), threading.Event()
    crew.script("jim", lambda _: busy.set() or (free.wait(60) and "[DONE] At last."))
    write = call("write_file", path="out/sum.txt", content="42")
    worker.script("jim", [Answer(calls=[call("read_file", path="uploads/list.txt"), write]), "[DONE] Added up."])
    started(crew)
    crew.owner.say("@jim [TASK:slow] Take your time.")
    assert busy.wait(30)
    worker.start(command="worker")
    crew.owner.send_file("document", b"40 and 2", "list.txt", "/task jim add these")
    crew.tg.wait_for("Added up.")
    assert "40 and 2" in worker.requests("jim")[-1].last and crew.task("slow")["state"] == "ACK"
    eventually((crew.workspace / "out" / "sum.txt").exists)
    free.set()
    assert (worker.stop(), worker.tg.calls) == (0, [])


def test_a_worker_refuses_other_rules_another_folder_and_sqlite(crew, worker):
    assert "Start `crewline run` first" in worker.cli("worker").stderr
    crew.config["workspace"] = worker.config["workspace"] = {}
    crew.config["money"]["owner_above"] = 30
    started(crew)
    assert "differ from the service's in: money" in worker.cli("worker").stderr
    worker.config["money"] |= {"owner_above": 30, "command": ["/elsewhere/pay"]}
    assert "Set workspace.sync = true" in worker.cli("worker").stderr
    assert 'no agent "jimm"' in worker.cli("worker", "--agent", "jimm").stderr
    assert "needs the service's Postgres" in worker.cli("worker", CREWLINE_DATABASE_URL="").stderr

    worker.start("--same-folder", command="worker")
    eventually(lambda: "is running" in worker.log)


def test_a_worker_stands_by_while_the_service_has_other_rules_and_its_run_goes_on_there(crew, worker):
    busy, free = threading.Event(), threading.Event()
    crew.script(
        "jim",
        lambda seen: "[DONE] Went on." if "list" in seen.last else busy.set() or (free.wait(60) and "[DONE] At last."),
    )
    calling, edited = threading.Event(), threading.Event()
    worker.script(
        "jim", lambda _: calling.set() or (edited.wait(60) and Answer(calls=[call("read_file", path="list")]))
    )
    started(crew)
    crew.owner.say("@jim [TASK:slow] Take your time.")
    assert busy.wait(30)
    worker.start(command="worker")
    crew.owner.say("@jim [TASK:second] Look around.")
    assert calling.wait(30)
    crew.config["money"]["owner_above"] = 25
    crew.save()
    eventually(lambda: "differ from the service's in: money" in worker.log)
    edited.set()
    free.set()
    crew.tg.wait_for("Went on.")
    assert (len(worker.requests("jim")), crew.task("second")["blocks"]) == (1, 0)
    worker.config["money"]["owner_above"] = 25
    worker.save()
    eventually(lambda: "The worker works again." in worker.log)


def test_another_service_takes_over_the_chat_and_each_schedule_fires_once(crew, worker):
    crew.config["schedules"] = {"min_interval": "1s"}
    crew.script("jim", lambda _: "[DONE] Counted.")
    started(crew)
    crew.owner.say("/schedule every 1s jim count")
    with crew.launch("run", stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as second:
        try:
            assert "is running" in second.stderr.readline()
            eventually(lambda: crew.read(db.firings.count) >= 3)
            crew.stop(signal.SIGKILL)
            crew.owner.say("/unschedule 1")
            eventually(lambda: crew.read(db.schedules.first).deleted, timeout=30)
        finally:
            second.kill()
    fired = crew.read(db.firings.all)
    assert len({one.due for one in fired}) == len(fired)
    assert crew.read(db.tasks.count) == sum(one.task_id is not None for one in fired)


def test_a_second_service_on_one_sqlite_home_is_refused(crew):
    started(crew)
    refused = crew.cli("run")
    assert refused.returncode == 1 and "already running on this database" in refused.stderr
