"""Repositories as people have them, and what the owner does in them meanwhile. Real Git, with no service."""

import shutil
import subprocess

import pytest

from orchestrator.agents.host import git_settings
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store.repos import merging
from tests.store.test_repos import job  # noqa: F401
from tests.support.repos import BUGGY, ENV, FIXED, commit, git, make_shop

# ruff: noqa: F811


def fix(job, **repo):
    (job.begin(**repo) / "shop.py").write_text(FIXED)
    job.save()


def test_a_commit_that_the_owner_has_dropped_does_not_come_back(job):
    dropped = commit(job.shop, {"passwords.txt": "Oops."})
    fix(job)
    git(job.shop, "reset", "-q", "--hard", "HEAD^")
    git(job.shop, "clone", "-q", "--bare", ".", "../remote.git")
    git(job.shop, "remote", "add", "origin", "../remote.git")
    with pytest.raises(CrewlineError, match="a push would publish it"):
        merging.push(job.copy, job.base, job.tip, "main", "crewline/job-1")
    assert job.merge() == job.merge() == []
    assert (job.shop / "shop.py").read_text() == FIXED and not (job.shop / "passwords.txt").exists()
    assert dropped not in (history := git(job.shop, "rev-list", "HEAD").split()) and len(history) == 2


def test_a_file_that_the_owner_has_deleted_does_not_come_back(job):
    fix(job)
    (job.shop / "shop.py").unlink()
    with pytest.raises(CrewlineError, match=r"uncommitted work .*: shop\.py"):
        job.merge()
    assert not (job.shop / "shop.py").exists()


@pytest.mark.parametrize(("mine", "theirs"), [("build/notes", "build"), ("build", "build/notes"), ("old/build", "old")])
def test_an_ignored_file_survives_a_file_that_takes_a_folders_place_or_the_reverse(job, mine, theirs):
    commit(job.shop, {"old/a.txt": "a"})
    (job.shop / ".git/info/exclude").write_text("build\n")
    shutil.rmtree((folder := job.begin()) / "old")
    for path in (folder / theirs, job.shop / mine):
        path.parent.mkdir(exist_ok=True)
        path.write_text(str(path))
    job.save()
    with pytest.raises(CrewlineError, match="uncommitted work"):
        job.merge()
    assert (job.shop / mine).read_text() == str(job.shop / mine)


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_the_owner_hides_from_git_survives(job, flag):
    fix(job)
    git(job.shop, "update-index", flag, "shop.py")
    (job.shop / "shop.py").write_text("mine")
    with pytest.raises(CrewlineError, match="uncommitted work"):
        job.merge()
    assert (job.shop / "shop.py").read_text() == "mine"


def test_a_linked_worktree_is_merged_into_and_one_that_has_the_branch_is_not_passed_by(job, tmp_path):
    git(job.shop, "switch", "-q", "--detach")
    git(job.shop, "worktree", "add", "-q", linked := tmp_path / "linked", "main")
    fix(job, path="../shop", branch="main")
    with pytest.raises(CrewlineError, match="checked out at"):
        job.merge()
    job.copy = type(job.copy)(type(job.copy.source)(job.settings(path="../linked"), "shop"), job.copy.git)
    assert job.merge() == []
    assert [(one / "shop.py").read_text() for one in (job.shop, linked)] == [BUGGY, FIXED]


@pytest.mark.parametrize("rule", ["*.txt text", "*.txt text eol=crlf", "* text=auto", "* text=auto eol=crlf"])
def test_line_endings_change_only_in_files_that_the_agent_has_changed(job, rule):
    commit(job.shop, {"older than the rule.txt": "a\r\nb\r\n", "plain.txt": "a\nb\n"})
    commit(job.shop, {".gitattributes": f"{rule}\n"})
    (job.begin() / "shop.py").write_text(FIXED)
    assert job.save().summary == "1 file changed, +1 −1\nshop.py +1 −1"


async def test_git_outside_the_sandbox_runs_nothing_of_a_repository_inside_the_checkout(job):
    inner = make_shop((folder := job.begin()) / "deep" / "inner")
    (folder / ".gitmodules").write_text('[submodule "inner"]\npath = deep/inner\nignore = none\n')
    git(folder, "add", ".")
    git(inner, "config", "core.fsmonitor", job.script(inner / "monitor"))
    await git_settings.reset(job.copy.git.settings.inside(folder))
    git(folder, "status")
    git(inner, "status")
    assert not job.ran.exists()


@pytest.mark.parametrize("place", [".", "inner"])
async def test_nor_of_a_folder_that_is_made_up_as_a_bare_repository(job, place):
    folder = job.begin()
    shutil.rmtree(folder / ".git")
    git(folder, "init", "-q", "--bare", place)
    for key, value in {"bare": "false", "worktree": ".", "fsmonitor": job.script(folder / "monitor")}.items():
        git(folder, "config", "-f", f"{place}/config", f"core.{key}", value)
    env = await git_settings.reset(job.copy.git.settings.inside(folder))
    subprocess.run(["git", "status"], cwd=folder / place, env=ENV | env, capture_output=True)
    assert not job.ran.exists()


def test_the_shown_commit_is_merged_even_if_the_same_change_has_come_another_way(job):
    fix(job)
    commit(job.shop, {"shop.py": FIXED})
    assert job.merge() == job.merge() == []
    assert git(job.shop, "rev-parse", "HEAD^2") == job.tip and git(job.shop, "rev-list", "--count", "HEAD") == "4"


def test_a_change_is_taken_into_a_rewritten_history_only_once(job):
    fix(job)
    git(job.shop, "commit", "-q", "--amend", "-m", "Begin anew")
    assert job.merge() == []
    taken_back = commit(job.shop, {"shop.py": BUGGY})  # while the service is down, before it has noted the merge
    assert job.merge() == [] and git(job.shop, "rev-parse", "HEAD") == taken_back


def test_a_push_does_not_bring_back_what_was_forced_out_of_the_remote(job):
    commit(job.shop, {"passwords.txt": "Oops."})
    fix(job, url=f"file://{job.shop}")
    git(job.shop, "reset", "-q", "--hard", "HEAD^")
    with pytest.raises(CrewlineError, match="a push would publish it"):
        merging.push(job.copy, job.base, job.tip, "main", "crewline/job-1")
