"""The chat in a terminal: the same cards, with numbered buttons."""

import asyncio
import secrets
from dataclasses import replace
from itertools import count

from rich.console import Console
from rich.text import Text

from orchestrator.chat import buttons, intake
from orchestrator.chat.card import Card
from orchestrator.chat.courier import Courier, Outlet, Parcel
from orchestrator.chat.incoming import Incoming
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import places
from orchestrator.ledger.team.authority import Sender
from orchestrator.ledger.work import claims, provider_waits
from orchestrator.protocol import keys
from orchestrator.protocol.text import visible
from orchestrator.settings.load import Settings
from orchestrator.store import schema as db
from orchestrator.store.schema import Place, Post
from orchestrator.store.states import Mode, RunState, TaskState, View
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

SETTLE_SECONDS = 0.05


class Terminal(Outlet[Card]):
    """Types and prints in the home chat, so whatever it leaves undelivered goes to Telegram when that runs next."""

    name = "console"

    def __init__(self, settings: Settings, store: Store, sender: Sender) -> None:
        self._store, self._sender, self._redact, self._project = store, sender, settings.redact, settings.project
        self._screen = Console(soft_wrap=True, highlight=False)
        self.courier = Courier(store, self, settings)
        self._chat = secrets.token_hex(4)  # each console is a new chat, which shows nothing of an earlier one
        self._started: set[int] = set()  # the cards that have said ACK
        self._told: dict[int, int] = {}  # by card, the lines of its story that have been printed
        # A number is never used again, so a card that arrives while one is typed cannot take the tap.
        self._numbers = count(1)
        self.buttons: dict[str, tuple[str, str, int]] = {}  # number: label, data, place

    def print(self, text: str, style: str = "") -> None:
        self._screen.print(Text(visible(self._redact(text).replace("\t", "    ").replace("\u200d", "")), style))

    async def type(self, line: str) -> None:
        if button := self.buttons.get(line.strip()):
            _, data, at = button
            self.print(await self._store.write(lambda tx: buttons.press(tx, db.places.get(tx, at), self._sender, data)))
        elif line.strip().isdecimal():
            self.print(f"There is no button {line.strip()}. /approvals shows what waits, with buttons.")
        elif line.strip():
            text = self._redact(hidden := keys.hide(line, self._redact))
            if hidden != line:
                self.print(f"{keys.WARNING}. {keys.ADVICE}")
                if keys.is_all(hidden):
                    return
            await self._store.write(
                lambda tx: intake.receive(tx, Incoming(places.home(tx, self._project), self._sender, text))
            )

    def address(self, tx: Tx, place: Place) -> tuple[str, str]:
        return self._chat, ""

    def split(self, parcel: Parcel, card: Card) -> list[tuple[Card, str]]:
        # A task's Stop and Details would only use up numbers here: /cancel and /task do the same.
        return [(replace(card, buttons=()) if parcel.row.view is View.TASK else card, str(parcel.row.version))]

    async def put(self, parcel: Parcel, piece: Card, post: Post | None) -> str:
        """Print a card. In place of an edit, a task's start gets a line, and so does each turn of its story."""
        row, started = parcel.row, piece.title.endswith(TaskState.ACK)
        if post is None or row.view in (View.LIST, View.WORKSPACE) or (row.view is View.STUCK and piece.buttons):
            self._show(piece, row.place_id)
        else:
            if started and row.id not in self._started:
                self.print(piece.title, "dim")
            for line in piece.story[self._told.get(row.id, 0) :]:
                self.print(line)
        if piece.story:
            self._told[row.id] = len(piece.story)
        if started:
            self._started.add(row.id)
        return str(row.id)

    async def recover(self, parcel: Parcel, error: Exception) -> bool:
        if isinstance(error, OSError):  # the terminal is gone, which is not the message's fault
            raise error
        return False

    async def settle(self) -> None:
        """Show everything, until all that is left waits for a person."""
        while await self._store.read(_under_way):
            await self.courier.flush()
            await asyncio.sleep(SETTLE_SECONDS)
        await self.courier.flush()

    def _show(self, card: Card, place_id: int) -> None:
        if card.title:
            self.print(card.title, "bold")
        if body := "\n".join(filter(None, (card.text, card.prose))):
            self.print("\n".join(f"   {line}".rstrip() for line in body.split("\n")) if card.title else body)
        for file in card.files:
            self.print(f"   ({file.name}, {len(file.content):,} bytes, is in the workspace)", "dim")
        labels = []
        for button in (button for row in card.buttons for button in row):
            self.buttons[number := str(next(self._numbers))] = button.label, button.data, place_id
            labels.append(f"[{number}] {button.label}")
        if labels:
            self.print("   " + "  ".join(labels), "bold cyan")


def _under_way(tx: Tx) -> bool:
    ours = tx.config.own_agents
    on = [project.name for project in db.projects.all(tx, db.projects.c.mode != Mode.PAUSED)]
    r, t = db.runs.c, db.tasks.c
    working = db.runs.all(tx, runs.LIVE, r.state != RunState.WAITING, r.agent.in_(ours), r.project.in_(on))
    retrying = db.tasks.count(tx, t.state == TaskState.BLOCKED, t.waiting_on.is_(None), t.project.in_(on))
    if retrying or provider_waits.may_resume_soon(tx):
        return True
    return any(run.state is RunState.RUNNING or not claims.is_held_back(tx, run) for run in working)
