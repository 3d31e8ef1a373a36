"""`crewline demo --board`: the real service and its board in a temporary home, with agents that follow a script."""

import asyncio
import json
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import typer

from orchestrator.agents.providers.base import Reply, Request, ToolCall, ToolResult, Usage
from orchestrator.ledger.owner import control, scheduling, work
from orchestrator.ledger.owner.credentials import sign_in
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import DEFAULT_PROJECT
from orchestrator.service import loops
from orchestrator.settings.load import Settings, load
from orchestrator.store import schema as db
from orchestrator.store.database import Database
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

OWNER = Asker(Sender("the demo's owner", Rank.OWNER), DEFAULT_PROJECT)
ROLES = {"jim": "Leads the team, and does the buying", "clawdy": "Looks things up", "scribe": "Writes for customers"}
AGENT = """
[agents.{name}]
role = "{role}"
model = "openai-chat:scripted"
price = {{ input = 3, output = 15 }}
tools = ["files", "spend", "memory"]
calls_per_minute = 1000
"""
CONFIG = """
[tasks]
retry_delay = "0.1s"

[backup]
daily = false

[budget]
monthly = 40

[money]
monthly_unattended = 300
command = [{python}, "-S", "-c", "input()"]
"""
STEP_SECONDS = 5
NEW_TASK_SECONDS = 12
MOST_TASKS = 300
COMPARISON = """Nordic Fasteners is cheapest for the usual order, by **$41 a month**.

## The usual order

| Supplier | Bolts | Nuts | A month |
| --- | --: | --: | --: |
| Nordic Fasteners | $0.11 | $0.07 | $412 |
| Acme Supply | $0.12 | $0.08 | $453 |
| Bolt & Co | $0.14 | $0.06 | $470 |

- Nordic needs five days to deliver, and Acme two.
- Bolt & Co's list is from March, and may be out of date."""

Step = str | tuple[str, dict[str, Any]]  # a reply, or a tool call


def _status(text: str) -> Step:
    return "report_status", {"text": text}


def _buying(amount: str, payee: str, purpose: str) -> list[Step]:
    return [("spend", {"amount": amount, "payee": payee, "purpose": purpose}), "[DONE] {answer}"]


# By name: the agent, what it is asked, and what it does.
SCRIPTS: dict[str, tuple[str, str, list[Step]]] = {
    "orders": ("clawdy", "Check the new orders.", [_status("Read the orders."), "[DONE] All 14 are paid."]),
    "replies": ("scribe", "Answer the reviews.", [_status("Two of three."), "[DONE] Three drafts are ready."]),
    "stock": ("jim", "Count what is running low.", [_status("Counting shelf B."), "[DONE] Only the M6 bolts are low."]),
    "domain": ("jim", "Renew the domain.", _buying("12.00", "Example Domains", "a year of example.com")),
    "labels": ("jim", "Buy shipping labels.", _buying("18.50", "Example Post", "50 labels")),
    "dataset": ("clawdy", "Get the price history.", _buying("35.00", "Example Data", "the price history")),
    "photo": ("scribe", "Get a photo for the front page.", _buying("9.00", "Example Photos", "one licence")),
    "suppliers": (
        "clawdy",
        "Compare the three suppliers' price lists, and tell me who is cheapest.",
        [
            _status("All three lists are read."),
            ("write_file", {"path": "prices.csv", "content": "supplier,month\nNordic,412\nAcme,453\nBolt & Co,470\n"}),
            ("send_file", {"path": "prices.csv", "caption": "The monthly totals"}),
            ("remember", {"text": "Nordic Fasteners needs five days to deliver."}),
            f"[DONE] {COMPARISON}",
        ],
    ),
    "server": ("jim", "Renew the server.", _buying("100.00", "Example Hosting", "a year of hosting")),
    "newsletter": (
        "scribe",
        "Write this month's newsletter.",
        [
            ("ask", {"question": "Which tone should the newsletter have?", "choices": ["Playful", "Plain"]}),
            "[DONE] It is written. {answer}",
        ],
    ),
    "invoices": ("jim", "Download last month's invoices.", ["[BLOCKED] The supplier's portal asks for a login code."]),
}
ROUTINE = ("orders", "replies", "stock")
WEEK = (  # oldest day first
    ("orders", "domain"),
    ("replies",),
    ("stock", "dataset", "orders"),
    ("photo",),
    ("orders", "replies"),
    ("labels", "stock"),
)
TODAY = ("suppliers", "server", "newsletter", "invoices")


class Play:
    """The demo's time. The past week goes by at once, and today's work takes long enough to be watched."""

    def __init__(self) -> None:
        self.days_ago, self.step_seconds = len(WEEK), 0

    def now(self) -> datetime:
        return datetime.now(UTC) - timedelta(days=self.days_ago)

    async def complete(self, request: Request) -> Reply:
        await asyncio.sleep(self.step_seconds)
        first, last = request.turns[0].text, request.turns[-1]
        taken = sum(isinstance(turn, Reply) for turn in request.turns)
        usage = Usage(input=14_000 + 9_000 * taken, output=600)
        if not first.startswith("[TASK:") and "PROPOSE:" in first:
            return Reply("APPROVED: the task needs it, and the price is fair.", usage=usage)
        name = first.removeprefix("[TASK:").partition("]")[0]
        steps = SCRIPTS[name][2] if name in SCRIPTS else [_status("Under way."), "[DONE] A script has nothing to add."]
        if isinstance(step := steps[min(taken, len(steps) - 1)], str):
            answer = last.text.partition(". ")[0].rstrip(".") if isinstance(last, ToolResult) else ""
            return Reply(step.replace("{answer}", f"{answer}."), usage=usage)
        return Reply("", (ToolCall(str(taken), step[0], json.dumps(step[1])),), usage=usage)

    async def close(self) -> None:
        """It holds nothing."""


class ScriptedOwner:
    name = "demo"

    def __init__(self, play: Play, settings: Settings, store: Store) -> None:
        self._play, self._store, self._port = play, store, settings.port

    async def run(self) -> None:
        typer.echo("This is the real Crewline, but its agents are scripted. No model is called, and no money moves.")
        for names in (*WEEK, TODAY):
            for name in names:
                await self._store.write(_give, name)
            await self._until(_rests)
            self._play.days_ago = max(self._play.days_ago - 1, 0)
        self._play.step_seconds = STEP_SECONDS
        await self._store.write(_plan_ahead)
        link = await self._store.write(sign_in.make_board_link, OWNER)
        typer.echo(f"Open this link, which works once. Ctrl-C ends the demo.\n\nhttp://127.0.0.1:{self._port}{link}")
        for name in islice(cycle(ROUTINE), MOST_TASKS):
            with suppress(CrewlineError):  # the last of that name may be open still
                await self._store.write(_give, name)
            await asyncio.sleep(NEW_TASK_SECONDS)
        await asyncio.Event().wait()

    async def _until(self, holds: Callable[[Tx], bool]) -> None:
        watch = self._store.watch(db.tasks, db.approvals)
        while not await self._store.read(holds):
            await watch.wait()


def _give(tx: Tx, name: str) -> None:
    agent, text, _ = SCRIPTS[name]
    work.add_task(tx, OWNER, text, agent, name)


def _rests(tx: Tx) -> bool:
    """Whether every open task waits for the owner."""
    status = control.show_status(tx, OWNER)
    return status.open_tasks == len(status.needs_you)


def _plan_ahead(tx: Tx) -> None:
    work.add_task(tx, OWNER, "Design the flyers for the spring sale.", "scribe", "flyers", start="tomorrow")
    shop = scheduling.add_schedule(tx, OWNER, "every weekday at 8:00", "Test the shop.", "jim", True)
    scheduling.run_schedule(tx, OWNER, str(shop.id))
    scheduling.add_schedule(tx, OWNER, "every Monday at 9:00", "Sum up last week's sales.", "clawdy")
    scheduling.remind(tx, OWNER, "Friday", "Call the bank.")


def run_demo() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:  # a real Crewline may have the usual port
        port = probe.getsockname()[1]
    agents = "".join(AGENT.format(name=name, role=role) for name, role in ROLES.items())
    with tempfile.TemporaryDirectory(prefix="crewline-demo-") as folder:
        config = agents + CONFIG.format(python=json.dumps(sys.executable, ensure_ascii=False))
        (Path(folder) / "crewline.toml").write_text(config, encoding="utf-8")
        settings, play = load({"CREWLINE_HOME": folder, "ACP_BRIDGE_PORT": str(port)}), Play()
        settings.workspace.mkdir()
        with closing(Database(settings.database_url, settings.config, play.now)) as database:
            asyncio.run(loops.serve(settings, database, [partial(ScriptedOwner, play)], connect=lambda *_: play))
