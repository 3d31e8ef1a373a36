"""A desk with short words for money. Nothing is really run: a payment that the gate lets go is reported at once."""

import pytest

from orchestrator.ledger.money import payments
from orchestrator.ledger.runs import outcomes
from orchestrator.ledger.upkeep import restoring
from orchestrator.settings.config import Config
from orchestrator.store import copying
from orchestrator.store import schema as db
from orchestrator.store.database import Database
from orchestrator.store.states import PaymentState, RunKind
from tests.support.desk import TEAM, Desk, copy_of_sqlite

EVERYONE = {**TEAM, "coder": {"command": ["coder"]}, "remote": {"external": True}}


class Backup:
    """A second database, which a desk's is saved to and restored from as `crewline restore` does it."""

    def __init__(self, desk, url):
        self.desk, self.copy, self.made_at = desk, Database(url, Config()), None

    def save(self):
        self.made_at = self.desk.now
        self.copy.write(self._fill, self.copy, self.desk.database)

    def restore(self):
        self.desk.write(restoring.restore, self.made_at, lambda tx: self._fill(tx, self.desk.database, self.copy))

    def close(self):
        self.copy.close()

    @staticmethod
    def _fill(tx, target, source):
        source.read(lambda old: copying.replace(old, source.backend, tx, target.backend))


class Till(Desk):
    def configure(self, money=None, agents=EVERYONE, **config):
        super().configure(money={"command": ["./pay"], **(money or {})}, agents=agents, **config)

    def pay(self, claim, amount, call="1", outcome=PaymentState.PAID, **details):
        """True if the payment ran."""
        verdict = self.spend(claim, amount, call, **details)
        if isinstance(verdict, outcomes.Go):
            self.write(payments.finish, verdict.payment.id, outcome, "")
        return isinstance(verdict, outcomes.Go)

    def verdict(self, text, agent="clawdy"):
        self.reply(self.claim(agent, RunKind.VERDICT), text)

    def decide(self, label):
        """Tap the newest card that has this button."""
        return self.tap([shown for shown in self.chat if any(label in text for text in shown.buttons)][-1], label)

    def retry(self, claim, agent="jim"):
        """Block, and claim what follows."""
        self.reply(claim, "[BLOCKED] Stuck.")
        self.advance("5s")
        return self.claim(agent)

    @property
    def asked(self):
        """The newest request."""
        return self.rows(db.approvals)[-1]

    @property
    def states(self):
        return [payment.state for payment in self.rows(db.payments)]


@pytest.fixture(name="till")
def till_fixture(tmp_path_factory):
    """On SQLite alone, for speed. The money machine and the races take the same rules to Postgres."""
    with Till(copy_of_sqlite(tmp_path_factory)) as till:
        yield till
