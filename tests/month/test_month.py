"""The short version of `make month`."""

from tests.month import month, report
from tests.month.sabotage import SABOTAGES


def test_a_day_with_outages_meets_every_target():
    day = month.run(seed=1, short=True)
    assert day.missed == {}
    assert day.figures["recoveries with work waiting"] and day.figures["… for lasting causes"] >= 3
    assert day.figures["… that moved to a backup"] and day.figures["… for decisions"]


def test_the_checks_notice_an_outage_that_counts_as_a_block():
    with SABOTAGES[report.OWNER], SABOTAGES[report.IDLE]:
        assert {report.OWNER, report.IDLE} <= month.run(seed=1, short=True).missed.keys()
