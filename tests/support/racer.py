"""One process of a race. Each line of input is a round, in which all of its claims ask at the same moment."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from orchestrator.ledger.money import budgets, gate
from orchestrator.ledger.runs.runs import Claim
from orchestrator.settings.config import Config
from orchestrator.store.database import Database


def main(url, now, config):
    database = Database(url, Config.model_validate(json.loads(config)), clock=lambda: datetime.fromisoformat(now))
    print("ready", flush=True)
    for line in sys.stdin:
        what, amount, claims = json.loads(line)
        spend, call = (gate.spend, "1", gate.Spend(amount, "Acme", "bolts")), (budgets.reserve, budgets.Charge(amount))
        operation, *arguments = spend if what == "spend" else call
        with ThreadPoolExecutor(len(claims)) as pool:
            asked = [pool.submit(database.write, operation, Claim(*claim), *arguments) for claim in claims]
        print(*(type(one.result()).__name__ for one in asked), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
