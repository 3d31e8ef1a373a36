"""One process of a race. Each line of input is a round, in which all of its claims ask at the same moment."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from orchestrator.ledger.money import budgets, gate
from orchestrator.ledger.runs.runs import Claim
from orchestrator.settings.config import Config
from orchestrator.store.database import Database


def ask(tx, what, amount, claim):
    """Each run has its own payee, so that only a cap holds it up, and never the rule against paying twice."""
    if what == "spend":
        return gate.spend(tx, claim, "1", gate.Spend(amount, f"Shop {claim.run_id}", "bolts"))
    return budgets.reserve(tx, claim, budgets.Charge(amount))


def main(url, now, config):
    database = Database(url, Config.model_validate(json.loads(config)), clock=lambda: datetime.fromisoformat(now))
    print("ready", flush=True)
    for line in sys.stdin:
        what, amount, claims = json.loads(line)
        with ThreadPoolExecutor(len(claims)) as pool:
            asked = [pool.submit(database.write, ask, what, amount, Claim(*claim)) for claim in claims]
        print(*(type(one.result()).__name__ for one in asked), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
