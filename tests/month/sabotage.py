"""For each target, a way to break Crewline that the month must notice."""

from datetime import timedelta
from unittest.mock import patch
from zoneinfo import ZoneInfo

from orchestrator.ledger.money import tiers
from orchestrator.ledger.runs import outages
from orchestrator.ledger.team import places
from orchestrator.ledger.upkeep import startup
from orchestrator.ledger.work import claims, provider_waits
from orchestrator.protocol.times import When
from orchestrator.store import schema as db
from tests.month import report

START, TELL, AFTER = startup.start_up, outages.tell_if_due, When.after


def _block_instead(tx, run, out):
    claims.fail(tx, run, out[0].text)


def _tell_each_time(tx, outage):
    return TELL(tx, db.outages.update(tx, outage, told=outage.told and outage.probes % 4 > 0))


def _try_the_model_at_each_start(tx, **options):
    START(tx, **options)
    db.runs.add(tx, db.Run(project="default", place_id=places.place(tx).id, agent="jim", kind="chat"))


def _ignore_summer_time(when, moment, zone):
    return AFTER(when, moment, ZoneInfo("Etc/GMT-1"))


SABOTAGES = {
    report.OWNER: patch.object(provider_waits, "_wait", _block_instead),
    report.RINGS: patch.object(outages, "tell_if_due", _tell_each_time),
    report.RECOVERY: patch.object(outages, "LONGEST_PAUSE", timedelta(minutes=30)),
    report.IDLE: patch.object(startup, "start_up", _try_the_model_at_each_start),
    report.WORK: patch.object(When, "after", _ignore_summer_time),
    report.MONEY: patch.object(tiers, "rule", lambda *_, **__: tiers.Ruling(1)),
}
