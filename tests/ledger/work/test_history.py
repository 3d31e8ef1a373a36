"""A message's kind comes from the ledger, whatever its text starts with."""

import pytest

from orchestrator.agents import prompts
from orchestrator.ledger.outside import offers
from orchestrator.ledger.runs import runs
from orchestrator.ledger.talk import with_owner
from orchestrator.ledger.work import tasks


def retold(desk, claim):
    """What the next attempt is told: by an agent's opening, and by an outside agent's offer."""
    desk.reply(claim, "[BLOCKED] Stuck.")
    desk.advance("5s")
    again = desk.claim("jim")
    return desk.read(lambda tx: prompts.opening(tx, runs.held(tx, again))), desk.read(offers.brief, desk.task())


def test_the_owners_words_never_become_the_checkpoint(desk):
    claim = desk.start()
    desk.write(lambda tx: tasks.report_progress(tx, runs.held(tx, claim), "Half is done."))
    desk.say("[STATUS:job] how far are you?", reply_to=desk.message("job"))
    for number in range(offers.HISTORY):
        desk.write(with_owner.steer, desk.task(), f"Remark {number}.")
    opening, offer = retold(desk, claim)
    assert "The last checkpoint:\njim: [STATUS:job] Half is done." in opening
    assert "Half is done." in offer and "how far are you?" not in offer


@pytest.mark.parametrize("tag", ["TASK", "ACK", "DONE"])
def test_the_owners_words_stay_in_the_history_whatever_they_start_with(desk, tag):
    claim = desk.start()
    desk.write(with_owner.steer, desk.task(), f"[{tag}:job] is no reason to skip the tests.")
    assert all("no reason to skip the tests" in told for told in retold(desk, claim))
