"""What an agent is told when it starts from the ledger alone: after a handoff, a retry, a compaction or a follow-up."""

from orchestrator.agents import prompts, transcript
from orchestrator.agents.providers.base import Reply, ToolCall
from orchestrator.ledger.runs import runs
from orchestrator.store.states import RunKind
from tests.support.till import till_fixture  # noqa: F401

LONG = "Mind the detail. " * 400 + "The key is under the mat."


def opening(till, claim, summary=None):
    return till.read(lambda tx: prompts.opening(tx, runs.held(tx, claim), summary))


def test_what_the_owner_added_outlasts_any_number_of_checkpoints(till):
    claim = till.start()
    till.say("In French, please.", reply_to=till.message("job · ACK"))
    till.news(claim)
    till.reply(claim, "\n".join(f"[STATUS:job] Page {page}." for page in range(45)))
    assert opening(till, claim, summary="").count("In French, please.") == 1


def test_a_long_handoff_hint_or_checkpoint_arrives_whole(till):
    till.reply(till.start(), f"@clawdy [HANDOFF:job] {LONG}")
    claim = till.claim("clawdy")
    assert LONG in opening(till, claim)
    till.reply(claim, f"[STATUS:job] {LONG} Half is done.\n[BLOCKED:job] No key.")
    till.say(f"/retry job {LONG} Look again.")
    told = opening(till, till.claim("clawdy"))
    assert ("Half is done." in told, "Look again." in told) == (True, True)


def test_a_reviewer_knows_what_the_owner_added(till):
    claim = till.start(text="reviewer=clawdy Write a poem.")
    till.say("In French, please.", reply_to=till.message("job · ACK"))
    till.news(claim)
    till.reply(claim, "[DONE] Un poème.")
    assert "In French, please." in opening(till, till.claim("clawdy", RunKind.REVIEW))


def test_a_second_follow_up_still_has_the_first_task_and_its_files(till):
    claim = till.start(text="Write about otters.")
    wrote = Reply("", (ToolCall("1", "write_file", '{"path": "essay.md"}'),))
    till.write(lambda tx: transcript.save(tx, runs.held(tx, claim), wrote))
    for result, wish in [("Long.", "make it shorter"), ("Short.", "now in French")]:
        till.reply(claim, f"[DONE] {result}")
        till.say(wish, reply_to=till.message("is DONE", result))
        claim = till.claim("jim")
    assert all(words in opening(till, claim) for words in ("otters", "essay.md", "make it shorter", "Short."))


def test_a_turn_of_a_debate_is_heard_even_if_it_starts_like_a_tag(till):
    till.say("/debate Tabs or spaces?")
    till.reply(till.claim("jim", RunKind.DEBATE), "[DONE:debate] Spaces line up.")
    assert "Spaces line up." in opening(till, till.claim("clawdy", RunKind.DEBATE))


def test_an_answer_outlasts_the_checkpoints_and_reaches_the_reviewer(till):
    till.reply(till.start(text="reviewer=clawdy Paint it."), "[QUESTION:colour] Which colour?")
    till.say("Ochre.", reply_to=till.message("Which colour?"))
    till.news(claim := till.claim("jim"))
    till.reply(claim, "\n".join(f"[STATUS:job] Wall {wall}." for wall in range(45)))
    told = [opening(till, claim, summary="")]
    till.news(claim)
    till.reply(claim, "[DONE] Painted.")
    told.append(opening(till, till.claim("clawdy", RunKind.REVIEW)))
    assert all("Which colour?" in text and "Ochre." in text for text in told)
