"""What the chat says of a repository is what has happened in it, through the real bot and Git."""

import shutil

import pytest

from tests.scenarios.repos.test_fix_and_merge import DYING_GIT, left_on_disk, shop  # noqa: F401
from tests.servers.models import call
from tests.support.crew import eventually
from tests.support.repos import BUGGY, FIXED, git

# ruff: noqa: F811

FIX = [call("write_file", path="shop.py", content=FIXED), "[DONE] Fixed."]


def test_a_merge_that_takes_only_the_change_says_so(crew, shop):
    crew.script("jim", FIX)
    crew.serve().owner.say("@jim [TASK:fix] repo=shop Fix the total.")
    result = crew.tg.wait_for("fix is DONE", button="Merge")
    git(shop, "commit", "-q", "--amend", "-m", "Begin anew")
    crew.owner.tap(result, "Merge")
    assert "history of main was rewritten" in crew.tg.wait_for("Merged fix").text


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_discard_after_a_crash_in_the_merge_is_recorded_as_it_turned_out(crew, shop, tmp_path, when):
    (flag := tmp_path / "flag").write_text(when)
    (wrapper := tmp_path / "git").write_text(DYING_GIT.format(flag=flag, git=shutil.which("git")))
    wrapper.chmod(0o755)
    crew.env["PATH"] = f"{tmp_path}:{crew.env['PATH']}"
    crew.script("jim", FIX)
    crew.start().owner.say("@jim [TASK:fix] repo=shop Fix the total.")
    crew.owner.tap(crew.tg.wait_for("fix is DONE", button="Merge"), "Merge")
    crew.process.wait(60)
    owner = {"CREWLINE_OWNER_TOKEN": crew.owner_token()}
    assert crew.cli("task", "discard", "fix", **owner).returncode == 0
    crew.start()
    eventually(lambda: not left_on_disk(crew))
    assert (shop / "shop.py").read_text() == (FIXED if when == "after" else BUGGY)
    assert ("merged already" if when == "after" else "discarded") in crew.cli("task", "merge", "fix", **owner).stderr
    if when == "after":
        crew.tg.wait_for("Merged fix", "Discard came too late")


def test_the_owner_hears_at_once_of_a_repository_that_only_they_can_mend(crew, shop):
    git(shop, "switch", "-q", "--detach")
    crew.script("jim", FIX)
    crew.serve().owner.say("@jim [TASK:fix] repo=shop Fix the total.")
    asked = crew.tg.wait_for("is on no branch", button="Retry")
    git(shop, "switch", "-q", "main")
    crew.owner.tap(asked, "Retry")
    crew.tg.wait_for("fix is DONE (jim)", button="Merge")
