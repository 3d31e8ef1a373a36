"""The examples in the manual work."""

import re
import tomllib
from pathlib import Path

import pytest

from orchestrator.agents.tools import manual, registry, team
from orchestrator.chat.commands import COMMANDS
from orchestrator.store import schema as db
from tests.support.desk import Desk

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


@pytest.fixture
def chat(tmp_path):
    with Desk(f"sqlite:///{tmp_path}/crewline.db") as desk:
        yield desk


@pytest.mark.parametrize("page", ["agents.md", "schedules.md", "telegram.md"])
def test_each_chat_example_is_accepted(chat, page):
    lines = [line for block in blocks(page, "text") for line in block.splitlines()]
    assert lines
    for line in lines:
        before = [chat.rows(table) for table in (db.tasks, db.runs, db.schedules, db.preferences)]
        answer = chat.say(line)
        assert [chat.rows(table) for table in (db.tasks, db.runs, db.schedules, db.preferences)] != before, answer


def test_each_form_of_schedule_is_understood(chat):
    table = PAGES["schedules.md"].partition("| Form |")[2].partition("\n\n")[0]
    forms = re.findall("`(.*?)`", table)
    assert len(forms) > 10
    for form in forms:
        assert "added" in chat.say(f"/schedule {form} report"), form


def test_every_chat_command_is_documented():
    assert [name for name in COMMANDS if f"`/{name}" not in PAGES["telegram.md"]] == []


def test_every_tool_is_documented():
    tools = {*registry.BUILT_IN, *(tool.spec.name for tools in team.BY_RUN_KIND.values() for tool in tools)}
    named = set(re.findall(r"`(\w+)[`(]", "\n".join(PAGES.values())))
    assert tools - named == set()


def test_links_between_pages_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?:docs/)?([\w-]+\.md)?(?:#([\w-]+))?\)", text):
            headings = re.findall(r"^#+ (.*)", PAGES[target or page], re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
            assert not anchor or anchors.count(anchor) == 1, (page, target, anchor)


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", PAGES["README.md"], re.MULTILINE)
    assert sorted([*listed, "README.md"]) == sorted(PAGES)


def test_the_lead_finds_what_an_owner_asks_for():
    wanted = {
        "how do I reach the board from my phone?": "tailscale serve",
        "how do I make a backup?": "crewline backup",
        "restore a backup": "crewline restore",
        "add an agent": "/agent add",
        "let a colleague use the bot": "telegram.members",
        "change the model of an agent": "/model jim",
        "raise the daily budget": "/budget daily",
        "stop the notifications at night": "/quiet",
        "replace my API key": "Team page",
        "use my Claude subscription": "crewline setup",
        "let agents pay by themselves": "money.command",
        "change the spending limit for approval": "owner_above",
        "delete a schedule": "delete N",
        "start on boot, keep it running": "service install",
        "turn on voice notes": "[transcription]",
        "give an agent internet access": "/agent allow",
        "enable web search": "web_search",
        "undo what a task did to my files": "Undo file changes",
        "pause everything": "/pause",
        "use euros": "money.currency",
        "connect a GitHub repository": "/repo add",
        "tell me when a web page changes": "watch=",
        "install a skill": "/skills add",
        "the bot does not answer in the group": "privacy",
        "update Crewline to a new version": "install the new release",
        "use a local model with Ollama": "OLLAMA_CONTEXT",
        "why is a task stuck": "Retry",
        "set a rule for all agents": "/rules add",
        "change the time zone": "/timezone",
        "see how much I spent": "/spend",
        "get a file from the workspace": "/files",
    }
    assert [question for question, words in wanted.items() if words not in manual.search(question)] == []


@pytest.mark.parametrize("example", blocks("agents.md", "toml"), ids=["claude", "both", "gpt", "local"])
def test_each_documented_team_finishes_a_task(crew, example):
    crew.config["agents"] = agents = tomllib.loads(example)["agents"]
    for name, agent in agents.items():
        agent["base_url"] = crew.models.base_url(agent["model"])
        crew.script(name, lambda seen: "APPROVED" if "Review the result" in seen.first else "[DONE] It is 42.")
    crew.serve()
    for name in agents:
        crew.owner.say(f"/task {name} add it up")
        crew.tg.wait_for(f"is DONE ({name}")
    assert crew.models.refusals == []
