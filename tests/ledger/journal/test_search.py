from orchestrator.ledger.journal import notes
from orchestrator.ledger.runs import runs
from orchestrator.store.states import RunKind


def test_each_hit_comes_once(desk):
    claim = desk.start("prices", text="reviewer=clawdy " + "Look closely. " * 30 + "Ask Zenith.")
    desk.say("Zenith has moved.", reply_to=desk.message("prices · ACK"))
    desk.news(claim)
    desk.reply(claim, "[DONE] Zenith is the cheapest.")
    desk.reply(desk.claim("clawdy", RunKind.REVIEW), "APPROVED: it adds up.")
    hits = desk.read(notes.search, desk.read(runs.held, desk.start("later")), "zenith")
    assert [hit.source for hit in hits] == ["task prices (DONE)", "message from owner"]
    assert hits[0].excerpt.endswith("Ask Zenith. -> Zenith is the cheapest.")
