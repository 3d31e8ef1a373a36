"""The slash commands."""

from orchestrator.chat.commands import COMMANDS
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.store import schema as db


def test_a_slip_gets_a_helpful_reply_and_changes_nothing(desk):
    desk.start()
    before = desk.rows(db.tasks)
    for typed, answer in [
        ("/stauts", "There is no command /stauts. Did you mean /status?"),
        ("/xyzzy", "/help lists them."),
        ("/task", "Say what to do"),
        ("/task @bob fetch the prices", "The agents are: jim, clawdy."),
        ("/task clawd fetch the prices", "Did you mean clawdy?"),
        ("/cancel", "Which task?"),
        ("/cancel jbo", "Open now: job."),
        (f"/cancel {10**30}", "Open now: job."),
        ("/retry job", "only a BLOCKED task can be retried"),
        ("/give job", "To whom?"),
        ("/give job bob", "The agents are: jim, clawdy."),
        ("/schedule", "Say when and what"),
        ("/schedule sometimes check the prices", "is not a schedule"),
        ("/schedule 61 * * * * check the prices", "impossible minute"),
        ("/schedule every 1s check the prices", "The shortest interval is 1m"),
        ("/schedule every 2h", "needs a text"),
        ("/schedule every 2h @bob check the prices", "The agents are: jim, clawdy."),
        ("/unschedule 9", "/schedules lists them."),
        (f"/unschedule {10**30}", "/schedules lists them."),
    ]:
        assert answer in desk.say(typed)
    assert (desk.rows(db.tasks), desk.rows(db.schedules)) == (before, [])


def test_help_lists_every_command_and_the_team(desk):
    text = desk.say("/start")
    assert all(f"\n/{name} " in text for name in COMMANDS) and "jim, clawdy" in text


def test_a_task_goes_to_the_agent_it_names_or_to_the_lead(desk):
    desk.say("/task Clawdy: fetch the prices")
    assert "it went to the lead, jim" in desk.say("/TASK count the bolts")
    given = [(task.assignee, task.text) for task in desk.rows(db.tasks)]
    assert given == [("clawdy", "fetch the prices"), ("jim", "count the bolts")]


def test_status_and_tasks_show_what_waits_and_what_is_over(desk):
    assert "Nothing needs you." in desk.say("/status") and "No tasks yet" in desk.say("/tasks")
    desk.reply(desk.start("prices"), "[DONE] 12 cents.")
    desk.spend(desk.start("server"), "100")
    status, tasks = desk.say("/status"), desk.say("/tasks")
    assert all(words in status for words in ("Needs you", "$100.00", "Open tasks: 1"))
    still_open, closed = tasks.split("Recently closed")
    assert "server · ACK · jim, waiting on an approval" in still_open and "prices · DONE" in closed


def test_cancel_by_name_by_number_or_by_a_reply(desk):
    desk.say("[TASK:one] Do it.\n[TASK:two] Do it.\n[TASK:three] Do it.")
    assert "one is CANCELLED" in desk.say("/cancel One")
    assert "two is CANCELLED" in desk.say(f"/cancel #{desk.task('two').id}")
    assert "three is CANCELLED" in desk.say("/cancel", reply_to=desk.message("three · TASK"))
    assert desk.say("/cancel one") == "one is already CANCELLED."
    assert desk.claim("jim") is None


def test_retry_does_not_wait_and_passes_on_the_hint(desk):
    desk.reply(desk.start(), "[BLOCKED] The site is down.")
    assert desk.claim("jim") is None
    assert "Use the mirror." in desk.say("/retry job Use the mirror.")
    assert "Use the mirror." in desk.read(db.runs.get, desk.claim("jim").run_id).prompt


def test_give_takes_the_task_from_its_holder(desk):
    former = desk.start()
    assert "job goes to clawdy" in desk.say("/give job to clawdy")
    desk.reply(former, "[DONE] Too late.")
    desk.reply(desk.claim("clawdy"), "[DONE] Mine.")
    assert (desk.task().assignee, desk.task().result) == ("clawdy", "Mine.")


def test_a_schedule_fires_until_it_is_deleted(desk):
    assert "Tue 01 Dec 11:00; Tue 01 Dec 13:00" in desk.say("/schedule every 2h clawdy check the prices")
    assert "1. every 2h → clawdy: check the prices" in desk.say("/schedules")
    desk.advance("2h")
    desk.reply(desk.claim("clawdy"), "[DONE] No change.")
    assert desk.say("/unschedule 1") == "Schedule 1 is deleted."
    desk.advance("5h")
    assert len(desk.rows(db.tasks)) == 1 and "None yet" in desk.say("/schedules")


def test_nothing_starts_or_times_out_in_a_pause_and_only_an_owner_ends_it(desk):
    desk.say("/pause")
    assert desk.start() is None
    desk.advance("1d")
    assert "Only an owner" in desk.say("/resume", sender=Sender("a script", Rank.SCRIPT))
    assert "Paused" in desk.say("/status")
    desk.say("/resume")
    assert desk.claim("jim") and desk.task().blocks == 0
