"""The rules for a task's branch. Git's part is played by hand."""

import pytest

from orchestrator.ledger.journal import bursts
from orchestrator.ledger.owner import changes
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.ledger.upkeep import restoring
from orchestrator.ledger.work import claims, merges
from orchestrator.store import schema as db
from tests.support.crew import toml
from tests.support.desk import OWNER, TEAM
from tests.support.homes import home_with
from tests.support.repos import REPOS, finish_with_a_change


@pytest.fixture(autouse=True)
def _with_repos(desk):
    desk.configure(repos=REPOS)


def fixed(desk):
    finish_with_a_change(desk, desk.start("fix", text="repo=Shop Fix it."))
    return desk.message("fix is DONE")


def branch(desk):
    return desk.rows(db.branches)[-1]


def test_only_an_owner_merges_and_only_once(desk):
    result = fixed(desk)
    assert list(result.buttons) == list(desk.message("fix · DONE").buttons)[:3] == ["Merge", "Push", "Discard"]
    desk.tap(result, "Merge", Sender("Ann", Rank.MEMBER))
    assert desk.read(merges.due, "")[0].wanted is None
    assert desk.tap(result, "Merge") == desk.tap(result, "Merge") == "Merging crewline/fix-1."
    assert "being merged" in desk.say("One more thing.", reply_to=result)
    for _ in range(2):
        desk.write(merges.merged, branch(desk))
    assert len(desk.messages("Merged fix into main")) == 1 and list(desk.message("fix is DONE").buttons) == ["Push"]
    assert "merged already" in desk.tap(result, "Merge") and "merged already" in desk.tap(result, "Discard")
    desk.say("One more thing.", reply_to=result)
    assert desk.task("fix-again").branch == "crewline/fix-again-2"


def test_a_button_takes_only_the_commit_that_it_was_shown_with(desk):
    first = fixed(desk)
    desk.say("One more thing.", reply_to=first)
    assert "goes on" in desk.tap(first, "Merge")
    finish_with_a_change(desk, desk.claim("jim"), "b" * 40)
    assert all("not at that commit" in desk.tap(first, label) for label in first.buttons)
    assert not desk.message("fix is DONE").buttons
    assert desk.tap(desk.message("fix-again is DONE"), "Merge") == "Merging crewline/fix-1."


@pytest.mark.parametrize(
    ("ending", "given", "told"),
    [(merges.conflicted, ["shop.py"], ""), (merges.failed, "No.", ""), (merges.called_off, "No.", "may have been")],
)
def test_a_merge_that_discard_has_called_off_brings_no_more_work_and_no_buttons(desk, ending, given, told):
    desk.tap(result := fixed(desk), "Merge")
    under_way = branch(desk)
    desk.tap(result, "Discard")
    desk.write(ending, under_way, given)
    assert branch(desk).state == "discarded" and len(desk.rows(db.tasks)) == 1
    assert not desk.messages("did not go through") and not desk.message("fix is DONE").buttons
    assert bool(desk.messages("may have been")) == bool(told) == (branch(desk).wanted is None)


def test_a_push_that_waits_keeps_the_commit_that_was_shown(desk):
    desk.tap(result := fixed(desk), "Push")
    assert "being pushed" in desk.say("One more thing.", reply_to=result)


@pytest.mark.parametrize(("sender", "check_by"), [(OWNER, None), (Sender("Ann", Rank.MEMBER), "jim")])
def test_a_follow_up_has_the_same_checks_but_only_the_owners_runs_unasked(desk, sender, check_by):
    result = fixed(desk)
    desk.write(lambda tx: db.tasks.update(tx, db.tasks.get(tx, 1), check="make test", reviewer="clawdy"))
    desk.say("One more thing.", result, sender)
    again = desk.task("fix-again")
    assert (again.check, again.reviewer, again.check_by) == ("make test", "clawdy", check_by)


@pytest.mark.parametrize(("sandbox", "at_once"), [(True, 1), (False, 0)])
def test_a_program_with_no_sandbox_has_the_checkout_to_itself(desk, sandbox, at_once):
    desk.configure(repos=REPOS, agents=TEAM | {"coder": {"command": ["coder"], "sandbox": sandbox}})
    parent = desk.start("fix", text="repo=shop Fix it.")
    desk.reply(parent, "@clawdy [TASK:one] One half.\n@coder [TASK:two] The other.")
    first = desk.claim("clawdy")
    assert len(desk.write(claims.claim, ["coder"])) == at_once
    desk.reply(first, "[DONE] Half.")
    assert len(desk.write(claims.claim, ["coder"])) == 1 - at_once


def test_nothing_is_merged_in_read_only_mode(desk):
    result = fixed(desk)
    desk.say("/readonly")
    assert "nothing is merged" in desk.tap(result, "Merge")


def test_a_subtask_in_another_repository_brings_its_own_change_without_a_sound(desk):
    parent = desk.start("fix", text="repo=shop Fix it.")
    desk.reply(parent, "@clawdy [TASK:docs] repo=spare Describe it.")
    finish_with_a_change(desk, desk.claim("clawdy"))
    result = desk.message("docs is DONE", "Repository spare, branch crewline/docs-2")
    assert result.card.silent and "Merge" in result.buttons


def test_a_restart_goes_on_in_the_same_checkout(desk):
    desk.start("fix.v2..lock", text="repo=shop Fix it.")
    desk.say("/cancel fix.v2..lock")
    stopped = branch(desk)
    desk.say("/restart fix.v2..lock")
    desk.write(merges.stopped, stopped, None)
    assert (branch(desk).name, branch(desk).state, branch(desk).task_id) == ("crewline/fix-v2-lock-1", "working", 1)


def test_a_repository_must_be_known_and_the_projects_own(desk):
    desk.configure(repos=REPOS | {"theirs": {"path": "x", "project": "farm"}}, projects={"farm": {}})
    assert "The repositories are shop and spare." in desk.say("/task repo=theirs Look.")
    assert not desk.rows(db.tasks)


def test_an_outside_agent_never_gets_the_task(desk):
    desk.configure(repos=REPOS, agents={"jim": TEAM["jim"], "ann": {"external": True}})
    assert "works outside Crewline" in desk.say("/task ann repo=shop Fix it.")
    desk.reply(desk.start("fix", text="repo=shop Fix it."), "[BLOCKED] No.")
    assert "works outside Crewline" in desk.say("/give fix ann")
    desk.say("/retry fix")
    desk.reply(desk.claim("jim"), "[BLOCKED] No.")
    assert (desk.task("fix").assignee, desk.task("fix").waiting_on) == ("jim", "owner")
    desk.call("ann", "create_task", text="Fix that.", to="jim", name="asked", repo="shop")
    assert desk.task("asked").repo == "shop"


def test_only_the_service_that_has_the_branch_takes_its_work(desk):
    desk.say("@jim [TASK:fix] repo=shop Fix it.")
    assert not desk.write(claims.claim, ["jim"], worker="host:1", machine="here")
    desk.write(db.branches.update, branch(desk), machine="there", tidy=False)
    assert not desk.write(claims.claim, ["jim"], machine="here") and not desk.read(merges.due, "here")
    assert desk.write(claims.claim, ["jim"], machine="there") and desk.read(merges.due, "there")


def test_a_restore_asks_for_the_tap_again(desk):
    desk.tap(fixed(desk), "Merge")
    desk.write(restoring.take_precautions, desk.now)
    assert branch(desk).wanted is None and "Merge" in desk.message("Tap again").buttons


def test_a_backlog_of_results_keeps_its_buttons(desk):
    for number in range(bursts.BURST):
        desk.call("jim", "create_task", text="Fix.", to="clawdy", name=f"fix{number}", repo="shop")
        finish_with_a_change(desk, desk.claim("clawdy"))
    desk.write(bursts.condense, desk.task("fix0").place_id)
    assert len([one for one in desk.messages("is DONE") if "Merge" in one.buttons]) == bursts.BURST


def test_a_change_that_waits_is_in_the_status_and_can_be_brought_back(desk):
    fixed(desk)
    assert "crewline/fix-1 waits for Merge or Discard" in desk.say("/status")
    assert "crewline/fix-1: waits for you" in desk.say("/repo")
    desk.tap(desk.message("fix waits for you"), "Discard")
    assert "crewline/fix-1" not in desk.say("/status") and not desk.message("fix is DONE").buttons


def test_a_schedule_gives_its_tasks_in_the_repository(desk):
    assert "no repository" in desk.say("/schedule every 1d repo=nope Tidy up.")
    assert "repository shop" in desk.say("/schedule every 1d repo=shop Tidy up.")
    desk.advance("1d")
    assert [(task.text, task.repo) for task in desk.rows(db.tasks)] == [("Tidy up.", "shop")]
    moved = changes.Change("change_schedule", {"id": "1", "text": "repo=spare Sweep."})
    desk.write(changes.propose, Asker(OWNER, "default"), moved)
    desk.tap(desk.message("Change schedule 1", "In the repository spare."), "Approve")
    desk.tap(desk.message("Changed schedule 1"), "Undo")
    assert [(one.text, one.repo) for one in desk.rows(db.schedules)] == [("Tidy up.", "shop")]


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("site https://example.com/me/site branch=dev", '+ repos.site.branch = "dev"'),
        ("site.org branch=dev url=git@example.com:me/site.git", '.url = "git@example.com:me/site.git"'),
        ("site “My Site”", '+ repos.site.path = "My Site"'),
        ("site example.com/me/site", "no such folder"),
        ("site https://me:hunter2hunter2@example.com/site", "holds a key or a password"),
        ("shop https://example.com/shop", "called shop already"),
    ],
)
def test_a_repository_is_added_as_people_type_it(desk, tmp_path, typed, shown):
    desk.database.files = home_with(tmp_path, toml({"agents": TEAM}))
    (desk.database.files.last_good.home / "My Site").mkdir()
    assert shown in desk.say(f"/repo add {typed}")
