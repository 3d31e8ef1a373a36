"""The short version of `make chaos`."""

from tests.chaos import storm
from tests.chaos.sabotage import SABOTAGES

SOONER = "from orchestrator.store import backends; backends.FROZEN_SECONDS = 6"


def test_a_short_storm_breaks_no_promise(new_database, database_kind):
    faults = ("freeze", "restart_postgres", "fill_the_disk", "telegram_cut", "provider_429", "kill_in_an_outage")
    report = storm.run(database_kind, 1, 3, faults, ("kill", "kill_in_a_payment", "kill_in_a_send"), SOONER)
    print(report.log)
    assert report.broken == {} and report.kills >= 3 and report.struck["freeze"]
    assert report.counts["unknown outcomes put to the owner"] and report.counts["payments"]
    assert report.struck["kill_in_an_outage"] and report.counts["jobs that waited for a provider"]


def test_the_checker_notices_a_payment_that_runs_twice():
    assert "no payment runs twice" in SABOTAGES["no payment runs twice"].run(seed=1).broken
