"""`task show`, `notes` and `schedule` on the command line."""

import re
import shlex
from pathlib import Path

from tests.servers.models import call

SCHEDULES = (Path(__file__).parents[3] / "docs/schedules.md").read_text()


def test_task_show_and_notes(crew):
    crew.script("jim", [call("remember", text="Acme ships late."), "[BLOCKED] The site is \x1b[31mdown.", "[DONE] Up."])
    crew.serve().owner.say("@jim [TASK:prices] Fetch them.")
    crew.tg.wait_for("is DONE")
    shown = crew.cli("task", "show", "prices").stdout
    assert all(words in shown for words in ("Timeline", "jim: remember", "in 3 model calls", "Last error: The site"))
    assert "\x1b" not in shown
    assert crew.json("task", "show", "prices")["model_cost"] == "0.001200"
    assert crew.cli("notes", "delete", "1").stdout == "Deleted: Acme ships late.\n"
    assert crew.json("notes", "list") == []


def test_a_script_can_order_tasks_but_not_name_a_check(crew):
    assert crew.cli("schedule", "add", "every 1h", "report").stdout.startswith("⏰ Schedule 1 added")
    assert crew.cli("schedule", "run", "1").stdout == "jim has report.\n"
    crew.cli("task", "add", "--name", "next", "--after", "report", "--reviewer", "clawdy", "Go on.")
    assert crew.task("next")["waiting_on"] == "tasks"
    assert "Only an owner" in crew.cli("task", "add", "--check", "true", "Go on.").stderr


def test_the_documented_preview_prints_what_the_page_says(crew):
    command, output = re.search(r"```console\n\$ crewline (.*?)\n(.*?)```", SCHEDULES, re.DOTALL).groups()
    assert crew.cli(*shlex.split(command)).stdout == output
