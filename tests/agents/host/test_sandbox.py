import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from orchestrator.agents.host import sandbox
from tests.support.bench import need_sandbox


@pytest.fixture
def run(tmp_path, monkeypatch):
    need_sandbox()
    for folder in ("crew/workspace", "user/tools", "user/state"):
        (tmp_path / folder).mkdir(parents=True)
    for file in ("crew/.env", "user/.netrc", "user/tools/a"):
        (tmp_path / file).write_text(file)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))

    def run(script, network=False, workspace="workspace", **paths):
        argv = sandbox.wrap(
            ["bash", "-c", script], (home := tmp_path / "crew") / workspace, home, network=network, **paths
        )
        return subprocess.run(argv, env={"PATH": os.defpath}, capture_output=True, text=True).stdout.split()

    return run


def test_only_the_workspace_and_a_private_tmp_are_writable(run, tmp_path):
    tried = f". /tmp .. / /usr /etc {tmp_path}/user"
    assert run(f"for folder in {tried}; do test -w $folder && echo $folder; done; touch made") == [".", "/tmp"]
    assert (tmp_path / "crew/workspace/made").exists()
    (tmp_path / "other").touch()
    assert run(f"ls {tmp_path}; test -e /etc/shadow && echo shadow") == ["crew", "user"]


@pytest.mark.parametrize("through_a_link", [False, True])
def test_both_homes_stay_hidden_inside_a_folder_that_is_shown(run, tmp_path, tmp_path_factory, through_a_link):
    (tmp_path / "shown").touch()
    (link := tmp_path_factory.mktemp("links") / "link").symlink_to(tmp_path)
    top = link if through_a_link else tmp_path
    assert run(f"cd {top} && find . -type f", read_only=[top]) == ["./shown"]


def test_a_further_project_sees_no_more_of_the_home_than_the_first(run, tmp_path):
    (tmp_path / "crew/workspaces/shop").mkdir(parents=True)
    (tmp_path / "crew/workspace/theirs").touch()
    script = f"touch ours; cd {tmp_path}; find . -type f"
    assert run(script, workspace="workspaces/shop", read_only=[tmp_path]) == ["./crew/workspaces/shop/ours"]


def test_named_folders_in_a_home_are_shown(run, tmp_path):
    user = tmp_path / "user"
    paths = {"read_only": [user / "tools", user / "missing"], "writable": [user / "state"]}
    assert run(f"cd {user}; touch tools/b state/c; find . -type f | sort", **paths) == ["./state/c", "./tools/a"]


def test_there_is_no_network_unless_granted(run):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]} && echo reached || echo alone"
        assert (run(script), run(script, network=True)) == (["alone"], ["reached"])


def test_an_account_whose_home_is_the_root_still_works(run, monkeypatch):
    monkeypatch.setenv("HOME", "/")
    assert run("echo works") == ["works"]


@pytest.mark.parametrize("installed", [False, True])
def test_a_missing_or_broken_bubblewrap_is_not_available(tmp_path, monkeypatch, installed):
    if installed:
        Path(tmp_path, "bwrap").symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not sandbox.available.__wrapped__()


@pytest.mark.parametrize(
    ("rule", "words"), [("1\n", "apparmor_parser -r"), ("0\n", "containers"), (None, "containers")]
)
def test_the_cure_names_apparmor_where_its_rule_is_on(tmp_path, monkeypatch, rule, words):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sandbox, "APPARMOR_RULE", tmp_path / "rule")
    if rule:
        (tmp_path / "rule").write_text(rule)
    assert sandbox.cure().startswith("Install bubblewrap")
    (tmp_path / "bwrap").touch(0o700)
    assert words in sandbox.cure()
