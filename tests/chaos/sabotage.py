"""Promises broken on purpose, to show that the checker notices. Each is Python that the processes run first."""

from dataclasses import dataclass

from tests.chaos import storm


@dataclass(frozen=True)
class Sabotage:
    code: str
    kinds_of_kill: tuple = ("kill",)
    kills: int = 0
    faults: tuple = ()
    database: str = "sqlite"

    def run(self, seed):
        return storm.run(self.database, seed, self.kills, self.faults, self.kinds_of_kill, self.code, patience=15)


SABOTAGES = {
    "no accepted message is lost": Sabotage(
        """
from orchestrator.ledger.journal import updates
store = updates.store
updates.store = lambda tx, source, got: store(tx, source, {k: v for k, v in got.items() if "-2]" not in str(v)})
""",
        kills=1,
    ),
    "no task is left open": Sabotage(
        """
from orchestrator.ledger.runs import runs
from orchestrator.ledger.work import claims
claims._resume_later = lambda tx, run: runs.move(tx, run, runs.RunState.ENDED)
""",
        ("kill_in_a_payment",),
        kills=1,
    ),
    "no stale holder wins": Sabotage(
        """
from orchestrator.ledger.runs import runs
from orchestrator.ledger.work import claims
from orchestrator.store import schema as db
runs.holding = lambda tx, claim: db.runs.first(tx, db.runs.c.id == claim.run_id, db.runs.c.state == "running")
claims.lost = lambda tx, claims: {claim for claim in claims if not runs.holding(tx, claim)}
""",
        faults=("freeze",),
        database="postgres",
    ),
    "no payment runs twice": Sabotage(
        """
from orchestrator.ledger.money import gate
gate._after_start = lambda tx, run, approval, payment: gate.Go(payment)
""",
        ("kill_in_a_payment",),
        kills=1,
    ),
    "every result is delivered": Sabotage(
        """
from orchestrator.ledger.journal import outbox
from bot import delivery
async def give_up(self, parcel, error):
    if not isinstance(error, delivery.RetryAfter):
        return await recover(self, parcel, error)
    await self._store.write(outbox.delivered, parcel.row)
    return True
recover, delivery.TelegramOutlet.recover = delivery.TelegramOutlet.recover, give_up
""",
        faults=("telegram_429",),
    ),
}
