"""`crewline task …` and `crewline schedule preview`."""

import pytest

from tests.support.crew import eventually

HEAVY = {"anthropic", "openai", "telegram", "alembic", "apscheduler", "mcp", "PIL", "genai_prices", "psycopg"}


def test_tasks_given_while_the_service_is_down_wait_for_it(crew):
    crew.script("clawdy", ["[DONE] Bolts cost 12 cents."])
    added = crew.cli("task", "add", "--to", "clawdy", "--name", "prices", "Fetch", "the", "prices.")
    assert added.stdout == "Task 1, prices, is with clawdy.\n"
    crew.cli("task", "add", "--name", "boat", "Buy a boat.")
    assert crew.cli("task", "cancel", "boat").stdout == "boat is CANCELLED.\n"
    crew.serve().tg.wait_for("prices is DONE")
    prices, boat = crew.json("task", "list")
    assert prices == {
        "id": 1,
        "name": "prices",
        "state": "DONE",
        "requester": "owner",
        "assignee": "clawdy",
        "blocks": 0,
        "waiting_on": None,
        "result": "Bolts cost 12 cents.",
        "priority": "normal",
        "start": None,
        "due": None,
        "hold": False,
        "repo": None,
        "branch": None,
    }
    assert (boat["state"], boat["assignee"], crew.requests("jim")) == ("CANCELLED", "jim", [])


def test_a_stuck_task_is_retried_and_given_away_and_its_whole_result_is_shown(crew):
    report = "\n".join(f"Line {number}\tof the report 👩\u200d💻" for number in range(150))
    crew.script("jim", [*["[BLOCKED] The site is down."] * 2, f"[DONE] {report}\x1b[2J"])
    crew.script("clawdy", lambda _: "[BLOCKED] The site is down.")
    crew.serve().owner.say("@jim [TASK:prices] Fetch them.")
    crew.tg.wait_for("prices is BLOCKED and needs you")
    status = crew.cli("status").stdout
    assert "prices is stuck" in status and "crewline task retry" in status and "crewline approvals" not in status
    assert (
        crew.cli("task", "retry", "prices", "--hint", "Use the mirror.").stdout == "Task 1, prices, is with clawdy.\n"
    )
    eventually(lambda: "not from the owner.) Use the mirror." in str(crew.requests("clawdy")[-1].body))
    assert crew.cli("task", "give", "prices", "jim").stdout == "Task 1, prices, is with jim.\n"
    crew.tg.wait_for("prices is DONE (jim)")
    assert "moved to you by a script" in str(crew.requests("jim")[-1].body)
    shown = crew.cli("task", "show", "prices").stdout
    assert f"\nResult\n{report}" in shown and "\x1b" not in shown


def test_a_task_that_is_given_in_a_pause_is_said_to_wait(crew):
    assert crew.cli("task", "add", "Count.").stderr == ""
    crew.cli("pause")
    assert "Work is paused" in crew.cli("task", "add", "Count again.").stderr


def test_a_running_service_notices_a_new_task_and_its_cancellation(crew, new_database):
    crew.env["CREWLINE_DATABASE_URL"] = new_database()
    crew.script("jim", lambda seen: crew.tg.wait_for("prices · CANCELLED") and "[DONE] Too late.")
    crew.serve().owner.say("/status")
    crew.tg.wait_for("Open tasks: 0")
    crew.cli("task", "add", "--name", "prices", "Fetch the prices.")
    crew.tg.wait_for("prices · ACK")
    crew.cli("task", "cancel", "1")
    crew.tg.wait_for("prices · CANCELLED")
    headings, row = crew.cli("task", "list").stdout.splitlines()
    assert dict(zip(headings.split(), row.split(), strict=False))["state"] == "CANCELLED"


def test_a_task_that_is_held_in_the_middle_of_a_step_goes_on_from_there(crew):
    def held_meanwhile(seen):
        crew.cli("task", "update", "prices", "--hold")
        return "[STATUS] Halfway.\n@clawdy [TASK:part] Count."

    crew.script("jim", [held_meanwhile, "[DONE] Seven bolts."])
    crew.script("clawdy", ["[DONE] Seven."])
    added = crew.cli("task", "add", "--name", "prices", "--priority", "high", "--due", "2099-12-31", "Fetch them.")
    assert added.stdout == "Task 1, prices, is with jim: high priority, due Thu 31 Dec 2099 23:59.\n"
    crew.serve().tg.wait_for("part · TASK")
    assert [(task["waiting_on"], task["priority"]) for task in crew.json("task", "list")] == [("hold", "high")] * 2
    assert crew.requests("clawdy") == []
    crew.owner.say("/release prices")
    crew.tg.wait_for("prices is DONE")
    assert len(crew.requests("jim")) == 2


def test_a_refused_task_gets_one_line_and_adds_nothing(crew):
    assert crew.cli("task", "add", "--name", "prices", "Fetch the caf\udce9's prices.").returncode == 0  # not UTF-8
    for arguments, words in [
        (("add", "--to", "bob", "Do it."), "The agents are: jim, clawdy."),
        (("add", "--name", "Prices", "Again."), "already open"),
        (("cancel", "pri\udce9"), "Open now: prices."),
    ]:
        done = crew.cli("task", *arguments)
        (line,) = done.stderr.splitlines()
        assert (done.returncode, done.stdout, words in line) == (1, "", True), line
    assert len(crew.json("task", "list")) == 1


def test_preview_keeps_the_day_on_which_the_clocks_change(crew):
    done = crew.cli("schedule", "preview", "0 0 * * *", "--after", "2027-03-27T12:00", "--count", "2")
    assert done.stdout.split() == ["2027-03-28T00:00:00+01:00", "2027-03-29T00:00:00+02:00"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["61 * * * *"], "impossible minute"),
        (["every 1h", "--tz", "Europe/Berlim"], "Europe/Berlin"),
        (["every 1h", "--after", "soon"], "ISO time"),
    ],
)
def test_preview_explains_what_it_cannot_read(crew, arguments, words):
    done = crew.cli("schedule", "preview", *arguments)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, words in line) == (1, True), line


def test_light_commands_load_no_heavy_library(crew):
    def loaded(*arguments):
        done = crew.cli(*arguments, PYTHONPROFILEIMPORTTIME="1")
        assert done.returncode == 0
        return {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()} & HEAVY

    assert loaded("task", "list") == {"alembic"}  # the first use makes the tables
    assert loaded("task", "add", "Fetch the prices.") == set()
    assert loaded("schedule", "preview", "every 1h") == set()
