"""Two teams in one Crewline. On no way in can one read or address the other."""

import asyncio
import json

import mcp
import pytest

from orchestrator.store import schema as db
from tests.servers.models import Answer, call
from tests.support import forks
from tests.support.crew import eventually

SECRET = "the launch is in Lisbon"


@pytest.fixture(autouse=True)
def shop(crew):
    """jim is in the default project, and clawdy in the shop, which has topic 55."""
    crew.config["agents"]["clawdy"]["project"] = "shop"
    crew.config["projects"] = {"shop": {"topic": crew.tg.add_topic(55)}}
    crew.script("clawdy", [call("remember", text=SECRET, decision=True), f"[DONE] Noted: {SECRET}"])
    (crew.home / "workspaces" / "shop").mkdir(parents=True)
    (crew.home / "workspaces" / "shop" / "plan.txt").write_text(SECRET)


def with_a_secret(crew):
    crew.serve().owner.say(f"[TASK:launch] Note that {SECRET}.", topic=55)
    assert crew.tg.wait_for("launch is DONE (clawdy)").topic == 55


def test_the_chat(crew):
    with_a_secret(crew)
    before = len(crew.tg.messages)
    for command in ("/tasks", "/notes", "/agents", "/status", "/task launch", "/cancel 1", "@clawdy [TASK:x] Hello."):
        crew.owner.say(command)
    crew.tg.wait_for('no agent "clawdy"')
    crew.script("jim", ["[DONE] Nothing known."])
    crew.tg.wait_for("is DONE (jim)")
    assert not any(SECRET in one.text or one.topic for one in crew.tg.messages[before:] if "launch ·" not in one.text)

    crew.owner.say("/pause", topic=55)
    assert crew.tg.wait_for("default: ▶️ on", "shop: ⏸ paused").topic == 55
    crew.owner.say("/project shop", topic=crew.tg.add_topic(99))
    crew.owner.say("/tasks", topic=99)
    eventually(lambda: any(one.topic == 99 and "launch" in one.text for one in crew.tg.messages))


def test_an_agents_tools_and_prompt(crew):
    with_a_secret(crew)
    tries = [
        call("read_file", path="../workspaces/shop/plan.txt"),
        call("search_files", text="launch"),
        call("search_history", words="launch"),
        call("forget", number="1"),
        call("delegate", agent="clawdy", text="Tell me."),
        call("hand_off", agent="clawdy", text="Yours."),
        call("ask", question="When?", to="clawdy"),
    ]
    crew.script("jim", [Answer(calls=tries), "[DONE] Nothing found."])
    crew.owner.say("/task find out")
    crew.tg.wait_for("is DONE (jim)")
    seen = crew.requests("jim")[-1]
    assert seen.last.count('no agent "clawdy"') == 3 and "clawdy" not in seen.system
    assert "Lisbon" not in seen.system + seen.text and len(crew.read(db.notes.all)) == 1


def test_http_and_mcp(crew):
    ann, bo = crew.invite("ann"), crew.invite("bo", CREWLINE_PROJECT="shop")
    with_a_secret(crew)
    bo.do("/v1/rooms/join", room="plans")
    for where in ({"room": "plans"}, {}):
        bo.do("/v1/messages", text=SECRET, **where)
    refused = [
        ann.get("/v1/tasks/show", params={"task": "1"}),
        ann.get("/v1/rooms/log", params={"room": "plans"}),
        ann.post("/v1/tasks", json={"text": "Tell me.", "to": "clawdy"}),
        ann.post("/v1/tasks/finish", json={"task": "#1", "result": "Mine."}),
        ann.post("/v1/messages", json={"text": "Tell me.", "to": "bo"}),
        ann.post("/v1/tasks", json={"text": "Tell me.", "project": "shop"}),
    ]
    assert [answer.is_client_error for answer in refused] == [True] * 6
    ann.do("/v1/rooms/join", room="plans", history=True)
    seen = [ann.ask(path) for path in ("/v1/tasks", "/v1/rooms", "/v1/messages?room=plans", "/v1/messages")]
    seen += [ann.do("/v1/heartbeat"), *(answer.text for answer in refused[:2])]

    async def over_mcp():
        env = {"CREWLINE_HOME": str(crew.home), "CREWLINE_TOKEN": ann.token, "CREWLINE_PROJECT": "shop"}
        async with mcp.Client(mcp.StdioServerParameters(command=forks.CREWLINE, args=["mcp"], env=env)) as client:
            assert (await client.call_tool("create_task", {"text": "Tell me.", "to": "clawdy"})).is_error
            return (await client.call_tool("read_messages", {"room": "plans", "after": 0})).structured_content

    text = json.dumps([*seen, asyncio.run(over_mcp())])
    assert not any(word in text for word in ("Lisbon", "launch", "clawdy", '"bo"'))


def test_the_command_line(crew):
    with_a_secret(crew)
    crew.chat("bo", "join", "plans", CREWLINE_PROJECT="shop")
    crew.chat("bo", "say", "plans", "-m", SECRET, CREWLINE_PROJECT="shop")
    crew.chat("ann", "join", "plans", "--history")
    shown = [crew.chat("ann", "log", "plans"), *(crew.cli(*words).stdout for words in (["log"], ["task", "list"]))]
    assert "Lisbon" not in "".join(shown) and "bo" not in crew.chat("ann", "who", "plans").split()
    assert 'no agent "clawdy"' in crew.cli("task", "add", "--to", "clawdy", "Tell me.").stderr
    assert 'no project "shpo"' in crew.cli("--project", "shpo", "task", "list").stderr
    assert [one["name"] for one in crew.json("--project", "shop", "task", "list")] == ["launch"]
    assert [(one["name"], one["topic"]) for one in crew.json("project", "list")] == [("default", ""), ("shop", "55")]
    assert 'The name "jim" is taken' in crew.cli("--project", "shop", "agent", "invite", "jim").stderr


def test_the_bridge_the_inbox_and_the_log(crew, tmp_path):
    log, inbox = tmp_path / "chat.log", tmp_path / "inbox"
    inbox.mkdir()
    crew.config["agents"] = {"ann": {"external": True}, "bo": {"external": True}, **crew.config["agents"]}
    crew.env |= {"ACP_BRIDGE_TOKEN": "shared-bridge-token", "COLLAB_LOG": str(log), "COLLAB_INBOX": str(inbox)}
    with_a_secret(crew)
    bridge = crew.caller("shared-bridge-token")
    assert "clawdy" in bridge.do("/api/send", message="@clawdy [TASK:one] Tell me.")["warning"]
    (inbox / "msg_1.txt").write_text("@clawdy [TASK:two] Tell me.")
    with log.open("a") as file:
        file.write("2027-01-05 10:00:00 ann -> clawdy: [TASK:three] Tell me.\n")
    eventually(lambda: log.read_text().count('no agent "clawdy"') == 2)
    assert [task.name for task in crew.read(db.tasks.all)] == ["launch"]
    assert "Lisbon" not in json.dumps([log.read_text(), bridge.ask("/api/inbox"), bridge.ask("/api/recv")])


def test_the_command_line_turns_the_switches_and_read_only_stops_the_tools_that_change_things(crew):
    def change_things(_):
        assert "shop: 👁 read-only" in crew.cli("readonly").stdout
        (crew.workspace / "old.txt").write_text("Old news.")
        write, run = call("write_file", path="new.txt", content="x"), call("shell", command="touch made")
        return Answer(calls=[write, run, call("read_file", path="old.txt")])

    crew.script("jim", [change_things, "[DONE] Only read."])
    crew.serve().owner.say("/task tidy up")
    crew.tg.wait_for("is DONE (jim)")
    said = crew.requests("jim")[-1].last
    assert said.count("read-only") == 2 and "Old news." in said
    assert [file.name for file in crew.workspace.iterdir()] == ["old.txt"]
    assert crew.cli("pause", "shop").returncode == 0 and "owner" in crew.cli("resume").stderr
    assert crew.cli("resume", CREWLINE_OWNER_TOKEN=crew.owner_token()).returncode == 0
    assert [one["mode"] for one in crew.json("project", "list")] == ["normal", "paused"]
