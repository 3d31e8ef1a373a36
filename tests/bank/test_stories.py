"""A quick seeded sample of `make money`, and proof that the bank notices the loss of each rule."""

from contextlib import closing
from datetime import timedelta

import pytest

from orchestrator.chat import intake
from orchestrator.ledger.money import allowances, guards, in_words, limits, outside_words, payees, tiers
from orchestrator.ledger.runs import approvals
from orchestrator.ledger.team import days
from orchestrator.ledger.upkeep import restoring
from orchestrator.protocol import subjects, verdicts
from tests.bank.books import Overdrawn
from tests.bank.story import WEIGHTS, Story
from tests.support.desk import copy_of_sqlite
from tests.support.till import Backup, Till

SEED, STEPS = 1, 500
SPENDING = {"spend": 30, "give": 10, "owner": 4, "peer": 6}


def nothing(*_):
    return None


def tag_for_whatever_waits(tx, message, text, about, start_work=intake._start_work):
    started = start_work(tx, message, text, about)
    return [] if approvals.pending(tx, "default") else started


# What is taken out, the events that are drawn more often so that it shows soon, and what the bank then says.
REMOVED = {
    "doubt goes to the owner": ((verdicts, "_is_doubtful", nothing), {"peer": 20}, "no yes from a peer"),
    "a tag belongs to its task": ((intake, "_start_work", tag_for_whatever_waits), {"tag_with_task": 5}, "despite"),
    "a member's words": ((outside_words, "objection", nothing), {"tag_with_task": 9, "member": 9}, "member's words"),
    "follow-ups": ((guards, "related_jobs", lambda _, job: [job]), {"follow_up": 15, "wait": 5}, "despite (a|two) "),
    "a followed order": ((in_words, "_followed", lambda *_: []), {"order": 9, "follow_up": 9}, "never passed"),
    "other jobs' payments": ((guards, "_paid_in_other_jobs", lambda *_: []), {"wait": 2}, "a duplicate"),
    "refusals in words": ((subjects, "overlap", nothing), {"propose": 40, "owner": 20, "wait": 3}, "a refusal|twice"),
    "the second failure": ((guards, "failing", nothing), {"give": 5, "owner": 8, "wait": 6}, "two failures"),
    "an attempt counts": ((tiers, "ATTEMPTED", guards.MAY_HAVE_LEFT), {"wait": 1}, "cap"),
    "one purchase counts once": ((allowances, "_is_proposal_of", nothing), {"propose": 20}, "asked about twice"),
    "the strictest limit": ((limits, "_everyone", lambda tx: [limits._own(tx)]), {"second_service": 2}, "despite"),
    "the day of a limit": (
        (days, "follow_zone", nothing),
        {"give": 16, "change_zone": 12, "wait": 1.5},
        "the daily cap",
    ),
    "the monthly cap": ((tiers, "unattended_this_month", lambda *_: 0), {"wait": 4}, "the monthly cap"),
    "the list of payees": ((payees, "allows", lambda *_: True), {"second_service": 4, "wait": 3}, "list of payees"),
    "a paused conversation": (
        (guards, "_asked_for_at", lambda _, job: job.created_at),
        {"back_up_or_restore": 4},
        "a restore",
    ),
    "a restore keeps the month": (
        (restoring, "_keep_counting", nothing),
        {"back_up_or_restore": 1, "wait": 8},
        "the monthly cap",
    ),
}
SEEDS = (1, 3, 2, 4, 5, 6, 7, 8)  # tried in turn, as any change to the ledger can move where a rare fault shows


def tell(folders, seed, weights):
    with Till(copy_of_sqlite(folders)) as till, closing(Backup(till, copy_of_sqlite(folders))) as backup:
        Story(till, backup, seed).tell(STEPS, weights)


def test_a_month_of_anything_pays_only_what_the_bank_allows(new_database, tmp_path_factory):
    with Till(new_database()) as till, closing(Backup(till, copy_of_sqlite(tmp_path_factory))) as backup:
        began, story = till.now, Story(till, backup, SEED).tell(STEPS, WEIGHTS | {"back_up_or_restore": 1, "wait": 9})
        assert till.now - began > timedelta(days=30)
    drawn = {*WEIGHTS, "backup", "restore", "failed", "ordinary", "proposal carried out"} - {"back_up_or_restore"}
    assert drawn <= set(+story.seen)


@pytest.mark.parametrize("rule", REMOVED)
def test_the_bank_notices_when_a_rule_is_removed(tmp_path_factory, monkeypatch, rule):
    patch, weights, complaint = REMOVED[rule]
    monkeypatch.setattr(*patch)
    with pytest.raises(Overdrawn, match=complaint):
        for seed in SEEDS:
            tell(tmp_path_factory, seed, SPENDING | weights)
