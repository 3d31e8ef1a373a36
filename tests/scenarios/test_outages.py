"""The wiring of outages, through the real client libraries. The rules are in tests/ledger/work."""

import pytest
from PIL import Image

from orchestrator.ledger.work import provider_waits
from orchestrator.store import schema as db
from orchestrator.store.states import RunState
from tests.servers.models import Fail, call
from tests.support.crew import MODELS

NEW_KEY = "sk-renewed-9876543210fedcba"


@pytest.fixture
def solo(crew):
    del crew.config["agents"]["clawdy"]
    return crew


def test_a_task_outlasts_an_outage_and_a_kill_without_a_block(solo):
    answers = [Fail(529), Fail(429, retry_after=2)]
    solo.script("jim", lambda seen: answers.pop(0) if answers else "[DONE] Got it.")
    solo.start().owner.say("@jim [TASK:prices] Fetch the price list.")
    solo.tg.wait_until(lambda: not answers)
    solo.kill()
    solo.start().tg.wait_for("is DONE (jim)")
    assert "BLOCKED" not in solo.tg.transcript() and solo.read(db.outages.all) == []


def test_a_run_changes_provider_twice_with_a_valid_history_and_each_models_price(solo):
    Image.new("RGB", (40, 40), "red").save(solo.workspace / "red.png")
    price = {"input": 1000, "output": 0}
    others = [{"model": MODELS[name], "base_url": solo.models.base_url(MODELS[name])} for name in ("clawdy", "local")]
    solo.config["agents"]["jim"]["fallback"] = [others[0], others[1] | {"price": price}]
    solo.config["budget"] = {"task": 100, "daily": 100}
    solo.script("jim", [call("read_file", path="red.png"), Fail(529, retry_after=600)])
    solo.models.script("gpt-6.1-terra", [call("list_files"), Fail(429, retry_after=600)])
    solo.models.script("llama3", ["[DONE] It is red."])
    solo.serve().owner.say("@jim [TASK:colour] Say what colour red.png is.")
    solo.tg.wait_for("is DONE (jim)")
    last = solo.models.requests[-1]
    assert (solo.models.refusals, last.step, len(last.pictures)) == ([], 2, 1)
    costs = [one.cost for one in solo.read(db.calls.all)]
    assert costs[1::2] == [0, 0] and costs[4] == 100 * 1000 and 0 < costs[0] < 1000


def test_thoughts_are_not_replayed_to_the_same_model_on_another_account(solo):
    solo.env["SPARE_KEY"] = solo.models.key
    solo.config["agents"]["jim"]["fallback"] = [{"model": MODELS["jim"], "api_key_env": "SPARE_KEY"}]
    solo.script("jim", [call("list_files"), Fail(402, message="No credit"), "[DONE] None."])
    solo.serve().owner.say("@jim [TASK:files] List the files.")
    solo.tg.wait_for("is DONE (jim)")
    assert ["signature" in str(seen.body["messages"]) for seen in solo.requests("jim")] == [False, True, False]


def test_a_new_key_is_picked_up_and_hidden_without_a_restart(solo):
    solo.script("jim", [f"[DONE] I was called with {NEW_KEY}."])
    solo.models.key = NEW_KEY
    solo.serve().owner.say("@jim [TASK:prices] Fetch the price list.")
    notice = solo.tg.wait_for("refuses the key", "needs no restart")
    (solo.home / ".env").write_text(f"ANTHROPIC_API_KEY={NEW_KEY}\n")
    solo.tg.wait_for("is DONE", "I was called with [secret].")
    solo.tg.wait_until(lambda: "works again" in notice.text)


def test_a_request_that_always_fails_is_its_tasks_block_and_holds_up_no_other(solo):
    solo.config["tasks"]["retry_delay"] = "1h"
    solo.script("jim", lambda seen: Fail(500) if "[TASK:bad]" in seen.first else "[DONE] Got it.")
    solo.serve().owner.say("[TASK:bad] Do this.\n[TASK:good] Do that.")
    solo.tg.wait_for("good is DONE")
    solo.tg.wait_for("bad", "BLOCKED", "answers other requests")
    assert solo.read(db.outages.all) == []


def test_a_request_that_one_model_always_fails_on_goes_to_the_fallback(solo):
    def first_step(_seen):
        probes = provider_waits.UNCLEAR_FAILURES
        solo.write(lambda tx: db.outages.update_all(tx, db.outages.c.id > 0, probes=probes, not_before=tx.now))
        return call("list_files")

    spare = MODELS["clawdy"]
    solo.config["agents"]["jim"]["fallback"] = [{"model": spare, "base_url": solo.models.base_url(spare)}]
    solo.script("jim", lambda seen: Fail(500) if "[TASK:bad]" in seen.first else "OK")
    solo.models.script("gpt-6.1-terra", [first_step, "[DONE] Got it."])
    solo.serve().owner.say("[TASK:bad] Do this.")
    solo.tg.wait_for("bad is DONE")
    assert ["[TASK:bad]" in seen.first for seen in solo.requests("jim")] == [True, False, True, False, True, False]
    assert [task.blocks for task in solo.read(db.tasks.all)] == [0]


def test_a_request_that_alone_is_always_turned_away_does_not_wait_for_ever(solo):
    def age(tx):
        waiting = db.runs.first(tx, db.runs.c.state == RunState.WAITING)
        db.steps.update_all(tx, db.steps.c.id > 0, created_at=tx.now - provider_waits.OVERDUE)
        return waiting and db.runs.update(tx, waiting, fence=provider_waits.OVERDUE_TRIES - 1)

    solo.config["tasks"]["retry_delay"] = "1h"
    solo.script("jim", lambda seen: Fail(429, retry_after=1) if "[TASK:bad]" in seen.first else "OK")
    solo.serve().owner.say("[TASK:bad] Do this.")
    solo.tg.wait_until(lambda: solo.write(age))
    solo.tg.wait_for("bad", "BLOCKED", "answers other requests")
    assert solo.read(db.outages.all) == []
