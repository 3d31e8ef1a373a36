"""Details and Undo of the workspace's files, through the real bot, sandbox and programs."""

from tests.servers.models import call
from tests.support.bench import need_sandbox
from tests.support.crew import eventually
from tests.support.skills import write_tree


def test_changes_by_tools_the_shell_and_a_program_are_listed_and_taken_back(crew):
    need_sandbox()
    write_tree(crew.workspace, {"prices.csv": "bolts,12\n", "old.txt": "old", "notes.txt": "mine"})
    steps = [
        call("edit_file", path="prices.csv", old="12", new="14"),
        call("shell", command="rm old.txt; echo new > new.txt"),
        "[DONE] Tidied.",
    ]
    crew.script("jim", steps)
    crew.config["agents"]["jim"]["tools"] = ["files", "shell"]
    crew.config["agents"]["plain"] = {"command": ["sh", "-c", "echo more >> notes.txt; echo '[DONE] One line more.'"]}
    crew.serve()
    for agent, name in (("jim", "tidy"), ("plain", "note")):
        crew.owner.say(f"@{agent} [TASK:{name}] Do it.")
        crew.tg.wait_for(f"{name} is DONE")
    assert "-bolts,12\n+bolts,14\n" in crew.cli("task", "diff", "tidy").stdout
    assert "+minemore\n" in crew.cli("task", "diff", "note").stdout

    crew.owner.tap(crew.tg.wait_for("tidy · DONE"), "Details")
    details = crew.tg.wait_for("added: new.txt", "deleted: old.txt", "changed: prices.csv", button="Undo")
    crew.owner.tap(details, "Undo")
    crew.owner.tap(details, "Undo")
    report = crew.tg.wait_for("Undo of tidy")
    now = {one.name: one.read_text() for one in crew.workspace.glob("*.*") if one.is_file()}
    assert now == {"prices.csv": "bolts,12\n", "old.txt": "old", "notes.txt": "minemore\n"}
    crew.owner.say(report.text.partition("See: ")[2])
    crew.tg.wait_for("Tap a file", button="prices.csv")


def test_after_a_kill_in_a_command_the_owners_edit_is_not_undone(crew):
    need_sandbox()
    steps = [
        call("write_file", path="sure.txt", content="x"),
        call("shell", command="touch begun; sleep 60"),
        "[DONE] x",
    ]
    crew.script("jim", steps)
    crew.config["agents"]["jim"]["tools"] = ["files", "shell"]
    crew.start().owner.say("@jim [TASK:job] Do it.")
    eventually((crew.workspace / "begun").exists)
    crew.kill()
    write_tree(crew.workspace, {"mine.txt": "the owner's"})
    crew.serve().tg.wait_for("job is DONE")
    assert "Taking back" in crew.cli("task", "undo", "job", CREWLINE_OWNER_TOKEN=crew.owner_token()).stdout
    crew.tg.wait_for("Undo of job", "Removed:\n• sure.txt", "begun: it may be somebody else's change")
    assert sorted(one.name for one in crew.workspace.iterdir()) == [".undone", "begun", "mine.txt"]
