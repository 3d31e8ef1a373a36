"""The chat is quiet unless something needs the owner, and fits a phone."""

import pytest

from orchestrator.agents import prompts
from orchestrator.ledger.journal import bursts, notes, outbox
from orchestrator.ledger.money import budgets
from orchestrator.ledger.runs import runs
from orchestrator.ledger.talk import with_owner
from orchestrator.ledger.team import places
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.ledger.upkeep import health
from orchestrator.ledger.work import tasks
from orchestrator.store import schema as db
from orchestrator.store.states import RunKind
from tests.support.desk import TEAM
from tests.support.till import till_fixture  # noqa: F401


def test_routine_news_is_silent_and_alerts_are_not_except_in_quiet_hours(desk):
    assert "22:00 to 07:00" in desk.say("/quiet 10pm – 7am")
    desk.reply(desk.start("day"), "[BLOCKED] No.")
    assert all(shown.card.silent for shown in desk.chat)
    desk.advance("5s")
    desk.reply(desk.claim("jim"), "[DONE] Yes.")
    assert not desk.message("day is DONE").card.silent
    desk.advance("14h")
    desk.spend(desk.start("night"), "100")
    assert desk.message("Spend $100.00?").card.silent


@pytest.mark.parametrize(
    ("level", "subtask_card", "retry", "exchange"), [("low", 0, 0, 0), ("normal", 1, 1, 0), ("all", 1, 2, 1)]
)
def test_verbose_sets_how_much_is_shown(desk, level, subtask_card, retry, exchange):
    desk.say(f"/verbose {level}")
    desk.reply(desk.start(), "@clawdy [TASK:sub] Check the sums.")
    desk.reply(desk.claim("clawdy"), "[BLOCKED] Which sums?")
    desk.reply(desk.claim("jim", RunKind.HINT), "[RETRY:sub] Column B.")
    counts = [
        len(desk.messages(*words)) for words in [["sub · TASK"], ["Retry: clawdy"], ["jim → clawdy", "[RETRY:sub]"]]
    ]
    assert counts == [subtask_card, retry, exchange]  # a retry is on the card, and at the most also a message
    assert all(shown.card.silent for shown in desk.chat)


def test_long_lists_have_pages_in_one_message(desk):
    desk.say("\n".join(f"[TASK:t{number}] Do it." for number in range(25)))
    desk.say("/tasks")
    for page in (1, 2):
        desk.tap(desk.message(f"page {page} of 3"), "Next")
    (last,) = desk.messages("Tasks, page")
    assert (last.card.text.count("\n"), list(last.buttons)) == (4, ["‹ Back"])
    assert len(desk.say("/status").splitlines()) <= 20


def test_a_card_has_stop_and_details_while_its_task_is_open(desk):
    desk.reply(claim := desk.start(), "[STATUS:update] Page 3 of 9.")
    desk.tap(desk.message("job · ACK", "Page 3 of 9."), "Details")
    desk.message("Timeline", "jim starts job")
    desk.tap(desk.message("job · ACK", "owner → jim"), "Stop")
    assert desk.read(runs.holding, claim) is None
    assert list(desk.message("job · CANCELLED").buttons) == ["Details"]


def test_the_lead_remembers_until_new(desk):
    def turn(text):
        desk.say(text)
        claim = desk.claim("jim", RunKind.CHAT)
        prompt = desk.read(lambda tx: prompts.opening(tx, runs.held(tx, claim)))
        desk.reply(claim, "Very well.")
        return prompt

    desk.start()  # it answers while it works
    turn("Call me Captain.")
    desk.configure()
    assert "Captain" in turn("Who am I?")
    desk.say("/new")
    assert "Captain" not in turn("Who am I?")


def test_a_budget_changed_in_chat_holds_until_the_file_changes_it(desk):
    desk.write(budgets.reserve, desk.start(), budgets.Charge(cost=3_000_000))
    assert desk.task().waiting_on == "budget"
    assert "Each job: $5.00" in desk.say("/budget task $5")
    assert isinstance(desk.write(budgets.reserve, desk.claim("jim"), budgets.Charge(cost=3_000_000)), budgets.Booked)
    desk.configure(budget={"task": 1})
    assert "Each job: $1.00" in desk.say("/budget")


@pytest.mark.parametrize(
    "command", ["/budget daily 999", "/timezone UTC", "/quiet off", "/verbose all", "/model jim default"]
)
def test_only_an_owner_changes_settings(desk, command):
    assert "Only an owner" in desk.say(command, sender=Sender("Member (3)", Rank.SCRIPT))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("/budget daily lots", "must be dollars"),
        ("/timezone Europe/Berlinn", "Europe/Berlin"),
        ("/quiet 22:00", "two different times"),
        ("/verbose loud", "/verbose low"),
        ("/model jim something", "anthropic:ID"),
    ],
)
def test_a_wrong_setting_names_its_cause(desk, command, cause):
    assert cause in desk.say(command)


def test_a_backlog_of_results_becomes_one_summary_that_loses_none(desk):
    def finish_many(tx):
        for number in range(200):
            tasks.finish(
                tx, tasks.create(tx, places.place(tx), tasks.NewTask("Do it.", name=f"t{number}")), f"No. {number}."
            )

    desk.write(finish_many)
    (place,) = desk.read(bursts.crowded_places)
    desk.write(bursts.condense, place)
    (summary,) = desk.chat
    assert summary.card.title == "✅ 200 tasks are DONE"
    assert all(f"No. {number}.".encode() in summary.card.files[0].content for number in range(200))


def test_a_member_gives_work_as_a_member_and_cannot_undo_the_owners(desk):
    member = Sender("Member (3)", Rank.MEMBER)
    desk.start()
    for command in ("/cancel job", "/give job clawdy", "/pause", "/schedule every 1h report", "/new"):
        assert "Only an owner" in desk.say(command, sender=member)
    assert "Only an owner" in desk.tap(desk.message("job · ACK"), "Stop", member)
    desk.say("[TASK:theirs] Count the bolts.", sender=member)
    assert (desk.task().state, desk.task("theirs").requester) == ("ACK", "member")
    desk.say("Delete it all.", sender=member)
    assert "not the owner" in desk.read(runs.held, desk.claim("jim", RunKind.CHAT)).prompt


def test_status_names_a_lasting_fault(desk):
    desk.write(health.report, "telegram", "Another program is polling.")
    assert "Another program is polling." in desk.say("/status")


def test_a_change_of_model_cannot_drop_a_granted_search_unnoticed(desk):
    desk.configure(agents={"jim": {"model": "anthropic:claude-sonnet-5-5", "tools": ["web_search"]}})
    assert "The model is unchanged" in desk.say("/model jim openai-chat:llama3")
    assert "claude-sonnet-5-5" in desk.say("/model")


def test_a_setting_from_chat_does_not_come_back_when_the_file_changes_back(till):
    for command in ("/budget task 50", "/model jim gpt-6-sol", "/timezone tokyo"):
        till.say(command)
    till.configure()
    assert all(words in till.say(ask) for ask, words in [("/budget", "$50"), ("/model", "sol"), ("/timezone", "Tokyo")])
    till.configure(budget={"task": 1}, timezone="Europe/Oslo", agents=TEAM | {"jim": TEAM["clawdy"]})
    till.configure()
    assert not any(
        words in till.say(ask) for ask, words in [("/budget", "$50"), ("/model", "sol"), ("/timezone", "Tokyo")]
    )


def test_a_member_cannot_retry_by_replying_what_waits_for_the_owner(till):
    till.configure(agents={"jim": TEAM["jim"]})
    till.reply(till.retry(till.start()), "[BLOCKED] Still stuck.")
    member = Sender("Member (3)", Rank.MEMBER)
    assert "Only an owner" in till.say("Just do it.", reply_to=till.message("needs you"), sender=member)
    assert till.task().waiting_on == "owner"


def test_verbose_all_shows_an_agents_answer_and_its_review(till):
    till.say("/verbose all")
    till.reply(till.start(text="reviewer=clawdy Pick one."), "@clawdy [QUESTION:size] How big?")
    till.reply(till.claim("clawdy", RunKind.ANSWER), "Large.")
    claim = till.claim("jim")
    assert till.news(claim) == "clawdy answers: Large."
    till.reply(claim, "[DONE] The large one.")
    till.reply(till.claim("clawdy", RunKind.REVIEW), "APPROVED: it fits.")
    till.message("clawdy → jim", "Large.")
    till.message("clawdy → jim", "it fits.")


def test_an_approval_goes_ahead_of_its_own_tasks_exchanges(till):
    till.say("/verbose all")
    claim = till.start()
    till.write(outbox.posted, till.message("job · ACK").row, "desk", "1", "1")
    till.reply(claim, "@clawdy [QUESTION:size] How big?")
    till.advance("10m")
    assert till.read(outbox.next_for, "desk")[0].view == "approval"


def test_a_page_that_has_gone_gives_way_to_the_last(till):
    for _ in range(11):
        till.say("/schedule every 1h report")
    till.say("/schedules")
    first = till.message("page 1 of 2")
    till.say("/unschedule 11")
    till.tap(first, "Next")
    assert "10. every 1h" in till.message("Schedules").text


def test_a_tasks_number_counts_for_more_than_the_card_that_is_replied_to(till):
    till.say("[TASK:one] Do it.\n[TASK:two] Do it.")
    assert "two is CANCELLED" in till.say("/cancel 2", reply_to=till.message("one · TASK"))


def test_a_misspelt_name_does_not_cancel_the_card_replied_to(desk):
    desk.start()
    assert "There is no task" in desk.say("/cancel othr", reply_to=desk.message("job · ACK"))


def test_talking_during_a_pause_says_why_no_answer_comes(desk):
    desk.say("/pause")
    assert "after /resume" in desk.say("hello")


def test_a_search_does_not_reach_into_another_chat(desk):
    desk.write(lambda tx: with_owner.mention(tx, places.place(tx, "telegram", "1"), "My salary is private."))
    desk.say("What is the salary?")
    run = desk.read(runs.held, desk.claim("jim", RunKind.CHAT))
    assert [hit.excerpt for hit in desk.read(notes.search, run, "salary")] == ["What is the salary?"]


def test_names_survive_a_phones_capitals_quotes_and_dashes(desk):
    desk.say("@Jim [TASK:Price–list] Fetch it.")
    desk.say("/task “Clawdy” — after=price—list add it up")
    assert [(task.name, task.assignee, task.waiting_on) for task in desk.rows(db.tasks)] == [
        ("price-list", "jim", None),
        ("add-up", "clawdy", "tasks"),
    ]
    assert "price-list is CANCELLED" in desk.say("/cancel “Price–list”")
