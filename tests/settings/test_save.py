"""Changing crewline.toml keeps what the owner wrote, and never leaves a file that does not load."""

import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.save import change_settings

WRITTEN = """\
# My team
[agents.jim]
model = "anthropic:a"  # the cheap one

[agents.ann]
external = true

# About money
[money]
peer_from = 10
"""


@pytest.fixture
def change(tmp_path):
    def change(changes, text=WRITTEN):
        (file := tmp_path / "crewline.toml").write_text(text)
        change_settings(tmp_path, changes)
        return file.read_text()

    return change


@pytest.mark.parametrize(
    ("changes", "old", "new"),
    [
        ({("agents", "jim", "model"): "openai:b"}, "anthropic:a", "openai:b"),
        ({("agents", "ann"): {"role": 'Says "hi"'}}, "true\n", 'true\nrole = "Says \\"hi\\""\n'),
        ({("agents", "bo"): {"external": True}}, "10\n", "10\n\n[agents.bo]\nexternal = true\n"),
        ({("agents", "ann", "price"): {"input": 0, "output": 1}}, "true\n", "true\nprice = {input = 0, output = 1}\n"),
        ({("agents", "ann"): None}, "[agents.ann]\nexternal = true\n\n", ""),
        ({("money", "peer_from"): None, ("budget", "daily"): None}, "peer_from = 10\n", ""),
    ],
)
def test_only_what_is_changed_changes(change, changes, old, new):
    assert change(changes) == WRITTEN.replace(old, new)


@pytest.mark.parametrize(
    "text",
    [
        "agents = { jim = { external = true } }",
        "agents.jim.external = true",
        "[agents]\njim.external = true",
        "[agents.jim]\r\nexternal\xa0= true\r\n[money]\r\n",
    ],
)
def test_any_way_of_writing_a_table_takes_more(change, text):
    changes = {("agents", "bo"): {"external": True}, ("agents", "jim", "role"): "Zoë", ("timezone",): "UTC"}
    table = tomllib.loads(change(changes, text))
    assert table["agents"] == {"jim": {"external": True, "role": "Zoë"}, "bo": {"external": True}}
    assert table["timezone"] == "UTC"


@pytest.mark.parametrize(
    ("changes", "text", "said"),
    [
        ({("agents", "jim", "backup"): "nobody"}, WRITTEN, "agents.jim.backup"),
        ({("money", "peer_from", "x"): 1}, WRITTEN, "by hand"),
        ({("budget", "daily"): 1}, "[money", "write key = value"),
    ],
)
def test_a_change_that_would_not_load_changes_nothing(change, tmp_path, changes, text, said):
    with pytest.raises(CrewlineError, match=said):
        change({("budget", "task"): 1, **changes}, text)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("crewline.toml", text)]


def test_changes_made_at_once_are_all_kept(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: change_settings(tmp_path, {("agents", name, "external"): True}), "abcdefgh"))
    assert sorted(tomllib.loads((tmp_path / "crewline.toml").read_text())["agents"]) == list("abcdefgh")
