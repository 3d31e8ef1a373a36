"""The real ledger, worker and courier on a clock that jumps to the next event whenever all work is at rest."""

import asyncio
import json
import os
import sqlite3
import tempfile
import time
from contextlib import AsyncExitStack, closing, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

from orchestrator.agents.worker import Worker
from orchestrator.chat import buttons, intake
from orchestrator.chat.courier import Courier
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.team import places
from orchestrator.ledger.upkeep import startup, sweep
from orchestrator.ledger.work import claims, tasks
from orchestrator.settings.load import load
from orchestrator.store import schema as db
from orchestrator.store.database import Database
from orchestrator.store.states import RunState
from orchestrator.store.writer import Store
from tests.month import plan, report, world
from tests.support.crew import toml
from tests.support.desk import OWNER

TOOLS = {"tools": ["read_file", "write_file", "spend"], "calls_per_minute": 1000}  # the governor sleeps in real time
SPARE = {"model": "openai-chat:spare", "base_url": f"http://{plan.PROVIDERS[2]}", "price": {"input": 1, "output": 4}}
CONFIG = {
    "timezone": plan.ZONE.key,
    "agents": {
        "jim": {"model": "anthropic:claude-sonnet-5-5", **TOOLS},
        "clawdy": {"model": "openai:gpt-6.1-terra", **TOOLS},
        "books": {"model": "anthropic:claude-sonnet-5-5", "backup": "jim", "fallback": [SPARE], **TOOLS},
    },
    "tasks": {"lease": "100d"},  # it is renewed in real time
    "money": {"command": ["/bin/sh", "-c", "cat >> payments.jsonl"], "monthly_unattended": 1500},
    "budget": {"monthly": 100},
}
FIRST_KEY = "sk-month-first-0123456789"
TAPS = ("Approve", "Cancel all", "Cancel")
REST_SECONDS = 30


def run(seed, short=False):
    """Returns a `report.Report`."""
    with tempfile.TemporaryDirectory(prefix="crewline-month-") as home:
        month = Month(Path(home), plan.draw(seed, short))
        with closing(month.database):
            asyncio.run(month.live())
            return report.make(month)


class Month:
    def __init__(self, home, planned):
        self.home, self.plan, self.now = home, planned, planned.start
        self.phone, self.calls, self.questions, self.revoked_keys = world.Phone(self), [], 0, set()
        self.restarts, self.set_up_messages, self.sizes, self.delays = 0, 0, [], []
        self._sleepers, self._unresolved, self._holding_work = {}, list(planned.incidents), []
        (home / "crewline.toml").write_text(toml(CONFIG))
        self._save_keys(FIRST_KEY)
        settings = self._settings()
        self.database = Database(settings.database_url, settings.config, clock=lambda: self.now)

    async def live(self):
        await self._start()
        try:
            for command in plan.SCHEDULES:
                await self._say(command)
            await self._pass_until(self.now)
            self.set_up_messages = len(self.phone.messages)
            self.sizes.append(self._size())
            for at, name, *arguments in self.plan.events:
                await self._pass_until(at)
                await getattr(self, name)(*arguments)
            await self._pass_until(self.plan.end)
            await self.visit()
            await self._pass_until(self.plan.end + timedelta(minutes=30))
            self._time_recoveries(waiting=())  # what still waits has waited until now
            self.sizes.append(self._size())
        finally:
            await self._stop()

    # The plan's events

    async def give(self, name, agent):
        review = "reviewer=" + ("clawdy" if agent != "clawdy" else "jim") if name.startswith("reviewed") else ""
        await self._say(f"@{agent} [TASK:{name}] {review} Do this job.")

    async def ask(self):
        self.questions += 1
        await self._say("How is it going?")

    async def visit(self):
        """The owner decides what is on the phone, and cures only what a message has named."""
        for message in list(self.phone.messages):
            offered = {button.label: button.data for line in message.card.buttons for button in line}
            for data in [data for tap in TAPS for label, data in offered.items() if label.startswith(tap)][:1]:
                await self._store.write(lambda tx, data=data: buttons.press(tx, places.place(tx), OWNER, data))
                await self._pass_until(self.now)
        titles = [message.card.title for message in self.phone.messages]
        for incident in self.plan.incidents:
            words = {"empty": "out of credit", "revoked": "refuses the key"}.get(incident.kind)
            if words and incident.is_on(self.now) and any(words in title for title in titles):
                incident.end = self.now
                if incident.kind == "revoked":
                    self.revoked_keys.add(FIRST_KEY)
                    self._save_keys("sk-month-second-9876543210")

    async def restart(self, how):
        await self._stop(kill=how == "kill")
        self.restarts += 1
        await self._start()

    # What the world asks

    async def sleep(self, duration):
        self._sleepers[waking := asyncio.get_running_loop().create_future()] = self.now + duration
        self._watch.ring()
        try:
            await waking
        finally:
            self._sleepers.pop(waking, None)

    def is_idle(self):
        return not self.questions and not self.database.read(db.tasks.first, tasks.OPEN)

    def payees(self):
        return [payment["payee"] for payment in self.payments()]

    def payments(self):
        file = self.home / "payments.jsonl"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    # The clock

    async def _pass_until(self, end):
        while True:
            timer, waiting = await self._come_to_rest()
            self._time_recoveries(waiting)
            if timer is not None and timer <= timedelta():
                await self._store.write(sweep.sweep)
                continue
            if self._posted.take():
                await self._courier.flush()
            if self.now >= end:
                return
            ends = [one.end for one in self.plan.incidents if one.end and one.end > self.now]
            self.now = min([end, *ends, *self._sleepers.values(), *([self.now + timer] if timer else [])])
            for waking in [waking for waking, at in self._sleepers.items() if at <= self.now]:
                del self._sleepers[waking]
                waking.set_result(None)

    async def _come_to_rest(self):
        """Wait until every run that is held sleeps on this clock, and the worker has nothing more to claim."""
        patience = time.monotonic() + REST_SECONDS
        while not (rest := await self._store.write(self._rest, len(self._sleepers))):
            assert not self._working.done(), self._working.exception()
            assert time.monotonic() < patience, f"The work did not come to rest at {self.now}."
            await self._watch.wait(0.05)
        return rest

    def _rest(self, tx, sleepers):
        live = db.runs.all(tx, db.runs.c.state.in_((RunState.READY, RunState.RUNNING, RunState.WAITING)))
        states = [run.state for run in live]
        if states.count(RunState.RUNNING) != sleepers or (RunState.READY in states and _can_claim(tx)):
            return None
        awaited = [db.outages.get(tx, one) for run in live for one in run.outages or ()]
        return sweep.time_to_next(tx), {outage.address for outage in awaited}

    def _time_recoveries(self, waiting):
        """From the end of an incident until no run waits on its provider, where one did."""
        for incident in [one for one in self._unresolved if one.end and one.end <= self.now]:
            self._unresolved.remove(incident)
            if incident.provider in waiting:
                self._holding_work.append(incident)
        for incident in [one for one in self._holding_work if one.provider not in waiting]:
            self._holding_work.remove(incident)
            self.delays.append((self.now - incident.end).total_seconds())

    # The service

    async def _start(self):
        self._stack, settings = AsyncExitStack(), self._settings()
        self._store = await self._stack.enter_async_context(Store(self.database))
        self._watch, self._posted = self._store.watch(db.runs), self._store.watch(db.outbox)
        self._courier = Courier(self._store, self.phone, settings)
        await self._store.write(startup.start_up, alone=True)
        await self._store.write(sweep.sweep)  # it takes up what a kill has left behind
        self._working = asyncio.create_task(Worker(self._store, settings, partial(world.Provider, self)).run())

    async def _stop(self, kill=False):
        """A kill closes the store first, so that the worker gives nothing back."""
        if kill:
            await self._stack.aclose()
        self._working.cancel()
        with suppress(asyncio.CancelledError, RuntimeError):
            await self._working
        await self._stack.aclose()

    async def _say(self, text):
        await self._store.write(lambda tx: intake.receive(tx, Incoming(places.place(tx), OWNER, text)))

    def _settings(self):
        return load({"CREWLINE_HOME": str(self.home), "HOME": str(self.home), "PATH": os.defpath})

    def _save_keys(self, openai):
        (self.home / ".env").write_text(f"ANTHROPIC_API_KEY=sk-month-anthropic-0123456789\nOPENAI_API_KEY={openai}\n")

    def _size(self):
        with closing(sqlite3.connect(self.home / "crewline.db")) as connection:
            return connection.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()[0]


class _Undo(Exception):
    pass


def _can_claim(tx):
    with suppress(_Undo), tx.savepoint():
        touched, claimed = set(tx.touched), claims.claim(tx, tx.config.own_agents)
        raise _Undo
    tx.touched.intersection_update(touched)
    return bool(claimed)
