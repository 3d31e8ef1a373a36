"""Nothing that an agent can write runs with the rights of the payment command or of an MCP server."""

import os

import pytest

from orchestrator.agents.tools import toolbox
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import load
from tests.support.crew import toml
from tests.support.desk import TEAM

FILES = {
    "workspace/pay.sh": "",
    "workspace/bin/pay": "",
    "pay": "#!/bin/sh\n# once workspace/old.sh\ncat >> workspace/paid.log\n",
    "calls.sh": "sh workspace/pay.sh\n",
    "venv-pay": "#!HOME/workspace/venv/bin/python\n",
}
LINKS = {
    "link": "workspace/pay.sh",
    "hop": "link",
    "folder": "workspace",
    "workspace/out": "../pay",
    "module.py": "workspace/x.py",
    "bin/bank": "../workspace/bin/pay",
    "loop": "loop",
}
REFUSED = [
    ["sh", "workspace/pay.sh"],
    ["workspace/pay.sh"],
    ["./workspace/../workspace/not-there-yet"],
    ["HOME/workspaces/shop/pay"],
    ["/HOME/workspaces/shop/pay"],
    ["programs/coder/pay"],
    ["/usr/bin/env", "-i", "A=b", "python3.12", "-W", "ignore", "workspace"],
    ["timeout", "30s", "node", "--require=./workspace/hook", "pay.js"],
    ["ruby", "-Iworkspace", "pay.rb"],
    ["sh", "-c", "cd workspace && ./pay"],
    ["bash", "-lc", '. "$PWD/workspace/settings.txt"; ./pay'],
    ["python3", "-c", "import workspace.pay"],
    ["python3", "-m", "workspace.pay"],
    ["python3", "-mworkspace.pay"],
    ["python3", "-m", "module"],
    ["env", "PYTHONPATH=lib:workspace", "python3", "pay.py"],
    ["uv", "run", "--directory", "workspace", "pay"],
    ["./pay", "workspace/plugin"],
    ["./hop"],
    ["sh", "folder/pay.sh"],
    ["workspace/out"],
    ["bank"],
    ["sh", "calls.sh"],
    ["./venv-pay"],
]
ALLOWED = [
    ["./pay"],
    ["sh", "pay", "--log", "workspace/paid.log"],
    ["sh", "-c", "cat >> workspace/paid.log"],
    ["npx", "-y", "@example/files", "workspace"],
    ["python3", "-m", "files", "--root=HOME/workspace"],
    ["python3", "workspace-tools/pay.py", "x" * 5000],
    ["./loop"],
]


@pytest.fixture
def start(tmp_path):
    home = tmp_path.resolve()
    for name, text in FILES.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text.replace("HOME", str(home)))
        (home / name).chmod(0o755)
    (home / "bin").mkdir()
    for name, target in LINKS.items():
        (home / name).symlink_to(target)

    def start(setting, command, **variables):
        """Why Crewline does not start with this command, or nothing."""
        section = {"command": [word.replace("HOME", str(home)) for word in command], "env": [*variables]}
        config = {"money": section} if setting == "money" else {"mcp": {"shop": section}}
        (home / "crewline.toml").write_text(toml({"agents": TEAM, **config}))
        try:
            toolbox.check_rules(load({"CREWLINE_HOME": str(home), "PATH": f"{home}/bin:{os.defpath}", **variables}))
        except CrewlineError as error:
            return str(error)
        return ""

    return start


@pytest.mark.parametrize("setting", ["money", "mcp.shop"])
def test_a_command_that_runs_what_agents_can_write_stops_the_start(start, setting):
    assert [command for command in REFUSED if f"{setting}.command is not run" not in start(setting, command)] == []
    assert "move it to" in start(setting, REFUSED[0])
    assert [(command, fault) for command in ALLOWED if (fault := start(setting, command))] == []


@pytest.mark.parametrize(
    ("name", "value"), [("PATH", "/bin:workspace/bin"), ("PYTHONPATH", "folder"), ("NODE_OPTIONS", "-r ./workspace/x")]
)
def test_so_does_a_variable_that_leads_there(start, name, value):
    assert f"Take that out of {name}" in start("money", ["./pay"], **{name: value})
    assert start("money", ["./pay"], RECEIPTS_PATH=value) == ""
