"""Real processes do a seeded mix of work while faults strike them. The seed fixes the choices, not the timing."""

import itertools
import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from orchestrator.ledger.work import claims, tasks
from orchestrator.settings.load import load
from orchestrator.store import schema as db
from orchestrator.store.database import Database
from tests.chaos import checker, work
from tests.servers.models import Cut, Fail
from tests.servers.postgres import Postgres, find_binaries
from tests.support.crew import Crew

LEASE = 2
KILLS = ("kill", "kill", "kill", "kill_in_a_payment", "kill_in_a_send")
OTHERS = ("freeze", "restart_postgres", "fill_the_disk", "telegram_outage", "telegram_429", "telegram_cut")
OTHERS += ("provider_outage", "provider_429", "provider_cut", "kill_in_an_outage", "kill_out_of_credit")
FAULTS = (*dict.fromkeys(KILLS), "further kills", *OTHERS)
PROGRAM = "from orchestrator.cli.main import main\n{}\nmain()"


@contextmanager
def small_disk():
    """A folder, and whether it is a file system of its own that can be filled. That takes root."""
    with tempfile.TemporaryDirectory(prefix="crewline-disk-", dir="/tmp") as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=400m,mode=777", "tmpfs", folder]
        mounted = sys.platform == "linux" and subprocess.run(mount, capture_output=True).returncode == 0
        Path(folder).chmod(0o777)
        try:
            yield Path(folder), mounted
        finally:
            if mounted:
                subprocess.run(["umount", "--lazy", folder], check=True)


def run(kind, seed, kills, faults=OTHERS, kinds_of_kill=KILLS, prelude="", patience=120):
    """Returns a `checker.Report`. A `prelude` is Python that each process runs first."""
    with tempfile.TemporaryDirectory(prefix="crewline-chaos-") as folder, ExitStack() as stack:
        storm = Storm(Path(folder), stack, kind, seed, prelude)
        storm.rage(kills, faults, kinds_of_kill)
        storm.calm_down(patience)
        return checker.check(storm)


class Storm:
    def __init__(self, folder, stack, kind, seed, prelude):
        self._disk, self._fillable = stack.enter_context(small_disk())
        self.postgres = stack.enter_context(Postgres(find_binaries(), self._disk)) if kind == "postgres" else None
        self.crew = crew = Crew(folder / "home", stack, quiet=True)
        self.random, self.struck, self.adrift = random.Random(seed), Counter(), set()
        self.owner, self.models, self._numbers = work.Owner(crew, self.random), work.Models(), itertools.count()
        url = self.postgres.create_database() if self.postgres else f"sqlite:///{self._disk}/crewline.db"
        crew.env["CREWLINE_DATABASE_URL"], crew.models.key = url, None
        crew.program = [sys.executable, "-c", PROGRAM.format(prelude)]
        crew.config |= {"schedules": {"min_interval": "1s"}, "budget": {"daily": 100_000, "task": 1000}}
        crew.config["money"] = {"command": ["/bin/sh", "-c", work.PAY], "daily_unattended": 100_000, "timeout": "5s"}
        crew.config["tasks"]["lease"] = f"{LEASE}s"
        for name, agent in crew.config["agents"].items():
            crew.script(name, self.models)
            agent["max_tasks"] = 3
        crew.save()
        self.database = stack.enter_context(closing(Database(url, load(crew.env).config)))
        self._roles, self._processes = ("run", "run", "worker") if self.postgres else ("run",), {}
        stack.callback(self._end_all)

    def rage(self, kills, faults, kinds_of_kill):
        self.crew.owner.say("/schedule every 3s jim Report the stock.")
        self._wait(lambda: self._read(db.schedules.count), 60)
        plan = [kinds_of_kill[at % len(kinds_of_kill)] for at in range(kills)] + list(faults) * max(1, kills // 25)
        self.random.shuffle(plan)
        for fault in plan:
            self._until_a_step_is_made()
            for _ in range(self.random.randint(1, 2)):
                self.owner.give()
            self._pass(self.random.uniform(0, 0.6))
            if getattr(self, fault)() is not False:
                self.struck[fault] += 1

    def calm_down(self, seconds):
        def is_over(tx):
            waiting = db.updates.count(tx, ~db.updates.c.handled) + db.outbox.count(tx, db.outbox.c.pending)
            waiting += db.payments.count(tx, db.payments.c.state.in_(("started", "unknown")))  # it may outlast its task
            return not (waiting or db.tasks.count(tx, tasks.OPEN) or db.schedules.count(tx, ~db.schedules.c.deleted))

        self.models.troubles.clear()
        self.crew.owner.say("/unschedule 1")
        self._wait(lambda: not self.crew.tg.unconfirmed and self._read(is_over), seconds)
        self._end_all()

    # Faults. One that did not get to strike returns False.

    def kill(self):
        return self._kill(self.random.choice(list(self._processes.values())))

    def kill_in_a_payment(self):
        (flag := self.crew.home / "kill-the-payer").touch()
        self.owner.give("small")
        self._wait(lambda: not flag.exists(), 40)
        with suppress(FileNotFoundError):
            flag.unlink()
            return False
        return True

    def kill_in_a_send(self):
        """Telegram takes a result, and its sender dies before it hears so."""

        def strike(params):
            if hit := _is_a_result(params):
                self.struck["further kills"] += sum(map(self._kill, self._services())) - 1
            return hit

        return self._with(self.crew.tg.swallow("sendMessage", when=strike))

    def freeze(self):
        """On Postgres, the process wakes with an answer in its hands, while another holds its task."""
        frozen = []

        def stop_the_asker(seen, name):
            key = seen.headers["authorization"].removeprefix("Bearer ")
            for process in (one for one in self._processes.values() if one.key == key):
                process.send_signal(signal.SIGSTOP)
                self.models.gates[name] = threading.Event()
                frozen.append((process, name, self._read(_claim_on, name) if self.postgres else None))
            return f"[DONE] {checker.STALE if self.postgres else work.result_of(name)}"

        self.models.troubles.appendleft(stop_the_asker)
        self.owner.give("frozen")
        if not self._wait(lambda: frozen, 40):
            return False
        process, name, claim = frozen[0]
        self._pass(LEASE + 0.5)
        self._wait(lambda: not self.postgres or self._read(_claim_on, name) not in (claim, None), 60)
        process.send_signal(signal.SIGCONT)
        self._pass(1)
        return self.models.gates.pop(name).set()

    def restart_postgres(self):
        return bool(self.postgres) and self.postgres.restart(self.random.choice(["fast", "immediate"]))

    def fill_the_disk(self):
        """It counts only if a write was refused. Without root, a limit on file sizes stands in for it on SQLite."""
        if self.postgres and not self._fillable:
            return False
        if not self.postgres:  # or the log would be reused in place, and need no room
            with closing(sqlite3.connect(self._disk / "crewline.db")) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        refusals = self._refusals()
        with self._no_room():
            for _ in range(3):
                self.owner.give()
            bitten = self._wait(lambda: self._refusals() > refusals, 15)
            self._pass(0.5)
        if self.postgres and self._read(db.projects.count) is None:
            self.postgres.restart("immediate")  # it stops by itself when it cannot write its log
        return bool(bitten)

    def telegram_outage(self):
        methods = ("getUpdates", "sendMessage", "editMessageText", "getMe", "answerCallbackQuery")
        faults = [self.crew.tg.fail(method, 502, times=None) for method in methods]
        self.owner.give()
        self._pass(2)
        for fault in faults:
            fault.release()
        return any(fault.reached.is_set() for fault in faults)

    def telegram_429(self):
        return self._with(self.crew.tg.fail("sendMessage", 429, retry_after=1, when=_is_a_result))

    def telegram_cut(self):
        self.crew.tg.swallow("getUpdates")
        return self._with(self.crew.tg.swallow("sendMessage", when=_is_a_result))

    def provider_outage(self):
        return self._outage(Fail(503, retry_after=0.1), kill=False)

    def kill_in_an_outage(self):
        return self._outage(Fail(500), kill=True)

    def kill_out_of_credit(self):
        return self._outage(Fail(402), kill=True)

    def provider_429(self):
        return self._trouble(Fail(429, retry_after=1))

    def provider_cut(self):
        return self._trouble(Cut())

    def _with(self, fault):
        self.owner.give("plain")
        self._wait(fault.reached.is_set, 40)
        fault.release()
        return fault.reached.is_set()

    def _trouble(self, *answers):
        self.models.troubles.extend(answers)
        self.owner.give("plain")
        return self._wait(lambda: not self.models.troubles, 40)

    def _outage(self, answer, kill):
        """Both providers fail until work waits on them. A process that is killed then is back before they are."""
        self.models.outage = answer
        try:
            for kind in ("plain", "peer", "parent"):
                self.owner.give(kind)
            struck = self._wait(lambda: self._read(db.tasks.count, db.tasks.c.waiting_on == "provider"), 40)
            if struck and kill:
                struck, calls = self.kill(), len(self.crew.models.requests)
                self._wait(lambda: len(self.crew.models.requests) > calls, 40)
            self._pass(1)
        finally:
            self.models.outage = None
        return struck

    @contextmanager
    def _no_room(self):
        if self._fillable:
            with (filler := self._disk / "filler").open("wb", buffering=0) as file, suppress(OSError):
                while file.write(bytes(1 << 20)):
                    pass
            yield
            filler.unlink()
        else:  # the log is a pipe to us, so the limit spares it
            ((_, process),) = self._processes.items()
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
            yield
            with suppress(ProcessLookupError):
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    def _refusals(self):
        return sum(self.log.count(words) for words in ("disk is full", "No space left", "disk I/O error"))

    # The supervisor, and the owner at the phone

    @property
    def log(self):
        return (self.crew.home / "log").read_text(errors="replace")

    def _until_a_step_is_made(self):
        """Or most faults would hit a process that is still starting."""
        self._pass(0)
        steps = self._read(db.steps.last)
        self.owner.give("plain")
        self._wait(lambda: self._read(db.steps.last) not in (steps, None), 40)

    def _pass(self, seconds):
        self._wait(lambda: False, seconds)

    def _wait(self, condition, seconds):
        end = time.monotonic() + seconds
        while True:
            for at, role in enumerate(self._roles):
                if at not in self._processes or self._processes[at].poll() is not None:
                    self._start(at, role)
            self.owner.decide()
            self.adrift |= set(self._read(checker.adrift) or ())
            if (held := condition()) or time.monotonic() >= end:
                return bool(held)
            time.sleep(0.1)

    def _start(self, at, role):
        if role == "worker" and not self._read(db.agents.count):
            return
        key = f"sk-loopback-process-{next(self._numbers)}"
        self.crew.env |= {"ANTHROPIC_API_KEY": key, "OPENAI_API_KEY": key}
        process = self.crew.popen([role], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        process.key, process.role, self._processes[at] = key, role, process
        (self.crew.home / "log").touch()
        threading.Thread(target=self._copy_log, args=(process.stdout,), daemon=True).start()

    def _copy_log(self, stream):
        with suppress(OSError), stream, (self.crew.home / "log").open("ab", buffering=0) as log:
            while chunk := os.read(stream.fileno(), 65536):
                log.write(chunk)

    def _services(self):
        return [process for process in self._processes.values() if process.role == "run"]

    def _kill(self, process):
        alive = process.poll() is None
        process.kill()
        process.wait()
        return alive

    def _end_all(self):
        for process in self._processes.values():
            self._kill(process)

    def _read(self, query, *arguments):
        with suppress(DBAPIError):
            return self.database.read(query, *arguments)


def _is_a_result(params):
    return "is DONE" in params["text"]


def _claim_on(tx, name):
    task, c = tasks.by_name(tx, "default", name), db.runs.c
    run = db.runs.last(tx, c.task_id == task.id, c.state == "running")
    return run and claims.Claim(run.id, run.fence)
