"""A task's files come with its result, and come anyway if there is none."""

import pytest

from orchestrator.ledger.journal import bursts, events, outbox, task_files
from orchestrator.ledger.runs import runs
from orchestrator.store.states import RunKind


def send(desk, claim, *names, caption=""):
    for name in names:
        desk.write(lambda tx, name=name: events.send_file(tx, runs.held(tx, claim), name, b"12345", caption))


def files(desk):
    return [[file.name for file in shown.card.files] for shown in desk.chat if shown.card.files]


def test_files_wait_through_a_review_and_come_with_the_result_and_the_reviewers_words(desk):
    send(desk, claim := desk.start(text="reviewer=clawdy Count."), "a.csv", "b.csv", caption="Totals")
    desk.reply(claim, "[DONE] Seven.")
    assert (files(desk), desk.read(outbox.troubled)) == ([], [])
    desk.reply(desk.claim("clawdy", RunKind.REVIEW), "APPROVED: it adds up, and it is on the wrong branch.")
    assert desk.message("job is DONE", "a.csv: Totals", "Seven.\n\nReview by clawdy: it adds up, and it is").card.files
    desk.advance("1h")
    assert (files(desk), desk.task().result) == ([["a.csv", "b.csv"]], "Seven.")


@pytest.mark.parametrize(
    "instead",
    [
        lambda desk, claim: desk.reply(claim, "[BLOCKED] No access."),
        lambda desk, claim: desk.reply(claim, "[QUESTION:draft] Is this draft good?"),
        lambda desk, claim: desk.say("/cancel job"),
        lambda desk, claim: desk.advance("10m"),
    ],
    ids=["block", "question", "cancel", "time"],
)
def test_with_no_result_a_file_comes_by_itself(desk, instead):
    send(desk, claim := desk.start(), "a.csv")
    instead(desk, claim)
    assert files(desk) == [["a.csv"]]


def test_what_does_not_fit_comes_beside_the_result(desk, monkeypatch):
    monkeypatch.setattr(task_files, "MOST_BYTES", 10)
    send(desk, claim := desk.start(), "a", "b", "c")
    desk.reply(claim, "[DONE] Three.")
    assert files(desk) == [["c"], ["a", "b"]]


def test_a_summary_of_many_results_drops_no_file(desk, monkeypatch):
    monkeypatch.setattr(bursts, "BURST", 1)
    send(desk, claim := desk.start(), "a")
    desk.reply(claim, "[DONE] One.")
    desk.write(bursts.condense, desk.task().place_id)
    assert files(desk) == [["a"], ["results.md"]]
