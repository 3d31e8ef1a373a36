"""The ledger and the chat on a real database, stepped by hand with an explicit clock. No worker and no network."""

import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

from orchestrator.chat import buttons, intake
from orchestrator.chat.card import Card
from orchestrator.chat.cards import cards
from orchestrator.chat.incoming import Incoming
from orchestrator.gateways.operations import OPERATIONS
from orchestrator.gateways.operations.base import Invocation, act
from orchestrator.ledger.journal import outbox
from orchestrator.ledger.money import gate
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.runs import runs
from orchestrator.ledger.talk import model_replies
from orchestrator.ledger.team import places, projects
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.ledger.upkeep import startup, sweep
from orchestrator.ledger.work import claims, tasks
from orchestrator.protocol.amounts import parse_money
from orchestrator.protocol.times import parse_duration
from orchestrator.settings.config import Config
from orchestrator.store import schema as db
from orchestrator.store.database import Database
from orchestrator.store.states import RunKind, Via
from tests.support.thrift import share_statements, skip_syncing

OWNER = Sender("Owner (1)", Rank.OWNER)
TEAM = {"jim": {"model": "anthropic:claude-sonnet-5-5"}, "clawdy": {"model": "openai:gpt-6.1-terra"}}


@dataclass
class Shown:
    row: db.Outgoing
    card: Card

    @property
    def text(self):
        return "\n".join(filter(None, (self.card.title, self.card.text, self.card.prose)))

    @property
    def buttons(self):
        return {button.label: button.data for line in self.card.buttons for button in line}


class Desk:
    def __init__(self, url, **config):
        self.url, self.now = url, datetime(2026, 12, 1, 9, tzinfo=UTC)
        self.database = Database(url, Config(), clock=lambda: self.now)
        share_statements(self.database)
        skip_syncing(self.database)
        self.write, self.read = self.database.write, self.database.read
        self._shown, self._claims = {}, []
        self.configure(**config)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.database.close()

    def configure(self, **config):
        """Restart with these settings. Leases are long unless a test is about them."""
        config["tasks"] = {"lease": "100d", **config.get("tasks", {})}
        self.database.config = Config.model_validate({"agents": TEAM, **config})
        self.write(startup.start_up)

    def advance(self, duration):
        """Let time pass, sweeping at each deadline on the way."""
        end = self.now + parse_duration(duration)
        while (wait := self.read(sweep.time_to_next)) is not None and self.now + wait <= end:
            self.now = max(self.now, self.now + wait)
            self.write(sweep.sweep)
        self.now = end

    # The owner

    def say(self, text, reply_to=None, sender=OWNER, quoted=False):
        """Type in the chat. Returns the text of the messages that this adds."""
        before = len(self.chat)
        row = reply_to and reply_to.row
        self.write(lambda tx: intake.receive(tx, Incoming(places.place(tx), sender, text, row, quoted)))
        return "\n\n".join(shown.text for shown in self.chat[before:])

    def tap(self, shown, label, sender=OWNER):
        (data,) = (data for text, data in shown.buttons.items() if label in text)
        return self.write(lambda tx: buttons.press(tx, places.place(tx), sender, data))

    @property
    def chat(self):
        """Every message so far, as it now reads."""

        def deliver(tx):
            while found := outbox.next_for(tx, "desk", by_priority=False):
                self._shown[found[0].id] = Shown(found[0], cards.draw(tx, found[0]))
                outbox.delivered(tx, found[0])

        self.write(deliver)
        return list(self._shown.values())

    def messages(self, *words):
        return [shown for shown in self.chat if all(word in shown.text for word in words)]

    def message(self, *words):
        """The newest message that has all these words."""
        found = self.messages(*words)
        assert found, f"{words} not in:\n" + "\n--\n".join(shown.text for shown in self.chat)
        return found[-1]

    # The agents

    def claim(self, agent, kind=RunKind.TASK):
        """The agent's next run of this kind, or None."""
        external = self.database.config.agents[agent].external
        self._claims += self.write(claims.claim, [agent], leased=not external)
        for claim, run in self._claims:
            if (run.agent, run.kind) == (agent, kind):
                self._claims.remove((claim, run))
                return claim if self.read(runs.holding, claim) else self.claim(agent, kind)
        return None

    def start(self, name="job", agent="jim", text="Do the job."):
        """Give a task, and claim it for its agent."""
        self.say(f"@{agent} [TASK:{name}] {text}")
        return self.claim(agent)

    def reply(self, claim, text):
        self.write(model_replies.hear, claim, text)

    def news(self, claim):
        """What the agent would be told before its next model call."""
        return "\n".join(m.text for m in self.write(lambda tx: runs.take_unread(tx, runs.held(tx, claim))))

    def spend(self, claim, amount, call="1", payee="Acme", purpose="supplies"):
        return self.write(gate.spend, claim, call, gate.Spend(parse_money(amount, "USD").cents, payee, purpose))

    def call(self, agent, operation, via=Via.TOKEN, project=projects.DEFAULT_PROJECT, /, **arguments):
        """An outside agent's call."""
        return self.write(act, Invocation(lambda _: Caller(project, agent, via), OPERATIONS[operation], arguments))

    def mail(self, agent, room=""):
        return [one["text"] for one in self.call(agent, "read_messages", room=room)["messages"]]

    def task(self, name="job"):
        return self.read(tasks.find, projects.DEFAULT_PROJECT, name)

    def rows(self, table):
        return self.read(table.all)


@cache
def migrated(url):
    """A database to copy, which is quicker than migrating a new one for each test."""
    Database(url, Config()).close()
    return url


def copy_of_sqlite(tmp_path_factory):
    blank = migrated(f"sqlite:///{tmp_path_factory.getbasetemp()}/blank.db").removeprefix("sqlite:///")
    return f"sqlite:///{shutil.copy(blank, tmp_path_factory.mktemp('db'))}"
