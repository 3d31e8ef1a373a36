"""Health, metrics, logs, the watchdog and the systemd unit."""

import asyncio
import json
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from prometheus_client.parser import text_string_to_metric_families

from bot import pacing, polling
from orchestrator.chat import courier, watchdog
from orchestrator.gateways.http import monitoring
from orchestrator.ledger.upkeep import downtime, health
from orchestrator.service import heartbeat, home
from orchestrator.settings.load import load
from orchestrator.store import schema as db
from tests.servers.models import call
from tests.servers.serving import serving
from tests.support.crew import eventually


def write(crew, operation, *arguments):
    with home.opened(load(crew.env)) as (_, database):
        return database.write(operation, *arguments)


def shown(crew, words):
    return [message for message in crew.tg.messages if words in message.text]


def test_health_and_metrics(crew):
    crew.script("jim", [call("spend", amount="100.00", payee="Acme", purpose="bolts")])
    crew.serve().owner.say("/task get bolts")
    crew.tg.wait_for("Spend $100.00")
    anyone = crew.caller("none")
    assert anyone.ask("/health") == {"ok": True, "failing": []}
    families = text_string_to_metric_families(anyone.get("/metrics").text)
    found = {sample.name: sample.value for family in families for sample in family.samples}
    assert [found[f"crewline_{name}"] for name in ("healthy", "tasks_open", "approvals_pending")] == [1, 1, 1]
    assert found["crewline_model_cost_today_dollars"] > 0 == found["crewline_paid_today_dollars"]
    write(crew, health.report, "telegram", "A private detail.")
    answer = anyone.get("/health")
    assert (answer.status_code, answer.json()) == (503, {"ok": False, "failing": ["telegram"]})

    crew.stop()
    crew.config["http"] = {"url": "https://crewline.example.com"}
    crew.serve()
    assert crew.caller("none").get("/metrics").status_code == 401
    crew.stop()
    crew.env["CREWLINE_METRICS_TOKEN"] = "for-the-scraper"
    crew.serve()
    assert [crew.caller(token).get("/metrics").status_code for token in ("wrong", "for-the-scraper")] == [401, 200]


def test_the_heartbeat_stops_while_something_is_wrong_and_idleness_costs_nothing(crew, monkeypatch, caplog):
    class Monitor(BaseHTTPRequestHandler):
        def do_GET(self):
            beats.append(self.path)
            self.send_response(204)
            self.end_headers()

    monkeypatch.setattr(heartbeat, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.02)
    with serving(HTTPServer(("127.0.0.1", 0), Monitor)) as monitor:
        beats, crew.env["CREWLINE_HEARTBEAT_URL"] = [], f"http://127.0.0.1:{monitor.server_port}/ping/abc"
        crew.serve()
        eventually(lambda: len(beats) > 20)
        write(crew, health.report, "Discord", "It is away.")
        eventually(lambda: "No heartbeat is sent, because of: Discord" in caplog.text)
        sent = len(beats)
        eventually(lambda: caplog.text.count("No heartbeat") > 5)
    assert beats == ["/ping/abc"] * sent and crew.models.requests == crew.tg.messages == []


def test_json_logs_have_task_ids_and_no_secrets_and_are_rotated(crew):
    crew.config["log"] = {"format": "json", "file": "logs/crewline.log", "megabytes": 1, "keep": 1}
    (log := crew.home / "logs" / "crewline.log").parent.mkdir()
    log.write_text("x" * 1_000_000)
    crew.script("jim", [f'[DONE] Two\nlines "and" {crew.models.key}'])
    crew.start().owner.say("/task count")
    eventually(lambda: "is DONE" in log.read_text())
    crew.stop()
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert [(one["event"], one["project"]) for one in lines if one["task"] == 1] == [
        (kind, "default") for kind in ("created", "ack", "done")
    ]
    assert crew.models.key not in log.read_text() and log.with_suffix(".log.1").stat().st_size == 1_000_000


@pytest.mark.parametrize(
    ("owner", "step", "part"), [(polling, "fetch", "Receiving from"), (courier.Courier, "_advance", "Sending to")]
)
def test_a_loop_that_hangs_is_restarted_and_the_owner_told_once(crew, monkeypatch, owner, step, part):
    async def hang_twice(*arguments, **options):
        if hangs:
            await hangs.pop().wait()
        return await real(*arguments, **options)

    real, hangs = getattr(owner, step), [asyncio.Event(), asyncio.Event()]
    monkeypatch.setattr(owner, step, hang_twice)
    monkeypatch.setattr(watchdog, "PATIENCE_SECONDS", 1)
    monkeypatch.setattr(courier, "STOP_GRACE_SECONDS", 0)
    crew.serve().owner.say("/status")
    crew.tg.wait_for("Open tasks")
    crew.owner.say("/help")
    crew.tg.wait_for("Plain words")
    crew.tg.wait_for(f"{part} Telegram hung")  # an answer may pass it
    assert len(shown(crew, f"{part} Telegram hung, and was restarted")) == len(shown(crew, "Open tasks")) == 1


def test_a_poll_that_telegram_never_answers_is_told_once(crew, monkeypatch):
    monkeypatch.setattr(polling, "STALL_SECONDS", 0.5)
    monkeypatch.setattr(pacing, "LONGEST_BACKOFF_SECONDS", 0.01)
    crew.tg.hold("getUpdates", times=2)
    crew.serve().owner.say("/status")
    crew.tg.wait_for("Open tasks")
    crew.tg.wait_for("Receiving from Telegram hung")  # an answer may pass it
    assert len(shown(crew, "Receiving from Telegram hung")) == 1


def impatient(crew, more=""):
    """Have the process count three seconds without a beat as a hang."""
    crew.program = [
        sys.executable,
        "-c",
        "import re, time; from orchestrator.cli import main; from orchestrator.service import heartbeat, loops\n"
        "from orchestrator.chat import intake, watchdog\n"
        "heartbeat.BEAT_SECONDS = heartbeat.TICK_SECONDS = loops.REOPEN_SECONDS = 0.1; heartbeat.HUNG_SECONDS = 3\n"
        f"{more}\nmain.main()",
    ]


@pytest.fixture
def systemd(crew, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(crew.env.setdefault("NOTIFY_SOCKET", str(tmp_path / "n")))
        listener.settimeout(30)
        yield listener


def hear(systemd, beats):
    assert [systemd.recv(100) for _ in range(beats)] == [b"READY=1\nWATCHDOG=1"] * beats


@pytest.mark.parametrize(
    ("hang", "code"), [("time.sleep(600)", 1), ("re.match('(a+)+b', 'a' * 99)", -signal.SIGPROF)], ids=["idle", "busy"]
)
def test_systemd_hears_of_life_and_a_hung_process_ends_itself(crew, systemd, hang, code):
    impatient(crew, f"intake.receive = lambda *_: {hang}")
    crew.start()
    hear(systemd, 2)
    crew.owner.say("/status")
    assert crew.process.wait(60) == code and "most recent call first" in crew.log


def test_a_sleep_is_no_hang_and_costs_no_lease(crew, systemd):
    asked, awake = threading.Event(), threading.Event()
    crew.script("jim", lambda _: asked.set() or (awake.wait(60) and "[DONE] Rested."))
    crew.config["tasks"]["lease"] = "4s"
    impatient(crew, "from orchestrator.store import writer; writer.NOTICED_GAP /= 5")
    crew.start().owner.say("/task wait")
    assert asked.wait(30)
    crew.process.send_signal(signal.SIGSTOP)
    eventually(lambda: crew.read(lambda tx: db.runs.first(tx).lease_until < tx.now - timedelta(seconds=1)))
    crew.process.send_signal(signal.SIGCONT)
    eventually(lambda: crew.read(lambda tx: (db.runs.first(tx).lease_until or tx.now) > tx.now))
    awake.set()
    crew.tg.wait_for("Rested.")
    assert (crew.task("wait")["state"], len(crew.requests("jim")), crew.stop()) == ("DONE", 1, 0)


def test_the_service_waits_for_postgres_at_its_start_and_later_and_still_stops(crew, postgres, systemd):
    crew.env["CREWLINE_DATABASE_URL"] = postgres.create_database()
    crew.script("jim", ["[DONE] It is 42."])
    impatient(  # each of a stop's waits is longer than the three seconds
        crew,
        "from orchestrator.agents import worker; from orchestrator.chat import courier\n"
        "worker.RELEASE_SECONDS = courier.STOP_GRACE_SECONDS = loops.STOP_PATIENCE_SECONDS = 0",
    )
    with postgres.stopped():
        crew.start()
        hear(systemd, 2)
        assert "Crewline waits for it" in crew.log
    crew.owner.say("/status")
    crew.tg.wait_for("Open tasks")
    with postgres.stopped():
        crew.owner.say("/task add it up")
        hear(systemd, 60)  # for longer than a hang is borne
    crew.tg.wait_for("It is 42.")
    with postgres.stopped():
        assert crew.stop() == 0
    assert crew.log.count("Crewline is running") == 1


def test_a_locked_database_fails_the_health_check_and_hangs_no_loop(crew, monkeypatch):
    monkeypatch.setattr(monitoring, "ANSWER_SECONDS", 1)
    monkeypatch.setattr(watchdog, "PATIENCE_SECONDS", 3)
    crew.serve().owner.say("/status")
    crew.tg.wait_for("Open tasks")
    anyone = crew.caller("none")
    with closing(sqlite3.connect(crew.home / "crewline.db", timeout=30)) as intruder:
        intruder.execute("BEGIN IMMEDIATE")
        crew.owner.say("/help")
        for answer in [anyone.get("/health") for _ in range(4)]:
            assert (answer.status_code, answer.json()["failing"]) == (503, ["database"])
    crew.tg.wait_for("Plain words")
    assert eventually(lambda: anyone.get("/health").status_code == 200) and not shown(crew, "hung")


def test_a_start_after_downtime_says_so(crew):
    crew.save()
    write(crew, lambda tx: downtime.ALIVE.put(tx, (tx.now - timedelta(hours=30)).isoformat()))
    crew.serve()
    crew.tg.wait_for("Crewline was away for 1d 6h", "No work was open", "Send any older ones again")


def test_service_install_writes_a_unit_that_systemd_accepts(crew, tmp_path):
    odd = str(tmp_path / 'my "100%" home')
    done = crew.cli("service", "install", CREWLINE_HOME=odd)
    unit = tmp_path / ".config" / "systemd" / "user" / "crewline.service"
    assert "systemctl --user enable --now crewline" in done.stdout and "TELEGRAM_BOT_TOKEN" in done.stdout
    text = unit.read_text()
    assert all(line in text for line in ("Restart=always", "WatchdogSec=", "Type=notify", r"my \"100%%\" home"))
    assert crew.tg.token not in text
    if shutil.which("systemd-analyze"):
        verdict = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
        assert verdict.returncode == 0 and "crewline" not in verdict.stderr, verdict.stderr
    unit.write_text("[Unit]\n")
    assert "not one that Crewline wrote" in crew.cli("service", "install").stderr and unit.read_text() == "[Unit]\n"
