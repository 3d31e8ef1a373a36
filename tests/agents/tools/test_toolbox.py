import re
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator.agents.tools import registry, toolbox
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import load
from orchestrator.store import schema as db
from orchestrator.store.states import Mode, RunKind
from tests.servers.models import call
from tests.support.bench import need_sandbox
from tests.support.crew import eventually

READING = {"read_file", "list_files", "search_files"}
SHOP = {"shop": {"command": ["./shop"]}}
DOCS = (Path(__file__).parents[3] / "docs/tools.md").read_text()


async def granted(bench, kind):
    return registry.BUILT_IN.keys() & await bench.tools_for(replace(bench.held.run, kind=RunKind(kind)))


async def test_what_each_kind_of_run_gets_by_default(bench):
    await bench.start()
    assert await granted(bench, "task") == {*READING, "write_file", "edit_file", "send_file", "shell", "fetch", "spend"}
    assert await granted(bench, "chat") == {*READING, "send_file"}
    assert await granted(bench, "review") == {*READING, "fetch", "shell"}
    assert await granted(bench, "verdict") == set()


async def test_grants_name_groups_or_single_tools(bench):
    await bench.start(jim={"tools": ["read_file", "fetch", "web_search"]})
    assert await granted(bench, "task") == {"read_file", "fetch"} and "delegate" in bench.held.tools
    assert "There is no tool" in await bench.error("shell", command="true")
    config = bench.held.settings.config
    assert [registry.is_granted(config, agent, "web_search") for agent in ("jim", "clawdy")] == [True, False]


@pytest.mark.parametrize(
    ("config", "error"),
    [
        ({"jim": {"tools": ["file"]}}, 'agents.jim.tools has "file", which is not a tool: did you mean files?'),
        ({"jim": {"tools": ["shpo"]}, "mcp": SHOP}, "did you mean shop?"),
        ({"tools": {"shel": {"approval": True}}}, "tools.shel is not a tool: did you mean shell?"),
        ({"tools": {"shpo__buy": {"approval": True}}, "mcp": SHOP}, "did you mean shop__buy?"),
        ({"tools": {"buy": {"approval": True}}, "mcp": SHOP}, "SERVER__TOOL"),
        ({"tools": {"fetch": {"spending": "cost"}}}, "its arguments are: url"),
        ({"tools": {"send_file": {"spending": "path"}}}, "cannot be set as spending"),
        ({"mcp": {"files": SHOP["shop"]}}, "name of a built-in"),
        ({"mcp": {"a__b": SHOP["shop"]}}, "mcp.a__b is not a usable name"),
        ({"mcp": {"shop": {}}}, "mcp.shop needs exactly one of command and url"),
        ({"mcp": {"shop": {"url": "http://a.test", "env": ["A"]}}}, "env only with a command"),
        ({"fetch": {"allow": ["http://nas:80"]}}, "a host, an address or a network"),
        ({"fetch": {"headers": {'"a.test/v1"': {"Accept": "a"}}}}, "with no path"),
        ({"fetch": {"headers": {'"a.test"': {"Authorization": "Bearer plum-orchard"}}}}, "belongs in .env"),
        ({"fetch": {"headers": {'"a.test"': {"X": "${OPENAI_API_KEY}"}}}}, "Crewline itself uses"),
        ({"fetch": {"headers": {'"a.test"': {"X": "${A}"}}}, "variables": {"A": "plum-orchard\nb"}}, "one line"),
        ({"jim": {"env": ["TELEGRAM_BOT_TOKEN"]}}, "Crewline itself uses"),
        ({"jim": {"env": ["BANK_KEY"]}, "money": {"env": ["BANK_KEY"]}}, "Crewline itself uses"),
        ({"mcp": {"shop": {"command": "a", "env": ["CREWLINE_DATABASE_URL"]}}}, "Crewline itself uses"),
        ({"jim": {"env": ["SHOP"]}}, "add SHOP to .env"),
    ],
)
async def test_a_mistake_stops_the_start(bench, config, error):
    with pytest.raises(CrewlineError, match=re.escape(error)) as raised:
        bench.settings(**config)
    assert "plum-orchard" not in str(raised.value)


async def test_a_secret_of_several_lines_is_hidden_in_json_and_line_by_line(bench):
    key = 'first-line-of-a-long-key\nsecond "line" of a long key'
    redact = bench.settings(jim={"env": ["SSH"]}, variables={"SSH": key}).redact
    assert redact(key.replace("\n", "\r\n")) == "[secret]\r\n[secret]"
    assert redact(key.replace("\n", "\\n").replace('"', '\\"')) == "[secret]"


@pytest.mark.parametrize("example", re.findall(r"```toml\n(.*?)```", DOCS, re.DOTALL), ids=lambda text: text.split()[0])
def test_the_examples_in_the_docs_start(tmp_path, example):
    (tmp_path / "crewline.toml").write_text(example)
    (tmp_path / ".env").write_text(re.search(r"```dotenv\n(.*?)```", DOCS, re.DOTALL)[1])
    assert tomllib.loads(example)
    toolbox.check_rules(load({"CREWLINE_HOME": str(tmp_path)}))


def test_the_owner_gets_a_file_that_a_sandboxed_command_made(crew):
    need_sandbox()
    steps = [
        call("write_file", path="prices.csv", content="bolts,12\nnuts,30\n"),
        call("shell", command="awk -F, '{sum += $2} END {print sum}' prices.csv > sum.txt"),
        call("send_file", path="sum.txt", caption="The sum"),
        "[DONE:sum] I sent the sum.",
    ]
    crew.script("jim", steps)
    crew.serve().owner.say("@jim [TASK:sum] Add up the prices.")
    assert crew.tg.wait_for("sum is DONE", "sum.txt: The sum")
    assert eventually(lambda: [sent.document for sent in crew.tg.messages if sent.document]) == [b"42\n"]
    assert crew.tg.wait_for("I sent the sum.") and crew.models.refusals == []


async def test_in_read_only_mode_only_tools_that_read_run(bench):
    await bench.start()
    await bench.ok("write_file", path="a.txt", content="old")
    await bench.held.store.write(lambda tx: db.projects.update_all(tx, mode=Mode.READONLY))
    assert "read-only" in await bench.error("write_file", path="a.txt", content="new")
    assert "read-only" in await bench.error("edit_file", path="a.txt", old="old", new="new")
    assert "read-only" in await bench.error("shell", command="echo new > a.txt")
    assert await bench.ok("read_file", path="a.txt") == "old"
