"""A bug is fixed in a repository and merged by a tap, through the real bot, sandbox and Git."""

import asyncio
import json
import re
import shutil
import socket
import threading

import pytest

from orchestrator.service import backups
from orchestrator.settings.load import load
from tests.servers.models import call
from tests.servers.programs import StandIn
from tests.support.bench import need_sandbox
from tests.support.crew import eventually
from tests.support.repos import BUGGY, FIXED, commit, git, make_shop

CHECK = "python3 -c 'import shop; assert shop.total([1, 2]) == 3' && touch checked.log"
FIX = "sed -i 's/ + 1//' shop.py"
# Kills the service that has started a merge. Git then does not run, runs as an orphan, or has run.
DYING_GIT = """\
#!/bin/sh
if [ "$1" = merge ] && [ -e {flag} ]; then
    when=$(cat {flag}); rm {flag}
    [ $when = after ] && {git} "$@"
    kill -9 $PPID
    [ $when = during ] || exit 1
fi
exec {git} "$@"
"""


@pytest.fixture
def shop(crew, tmp_path):
    crew.config["repos"] = {"shop": {"path": str(folder := make_shop(tmp_path / "owner" / "shop"))}}
    return folder


def steps(**by_task):
    """A model that plays the steps of whichever task it is given. A step may be a function of what it has seen."""

    def answer(seen):
        step = by_task[re.match(r"\[TASK:(.*?)]", seen.first)[1].replace("-", "_")][seen.step]
        return step(seen) if callable(step) else step

    return answer


def left_on_disk(crew):
    return [*(crew.home / "checkouts").iterdir(), *git(crew.home / "repos/shop.git", "branch").split()]


def test_a_fix_is_checked_reviewed_and_merged_once_beside_another_task_whenever_the_service_dies(crew, shop, tmp_path):
    need_sandbox()
    edited, go_on, flag = threading.Barrier(3), threading.Event(), tmp_path / "flag"
    (wrapper := tmp_path / "git").write_text(DYING_GIT.format(flag=flag, git=shutil.which("git")))
    wrapper.chmod(0o755)
    crew.env["PATH"] = f"{tmp_path}:{crew.env['PATH']}"

    def look(_):
        if not go_on.is_set():
            edited.wait(60)
            go_on.wait(60)
        return call("shell", command="git status --short; git branch --show-current; cat shop.py README.md")

    def report(seen):
        return f"[DONE] I see:\n```\n{seen.last}\n```"

    fix = [call("shell", command=f"{FIX} && git commit -qam 'Fix it'"), look, report]
    docs = [call("write_file", path="README.md", content="A fine shop.\n"), look, report]
    crew.script("jim", steps(fix=fix, docs=docs))
    crew.script(
        "clawdy", lambda seen: "APPROVED: good" if "-    return sum(prices) + 1" in seen.first else "REFUSED: ?"
    )
    crew.config["agents"]["jim"] |= {"max_tasks": 2, "tools": ["files", "shell"]}
    (shop / "notes.txt").write_text("mine")
    before = git(shop, "for-each-ref")
    crew.start().owner.say(f'@jim [TASK:fix] repo=shop reviewer=clawdy check="{CHECK}" The total is too high.')
    crew.owner.say("@jim [TASK:docs] repo=shop Praise the shop.")
    edited.wait(60)
    assert "+A fine shop." in crew.cli("task", "diff", "docs").stdout
    crew.kill()
    go_on.set()
    crew.start()
    fixed = crew.tg.wait_for("fix is DONE (jim, checked by a command and clawdy)", "1 file changed", button="Merge")
    praised = crew.tg.wait_for("docs is DONE", "README.md +1 −1", button="Merge")
    assert "crewline/fix-1\ndef" in fixed.text and "fine" not in fixed.text and "+ 1" in praised.text
    assert fixed.buttons == ["Merge", "Discard"] and not fixed.silent
    sent = crew.tg.wait_until(lambda: [one for one in crew.tg.messages if one.file_name == "fix-1.diff"])
    assert sent[0].document.decode() == crew.cli("task", "diff", "fix").stdout
    assert (git(shop, "for-each-ref"), (shop / "shop.py").read_text()) == (before, BUGGY)

    for result, moments in ((fixed, ["before", "during"]), (praised, ["after"])):
        for at, when in enumerate(moments):
            flag.write_text(when)
            crew.start() if at else crew.owner.tap(result, "Merge")
            crew.process.wait(60)
        crew.start().tg.wait_until(lambda result=result: not result.buttons)
    crew.tg.wait_for("Merged docs into main")
    assert ((shop / "shop.py").read_text(), (shop / "README.md").read_text()) == (FIXED, "A fine shop.\n")
    assert git(shop, "status", "--short") == "?? notes.txt" and not (shop / "checked.log").exists()
    subjects = ["Begin", "Merge branch 'crewline/docs-2'", "Praise the shop.", "The total is too high."]
    assert sorted(git(shop, "log", "--format=%s").split("\n")) == subjects
    assert f"commit {git(shop, 'rev-parse', 'HEAD^')[:12]}" in fixed.text
    eventually(lambda: not left_on_disk(crew))


@pytest.mark.parametrize("sandbox", [False, True], ids=["open", "sandbox"])
@pytest.mark.parametrize("kind", ["command", "claude-code", "codex"])
def test_a_program_works_in_the_checkout(crew, shop, kind, sandbox):
    if sandbox:
        need_sandbox()
    work = f"{FIX} && git commit -qam Fixed && git branch --show-current > branch.txt"
    agent = {"command": ["sh", "-c", f"{work} && echo '[DONE] Fixed.'"]}
    if kind != "command":  # a stand-in reads its script from the folder that it works in
        agent = StandIn(kind, crew.home, crew.workspace).config
        script = {"starts": [[["sh", work], ["say", "[DONE] Fixed."]]], "version": "2.1.300"}
        commit(shop, {"script.json": json.dumps(script), ".gitignore": "log.jsonl\n"})
    crew.config["agents"] = {"coder": agent | {"sandbox": sandbox, "network": True}}
    crew.serve().owner.say("@coder [TASK:fix] repo=shop Fix the total.")
    crew.owner.tap(crew.tg.wait_for("fix is DONE", button="Merge"), "Merge")
    crew.tg.wait_for("Merged fix")
    assert ((shop / "shop.py").read_text(), (shop / "branch.txt").read_text()) == (FIXED, "crewline/fix-1\n")
    assert git(shop, "log", "-1", "--format=%an") == "coder"


def test_a_conflict_goes_back_to_the_agent_until_it_is_resolved(crew, shop):
    both = "def total(prices):\n    return round(sum(prices))\n"

    def resolve(seen):
        if "markers are still in shop.py" not in seen.first:
            return [call("read_file", path="shop.py"), "[DONE] Nothing to do."][seen.step]
        return [call("write_file", path="shop.py", content=both), "[DONE] Both are kept."][seen.step]

    fix = [call("write_file", path="shop.py", content=FIXED), "[DONE] Fixed."]
    crew.script("jim", steps(fix=fix, fix_conflict=[resolve, resolve]))
    crew.script("clawdy", lambda _: "APPROVED: good")
    crew.serve().owner.say("@jim [TASK:fix] repo=shop reviewer=clawdy Fix the total.")
    first = crew.tg.wait_for("fix is DONE", button="Merge")
    theirs = commit(shop, {"shop.py": "def total(prices):\n    return round(sum(prices)) + 1\n"})
    crew.owner.tap(first, "Merge")
    second = crew.tg.wait_for("fix-conflict is DONE (jim, checked by clawdy)", "Both are kept.", button="Merge")
    assert any("<<<<<<<" in seen.last for seen in crew.requests("jim"))
    assert git(shop, "rev-parse", "HEAD") == theirs and not first.buttons

    (shop / "shop.py").write_text("half written")
    crew.owner.tap(second, "Merge")
    refusal = crew.tg.wait_for("did not go through", "uncommitted work", "shop.py", button="Merge")
    assert (shop / "shop.py").read_text() == "half written"
    git(shop, "checkout", "shop.py")
    crew.owner.tap(refusal, "Merge")
    crew.tg.wait_for("Merged fix-conflict")
    assert (shop / "shop.py").read_text() == both and git(shop, "rev-parse", "HEAD^2") == theirs


def test_a_repository_is_added_by_card_and_a_subtask_an_upload_and_a_follow_up_use_one_branch(crew, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", make_shop(tmp_path / "shop"), remote := tmp_path / "remote.git")
    fix = [
        call("read_file", path="uploads/bug.txt"),
        lambda seen: call("delegate", agent="clawdy", name="part", text=seen.last),
        "I wait.",
        "[DONE] Fixed.",
    ]
    crew.script(
        "jim", steps(fix=fix, fix_again=[call("write_file", path="NEWS", content="Fixed.\n"), "[DONE] NEWS has it."])
    )
    crew.script("clawdy", steps(part=[call("edit_file", path="shop.py", old=" + 1", new=""), "[DONE] Edited."]))
    crew.serve().owner.say(f"/repo add Shop file://{remote}")
    crew.owner.tap(crew.tg.wait_for("Add the repository shop", "your Git credentials", button="Approve"), "Approve")
    eventually(lambda: "repos.shop" in (crew.home / "crewline.toml").read_text())
    crew.tg.wait_for("Add the repository shop", "in force")
    crew.owner.send_file("document", b"One too many.", "bug.txt", "@jim [TASK:fix] repo=shop See the report.")
    first = crew.tg.wait_for("fix is DONE", "1 file changed", button="Push")
    assert "One too many." in crew.requests("clawdy")[0].first and "shop" in crew.requests("jim")[0].system
    crew.owner.tap(first, "Push")
    crew.tg.wait_for("Pushed crewline/fix-1")
    assert git(remote, "show", "crewline/fix-1:shop.py") == FIXED.strip() != git(remote, "show", "main:shop.py")
    crew.owner.say("Note it in NEWS.", reply_to=first)
    crew.owner.tap(crew.tg.wait_for("NEWS has it.", "2 files changed", button="Merge"), "Merge")
    crew.tg.wait_for("Merged fix-again")
    assert git(remote, "ls-tree", "-r", "--name-only", "main").split() == ["NEWS", "README.md", "shop.py"]


def test_what_a_cancelled_task_leaves_is_kept_until_it_is_discarded(crew, shop):
    crew.script("jim", [call("write_file", path="shop.py", content=FIXED), call("ask", question="More?")])
    crew.serve().owner.say("@jim [TASK:fix] repo=shop Fix the total.")
    crew.tg.wait_for("More?")
    crew.owner.say("/cancel fix")
    left = crew.tg.wait_for("fix was cancelled", "shop.py +1 −1", button="Discard")
    eventually(lambda: left_on_disk(crew) == ["crewline/fix-1"])
    crew.owner.tap(left, "Discard")
    eventually(lambda: not left_on_disk(crew))
    assert left.silent and "+    return sum(prices)\n" in crew.cli("task", "diff", "fix").stdout


@pytest.mark.parametrize("daily", [False, True])
def test_a_backup_takes_finished_and_unfinished_branches_to_a_new_home(crew, tmp_path, daily):
    commit(whole := make_shop(tmp_path / "whole"), {"LICENSE": "Free.\n"})
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{whole}", shop := tmp_path / "shallow")
    crew.config["repos"] = {"shop": {"path": str(shop)}}
    fix = [call("write_file", path="shop.py", content=FIXED), "[DONE] Fixed."]
    docs = [call("write_file", path="NEWS", content="News.\n"), call("ask", question="More?"), "[DONE] Written."]
    crew.script("jim", steps(fix=fix, docs=docs))
    assert crew.cli("task", "add", "--repo", "shop", "--name", "fix", "Fix it.").returncode == 0
    crew.serve().owner.say("@jim [TASK:docs] repo=shop Write the news.")
    fixed, question = crew.tg.wait_for("fix is DONE", button="Merge"), crew.tg.wait_for("More?")
    crew.stop()
    file = tmp_path / "saved.zip"
    if daily:
        assert asyncio.run(backups._make(load(crew.env), file)) is None
    else:
        saved = crew.cli("backup", str(file))
        assert saved.returncode == 0 and "Left out" not in saved.stdout
    shutil.rmtree(crew.home)
    crew.home.mkdir()
    restored = crew.cli("restore", str(file))
    assert restored.returncode == 0 and "Left out" not in restored.stdout
    crew.serve().owner.say("No.", reply_to=question)
    for result in (fixed, crew.tg.wait_for("docs is DONE", "NEWS +1", button="Merge")):
        crew.owner.tap(result, "Merge")
    crew.tg.wait_for("Merged docs")
    assert ((shop / "shop.py").read_text(), (shop / "NEWS").read_text()) == (FIXED, "News.\n")


def test_the_lead_gives_the_task_and_can_only_ask_for_the_merge(crew, shop):
    give = call("delegate", agent="clawdy", name="fix", text="Fix the total.", repo="shop")
    crew.script("jim", [give, "clawdy has it.", call("merge_task", name="fix"), "It waits for your tap."])
    crew.script("clawdy", [call("write_file", path="shop.py", content=FIXED), "[DONE] Fixed."])
    crew.serve().owner.say("the shop's total is wrong")
    crew.tg.wait_for("fix is DONE", button="Merge")
    assert "Git repositories: shop" in crew.requests("jim")[0].system
    assert "on the branch crewline/fix-1" in crew.requests("clawdy")[0].first
    api = crew.caller(crew.owner_token())
    assert "-    return sum(prices) + 1" in api.ask("/v1/owner/tasks/diff", name="fix")["diff"]
    assert api.post("/v1/owner/tasks/merge", json={"name": "fix", "commit": "0" * 12}).is_client_error
    crew.owner.say("merge it")
    card = crew.tg.wait_for("Merge fix", "shop.py +1 −1", button="Approve")
    assert (shop / "shop.py").read_text() == BUGGY
    crew.owner.tap(card, "Approve")
    crew.tg.wait_for("Merged fix into main")
    assert (shop / "shop.py").read_text() == FIXED


def test_the_doctor_tries_each_repository(crew, shop):
    crew.config |= {"agents": {}, "repos": crew.config["repos"] | {"gone": {"path": "gone"}}}
    said = crew.cli("doctor").stdout
    assert re.search(r"(?i)ok +repo shop +Tasks start from main", said)
    assert re.search(r"(?i)fail +repo gone +There is no folder .* Correct repos\.gone\.path", said)


@pytest.mark.parametrize("then", ["reviewer=looker", 'check="git status; git commit -qam Mine"'])
def test_git_outside_the_sandbox_runs_nothing_that_an_agent_put_in_the_checkouts_settings(crew, shop, tmp_path, then):
    settings = f'[core]\nfsmonitor = touch {tmp_path}/ran\n[filter "own"]\nclean = touch {tmp_path}/ran\n'
    files = {".git/config": settings, ".gitattributes": "* filter=own\n", "shop.py": FIXED}
    crew.script(
        "jim", [*(call("write_file", path=path, content=text) for path, text in files.items()), "[DONE] Fixed."]
    )
    crew.config["agents"]["looker"] = {"command": ["sh", "-c", "git commit -qam Mine && echo APPROVED: good"]}
    crew.config["shell"] = {"sandbox": False}
    crew.serve().owner.say(f"@jim [TASK:fix] repo=shop {then} Fix the total.")
    crew.tg.wait_for("fix is DONE (jim, checked by", button="Merge")
    assert not (tmp_path / "ran").exists()


def test_the_lead_follows_up_on_the_branch_with_its_checks_and_asks_before_a_discard(crew, shop):
    crew.script("jim", [call("follow_up", name="fix"), "On it.", call("discard_task", name="fix"), "Tap it."])
    fix, news = (call("write_file", path=path, content=FIXED) for path in ("shop.py", "NEWS"))
    crew.script("clawdy", steps(fix=[fix, "[DONE] Fixed."], fix_again=[news, "[DONE] NEWS has it."]))
    crew.script("local", lambda _: "APPROVED: good")
    crew.serve().owner.say("@clawdy [TASK:fix] repo=shop reviewer=local Fix the total.")
    crew.tg.wait_for("fix is DONE", button="Merge")
    crew.owner.say("note that fix in NEWS too")
    crew.tg.wait_for("fix-again is DONE (clawdy, checked by local)", "2 files changed", button="Merge")
    crew.tg.wait_for("On it.")
    crew.owner.say("throw it away")
    crew.owner.tap(crew.tg.wait_for("Discard fix-again", "NEWS +2", button="Approve"), "Approve")
    eventually(lambda: not left_on_disk(crew))


def test_files_that_git_cannot_take_as_they_should_be_are_named_and_kept(crew, shop):
    git(shop, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    commit(shop, {".gitattributes": "*.psd filter=lfs -text\n"})
    inner, logo = (call("write_file", path=path, content="Mine.") for path in ("vendor/fix.py", "logo.psd"))
    crew.script("jim", steps(inner=[inner, "[DONE] Fixed."], logo=[logo, "[DONE] Drawn."]))
    crew.serve().owner.say("@jim [TASK:inner] repo=shop Fix the library.")
    crew.owner.say("@jim [TASK:logo] repo=shop Draw a logo.")
    crew.tg.wait_for("inner is DONE", "No file changed", "Left out", "vendor/", "inner-1.kept")
    crew.tg.wait_for("logo is DONE", "Git LFS or git-crypt: logo.psd")
    eventually(lambda: [one.name for one in (crew.home / "checkouts").iterdir()] == ["inner-1.kept"])
    assert (crew.home / "checkouts/inner-1.kept/vendor/fix.py").read_text() == "Mine."


def test_a_retry_can_ignore_what_the_first_try_added(crew, shop):
    junk = call("write_file", path="build/junk", content="x")
    crew.script("jim", [junk, "[DONE] Built.", call("write_file", path=".gitignore", content="build\n"), "[DONE] So."])
    crew.script("clawdy", ["REFUSED: ignore build.", "APPROVED: good"])
    crew.serve().owner.say("@jim [TASK:fix] repo=shop reviewer=clawdy Build it.")
    assert "1 file changed" in crew.tg.wait_for("fix is DONE", button="Merge").text


def test_a_conflict_with_an_amended_commit_does_not_bring_the_old_one_back(crew, shop):
    dropped = commit(shop, {"passwords.txt": "Oops."})
    write = call("write_file", path="shop.py", content=FIXED)
    crew.script("jim", steps(fix=[write, "[DONE] Fixed."], fix_conflict=[write, "[DONE] Resolved."]))
    crew.serve().owner.say("@jim [TASK:fix] repo=shop Fix the total.")
    first = crew.tg.wait_for("fix is DONE", button="Merge")
    git(shop, "reset", "-q", "--hard", "HEAD^")
    commit(shop, {"shop.py": BUGGY.replace("1", "2")})
    crew.owner.tap(first, "Merge")
    crew.owner.tap(crew.tg.wait_for("fix-conflict is DONE", "1 file changed", button="Merge"), "Merge")
    crew.tg.wait_for("Merged fix-conflict")
    assert (shop / "shop.py").read_text() == FIXED and dropped not in git(shop, "rev-list", "HEAD")


def test_nothing_is_pushed_to_a_folder_that_agents_can_write(crew, shop):
    git(shop, "clone", "-q", "--bare", ".", mirror := crew.workspace / "mirror.git")
    git(shop, "remote", "add", "origin", mirror)
    crew.script("jim", [call("write_file", path="shop.py", content=FIXED), "[DONE] Fixed."])
    crew.serve().owner.say("@jim [TASK:fix] repo=shop Fix the total.")
    crew.owner.tap(crew.tg.wait_for("fix is DONE", button="Push"), "Push")
    crew.tg.wait_for("did not go through", "a folder that agents can write")


def test_a_remote_that_never_answers_holds_up_neither_another_repository_nor_a_stop(crew, shop, tmp_path):
    crew.config["repos"]["slow"] = {"path": str(slow := make_shop(tmp_path / "slow"))}
    crew.script("jim", lambda seen: [call("write_file", path="shop.py", content=FIXED), "[DONE] Fixed."][seen.step])
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        git(slow, "remote", "add", "origin", f"git://127.0.0.1:{silent.getsockname()[1]}/slow.git")
        crew.start().owner.say("@jim [TASK:first] repo=slow Fix the total.")
        crew.owner.say("@jim [TASK:second] repo=shop Fix the total.")
        crew.owner.tap(crew.tg.wait_for("first is DONE", button="Push"), "Push")
        with silent.accept()[0]:
            crew.owner.tap(crew.tg.wait_for("second is DONE", button="Merge"), "Merge")
            crew.tg.wait_for("Merged second")
            assert crew.stop() == 0
