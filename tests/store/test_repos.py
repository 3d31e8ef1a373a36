"""Checkouts and merges against real Git."""

import os
import shutil
import subprocess
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orchestrator.agents.checkouts import require_out_of_reach
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import load
from orchestrator.store.repos import checkouts, copies, diffs, merging
from tests.servers.serving import serving
from tests.support.crew import toml
from tests.support.repos import BUGGY, ENV, FIXED, commit, git, make_shop

KEY = "sk-ant-" + "a1b2" * 10


class Job:
    """A checkout of the owner's repository, taken through the steps by hand."""

    def __init__(self, folder, stack):
        self.home, self.shop, self.ran, self._stack = folder / "home", make_shop(folder / "shop"), folder / "ran", stack
        self.home.mkdir()

    def settings(self, **repo):
        (self.home / "crewline.toml").write_text(toml({"repos": {"shop": repo or {"path": "../shop"}}}))
        return load(ENV | {"CREWLINE_HOME": str(self.home), "HOME": str(self.home.parent), "ANTHROPIC_API_KEY": KEY})

    def begin(self, **repo):
        self.copy = self._stack.enter_context(copies.opened(self.settings(**repo), "shop"))
        self.base = self.copy.fetch(self.copy.source.target())
        self.copy.point("crewline/job-1", self.base)
        self.checkout = checkouts.Checkout(self.copy, "job-1")
        self.checkout.make("crewline/job-1", "main", self.base)
        return self.checkout.path

    def save(self):
        tree, self.nested = self.checkout.read(self.base)
        self.tip = self.copy.commit(tree, [self.base], "Work")
        return diffs.between(self.copy, self.base, self.tip)

    def merge(self):
        return merging.merge(self.copy, self.base, self.tip, "main", "Merge").conflicts

    def script(self, path):
        """A program that leaves a mark if it is ever run."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'#!/bin/sh\necho "$0" >> {self.ran}\n')
        path.chmod(0o755)
        return path


@pytest.fixture
def job(tmp_path):
    with ExitStack() as stack:
        yield Job(tmp_path, stack)


def test_nothing_in_a_checkouts_settings_runs_or_hides_a_change(job):
    git(job.shop, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    git(job.shop, "commit", "-qm", "Add a submodule")
    folder = job.begin()
    (folder / "vendor").rmdir()
    for repo in (folder, make_shop(folder / "vendor"), make_shop(folder / "nested")):
        program = job.script(repo / ".git/hooks/post-index-change")
        for key in ("core.fsmonitor", "filter.own.clean", "diff.external"):
            git(repo, "config", key, program)
        (repo / ".gitattributes").write_text("* filter=own -diff\n")
        (repo / "shop.py").write_text(FIXED)
    patch = job.save().patch
    assert b"+    return sum(prices)\n" in patch and b"vendor" not in patch and job.nested == ["nested/", "vendor/"]
    assert job.merge() == [] and not job.ran.exists()
    git(folder, "status")
    assert job.ran.exists()  # so Git would have run them


def test_a_merge_runs_no_hook_or_filter_that_the_change_has_written(job):
    git(job.shop, "config", "core.hooksPath", "hooks")
    git(job.shop, "config", "include.path", "../shared.gitconfig")
    folder = job.begin()
    for name in ("post-merge", "reference-transaction", "post-index-change"):
        job.script(folder / "hooks" / name)
    settings = '[filter "own"]\nsmudge = hooks/post-merge\nclean = hooks/post-merge\nrequired = true\n'
    (folder / "shared.gitconfig").write_text(f"{settings}[core]\nfsmonitor = hooks/post-merge\n")
    (folder / ".gitattributes").write_text("*.py filter=own\n")
    for text in (BUGGY, FIXED):  # the second merge finds them all in place
        (folder / "shop.py").write_text(text)
        job.save()
        assert job.merge() == []
        job.base = job.tip
    assert (job.shop / "shop.py").read_text() == FIXED and not job.ran.exists()
    git(job.shop, "status")
    assert job.ran.exists()


def test_every_kind_of_change_arrives_and_leftovers_do_not(job):
    commit(job.shop, {"old/a.txt": "a", ".gitignore": "*.log\n", "crlf.txt": "a\r\nb\r\n"})
    folder = job.begin()
    shutil.rmtree(folder / "old")
    (folder / "old").symlink_to(job.home)
    (folder / "README.md").unlink()
    (folder / "shop.py").chmod(0o755)
    new = {"README.md/Größe *.txt": b"\xe9\n", "-rf": b"\0\1", "crlf.txt": b"a\r\nc\r\n", os.fsdecode(b"caf\xe9"): b"x"}
    for name, content in (new | {"run.log": b"x", "__pycache__/a.pyc": b"x", "tool-output/1.txt": b"x"}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    summary = job.save().summary
    assert summary.startswith("8 files changed") and "-rf (binary" in summary and "Größe" in summary
    assert job.merge() == []
    assert {name: (job.shop / name).read_bytes() for name in new} == new
    assert (job.shop / "old").is_symlink() and os.access(job.shop / "shop.py", os.X_OK)
    (folder / "README.md").chmod(0o500)
    job.checkout.remove()
    assert not folder.exists() and (job.home / "crewline.toml").exists()


def test_a_secret_is_hidden_in_the_diff_with_a_warning(job):
    (job.begin() / "key.txt").write_text(KEY)
    diff = job.save()
    assert KEY.encode() not in diff.patch and "one of your secrets" in diff.summary


def test_too_many_new_files_are_refused(job, monkeypatch):
    monkeypatch.setattr(checkouts, "MAX_NEW_BYTES", 5)
    (job.begin() / "big").write_text("123456")
    with pytest.raises(CrewlineError, match=r"list it in \.gitignore"):
        job.save()


@pytest.mark.parametrize("name", ["shop.py", "untracked.txt", "ignored.env"])
def test_a_merge_overwrites_nothing_that_is_uncommitted(job, name):
    git(job.shop, "config", "merge.autoStash", "true")
    (job.shop / ".git/info/exclude").write_text("*.env\n")
    (job.begin() / name).write_text("theirs")
    job.save()
    (job.shop / name).write_text("mine")
    with pytest.raises(CrewlineError, match=f"uncommitted work .*: {name}"):
        job.merge()
    assert ((job.shop / name).read_text(), git(job.shop, "rev-parse", "HEAD")) == ("mine", job.base)


def test_staged_work_stays_staged_and_a_second_merge_does_nothing(job):
    (job.begin() / "shop.py").write_text(FIXED)
    job.save()
    commit(job.shop, {"LICENSE": "Free."})
    (job.shop / "README.md").write_text("Mine.")
    git(job.shop, "add", "README.md")
    assert job.merge() == job.merge() == []
    assert git(job.shop, "status", "--short") == "M  README.md" and git(job.shop, "rev-list", "--count", "HEAD") == "4"


def test_an_owner_on_another_branch_keeps_their_files(job):
    (job.begin() / "shop.py").write_text(FIXED)
    job.save()
    git(job.shop, "switch", "-qc", "mine")
    assert job.merge() == []
    assert (git(job.shop, "rev-parse", "main"), (job.shop / "shop.py").read_text()) == (job.tip, BUGGY)


class Hosting(BaseHTTPRequestHandler):
    """Git's own HTTP back end, behind the password "me:secret"."""

    def do_GET(self):
        body, (path, _, query) = self.rfile.read(int(self.headers["Content-Length"] or 0)), self.path.partition("?")
        answer = b"HTTP/1.0 401 Who?\r\nWWW-Authenticate: Basic realm=git\r\n\r\n"
        if self.headers["Authorization"] == "Basic bWU6c2VjcmV0":
            env = {"GIT_PROJECT_ROOT": self.server.root, "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "me"}
            env |= {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query}
            env |= {"CONTENT_TYPE": self.headers["Content-Type"] or ""}
            done = subprocess.run(["git", "http-backend"], input=body, env=ENV | env, capture_output=True)
            answer = b"HTTP/1.0 200 OK\r\n" + done.stdout
        self.wfile.write(answer)

    do_POST = do_GET


def test_a_remote_is_reached_with_the_owners_credentials_which_the_checkout_lacks(job, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", "shop", remote := tmp_path / "shop.git")
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Hosting)) as server:
        server.root, url = str(tmp_path), f"http://127.0.0.1:{server.server_port}/shop.git"
        with pytest.raises(CrewlineError, match="Git may sign in"):
            copies.Source(job.settings(url=url), "shop").target()
        (tmp_path / ".git-credentials").write_text(url.replace("//", "//me:secret@") + "\n")
        (tmp_path / ".gitconfig").write_text("[credential]\nhelper = store\n")
        (folder := job.begin(url=url)).joinpath("shop.py").write_text(FIXED)
        job.save()
        assert git(folder, "remote") == "" and "secret" not in (folder / ".git/config").read_text()
        (hook := remote / "hooks/pre-receive").write_text("#!/bin/sh\necho main is protected; exit 1\n")
        hook.chmod(0o755)
        with pytest.raises(CrewlineError, match="main is protected"):
            job.merge()
        hook.unlink()
        assert job.merge() == []
    assert git(remote, "rev-parse", "main") == job.tip


@pytest.mark.parametrize(
    ("repo", "fault"),
    [
        ({"path": "nowhere"}, "There is no folder"),
        ({"path": "~/shop/inner"}, "names the top folder"),
        ({"path": "~/empty"}, "has no commit"),
        ({"path": "~/shop", "branch": "trunk"}, "has no branch trunk"),
        ({"path": "workspace/shop"}, "agents can write"),
        ({"path": "~/shop", "url": "/shop"}, "either a path or a url"),
        ({"path": "https://example.com/shop"}, "write it as url"),
        ({"url": "ext::sh -c true"}, "is not a Git address"),
        ({"url": "-o@host:shop"}, "is not a Git address"),
        ({"path": "~/shop", "branch": "a..b"}, "not the name of a branch"),
    ],
)
def test_a_repository_that_cannot_be_used_says_why(job, tmp_path, repo, fault):
    (job.shop / "inner").mkdir()
    git(tmp_path, "init", "-q", "empty")
    with pytest.raises(CrewlineError, match=fault):
        require_out_of_reach(source := copies.Source(job.settings(**repo), "shop"))
        source.target()
