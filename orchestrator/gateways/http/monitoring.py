"""/health and /metrics. Both are read from the database, so any one service speaks for all."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from sqlalchemy.exc import DBAPIError

from orchestrator.gateways.http.guard import STRANGERS, Guard, bears
from orchestrator.gateways.operations.base import Unauthorized
from orchestrator.ledger.money import reports
from orchestrator.ledger.runs import approvals
from orchestrator.ledger.upkeep import health
from orchestrator.ledger.work import tasks
from orchestrator.protocol.amounts import decimal_text
from orchestrator.store import schema as db
from orchestrator.store.states import Mode, RunState, Wait
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

ANSWER_SECONDS = 5
LOOPBACK = ("127.0.0.1", "::1", "localhost")
MEANINGS = {
    "tasks_open": "Tasks that are not DONE or CANCELLED",
    "tasks_stuck": "Tasks that wait for the owner",
    "runs_running": "Runs that an agent is at work on",
    "approvals_pending": "Requests that wait for a decision",
    "paused": "1 while the project is paused",
    "paid_today_dollars": "Payments in dollars that have left today, or may have",
    "model_cost_today_dollars": "Model cost today",
}


@dataclass(frozen=True)
class Reading:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def add_routes(app: FastAPI, guard: Guard) -> None:
    store, http, token = guard.store, guard.settings.config.http, guard.settings.env.get("CREWLINE_METRICS_TOKEN")

    @app.get("/health", include_in_schema=False)
    async def is_healthy() -> Response:
        """Anyone may ask, so it names the parts and no more."""
        with guard.admitted("(health)"):
            failing = await _failing(store)
        return JSONResponse({"ok": not failing, "failing": failing}, 503 if failing else 200)

    @app.get("/metrics", include_in_schema=False)
    async def metrics(request: Request) -> Response:
        local = http.host in LOOPBACK and not http.url
        if not (bears(request, token) if token else local):
            guard.count(STRANGERS)
            raise Unauthorized("Set CREWLINE_METRICS_TOKEN, and send it as a bearer token.")
        with guard.admitted("(metrics)"):
            healthy = GaugeMetricFamily("crewline_healthy", "1 while /health answers 200", not await _failing(store))
            found = await guard.read(lambda tx: list(_metrics(tx)))
        reading = Reading([healthy, *found, *ProcessCollector(registry=None).collect()])
        return Response(generate_latest(reading), media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _failing(store: Store) -> list[str]:
    """The parts that fail. It takes a turn to write, since a database that is locked or full can still be read."""
    with suppress(TimeoutError, DBAPIError):
        async with asyncio.timeout(ANSWER_SECONDS):
            return await store.write(health.failing)
    return ["database"]


def _metrics(tx: Tx) -> Iterator[Metric]:
    unsent = db.outbox.count(tx, db.outbox.c.pending)
    yield GaugeMetricFamily("crewline_outbox_pending", "Messages that wait for the chat", unsent)
    gauges = [GaugeMetricFamily(f"crewline_{name}", meaning, labels=["project"]) for name, meaning in MEANINGS.items()]
    paid = GaugeMetricFamily("crewline_paid_today", "Today's payments, by currency", labels=["project", "currency"])
    for project in db.projects.all(tx):
        still_open, today = (db.tasks.c.project == project.name, tasks.OPEN), reports.today(tx, project.name)
        payments = today.in_other_currencies | {today.currency: today.payments}
        values = (
            db.tasks.count(tx, *still_open),
            db.tasks.count(tx, *still_open, db.tasks.c.waiting_on == Wait.OWNER),
            db.runs.count(tx, db.runs.c.state == RunState.RUNNING, db.runs.c.project == project.name),
            len(approvals.pending(tx, project.name)),
            project.mode is Mode.PAUSED,
            payments.get("USD", 0) / 100,
            today.cost / 1_000_000,
        )
        for gauge, value in zip(gauges, values, strict=True):
            gauge.add_metric([project.name], value)
        for currency, cents in payments.items():
            paid.add_metric([project.name, currency], float(decimal_text(cents, currency)))
    yield from (*gauges, paid)
