"""Every page and action in Chromium, against the real service: dark on a phone, and light on a desktop."""

import base64
import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from orchestrator.board.pages import money
from orchestrator.board.pages import task as task_page
from orchestrator.ledger.owner import changes
from orchestrator.ledger.owner.table import Asker
from orchestrator.settings.sources import read_dotenv
from orchestrator.store import schema as db
from tests.servers import sites
from tests.servers.models import call
from tests.support import board
from tests.support.browser import SCREENS, Tab, launched
from tests.support.crew import eventually
from tests.support.repos import FIXED, git, make_shop

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
RUNS = "<script>document.title = 'ran'</script>"
RESULT = f"""# Prices

Bolts are **cheap**. {RUNS} ![chart](https://pictures.example/chart.png) {"x" * 200}

| Supplier | Bolts | Nuts | Washers | Screws | Delivery | Minimum |
| --- | --: | --: | --: | --: | --: | --: |
| Acme | 12 | 8 | 3 | 14 | Tuesdays | 1,000 |"""
STEPS = {  # what either agent does with a task, by the first word of its name
    "server": [call("spend", amount="100.00", payee="Example Hosting", purpose="a year"), "[DONE] Settled."],
    "lamp": [call("spend", amount="70.00", payee="Example Lamps", purpose="a lamp"), "[DONE] Settled."],
    "tone": [call("ask", question="Which tone?", choices=["Playful", "Plain"]), "[DONE] Written."],
    "down": ["[BLOCKED] The site is down."],
    "noted": [call("remember", text="Bolts are cheap."), "[DONE] It is in my notes."],
    "fix": [call("write_file", path="shop.py", content=f"{FIXED.rstrip()}  # <b>\u202e\n"), "[DONE] It adds up."],
    "prices": [
        call("report_status", text="Half way."),
        call("write_file", path="a & b.txt", content="12 cents\n"),
        call("delegate", agent="clawdy", text="Count the bolts.", name="count"),
        *(call("send_file", path=name) for name in ("chart.png", "page.html", "drawing.svg")),
        f"[DONE] {RESULT}",
    ],
}


@pytest.fixture(scope="module")
def browser():
    with launched() as browser:
        yield browser


@pytest.fixture
def start(browser, crew):
    """Starts the service with agents that follow STEPS, and gives a tab that is signed in."""
    taken = {}

    def play(seen):
        name = seen.first.removeprefix("[TASK:").partition("]")[0]
        if name.startswith("stuck"):
            return f"[BLOCKED] The site of {name} is down."
        steps = STEPS.get(name.partition("-")[0], ["[DONE] Finished."])
        taken[name] = taken.get(name, -1) + 1
        return steps[min(taken[name], len(steps) - 1)]

    def begin(screen, *tasks, sender=board.OWNER, **options):
        for agent in ("jim", "clawdy"):
            crew.script(agent, play)
        crew.serve()
        for name in tasks:
            crew.owner.say(f"@jim [TASK:{name}] See to the {name}.")
        return stack.enter_context(Tab(browser, crew, screen, **options)).sign_in(sender)

    with ExitStack() as stack:
        yield begin


at_both_widths = pytest.mark.parametrize("screen", SCREENS)


def task(crew, name):
    return crew.read(db.tasks.last, db.tasks.c.name == name)


@at_both_widths
def test_home_has_the_chats_cards_and_a_decision_there_changes_them(crew, start, screen):
    tab = start(screen, "server", "lamp", "tone", "tone-2")
    server, lamp = (crew.tg.wait_for(payee, button="Approve") for payee in ("Example Hosting", "Example Lamps"))
    eventually(lambda: crew.read(db.approvals.count) == 4)
    tab.open()
    tab.shows("Waits on", "Paid without you", "$0.00 of $100.00")
    tab.check()
    assert "Reply to this message" not in tab.page.content()
    assert tab.card("Example Hosting").get_by_role("button").all_inner_texts() == server.buttons

    tab.press("Approve $100.00", "Approved by the terminal")
    tab.press("Deny", "Denied", tab.card("Example Lamps"))
    tab.press("Playful", "Playful")
    tab.page.get_by_label("Your answer").fill("Brisk & <b>bold</b>")
    tab.press("Answer", "Brisk & <b>bold</b>")
    tab.shows("Nothing needs you")
    crew.tg.wait_until(lambda: not (server.buttons or lamp.buttons))
    assert "Approved by the terminal" in server.text and "Denied" in lamp.text
    assert [one["amount"] for one in eventually(lambda: crew.payments)] == ["100.00"]

    tab.press("Pause all work", "Paused")
    crew.tg.wait_for("the terminal pauses all work")
    tab.check()
    tab.press("Resume", "Work goes on")
    assert crew.read(db.projects.first).mode == "normal"

    crew.tg.wait_for("server is DONE")
    tab.follow("Money")
    tab.unfold("Each day")
    tab.unfold("100.00 USD")
    tab.shows("The most on one day was $100.00", "Example Hosting", "Decided by", "Denied")
    tab.check()
    with tab.page.expect_download() as saved:
        tab.page.get_by_role("link", name="Download CSV").click()
    assert '"100.00","Example Hosting"' in saved.value.path().read_text()
    tab.follow("30 days")
    expect(tab.page.locator(".chart.payments svg")).to_have_count(30)


@at_both_widths
def test_a_stuck_task_is_retried_given_away_cancelled_and_restarted(crew, start, screen):
    tab = start(screen, "stuck")

    def stuck_again():
        eventually(lambda: task(crew, "stuck").waiting_on == "owner")
        tab.open()

    stuck_again()
    tab.press("Retry", "tries again")
    stuck_again()
    tab.page.get_by_label("A hint").fill("Use the mirror.")
    tab.press("Send hint", "tries again")
    stuck_again()
    tab.press("jim", "goes to jim", tab.unfold("Give to…"))
    stuck_again()
    tab.follow("Open stuck")
    tab.shows("takes over", "Use the mirror.", "The site of stuck is down.")
    tab.check()
    tab.press("Cancel", "stuck is cancelled")
    crew.tg.wait_for("stuck was stuck")
    tab.press("Restart", "has stuck")
    assert task(crew, "stuck").is_open


@at_both_widths
def test_a_task_is_given_changed_found_and_stopped(crew, start, screen):
    crew.config["projects"] = {"shop": {}}
    tab = start(screen)
    page = tab.page
    tab.follow("Tasks")
    tab.shows("No tasks yet")
    tab.follow("New task")
    tab.check()
    page.get_by_label("What is to be done?").fill("Print the flyers.\nIn colour.")
    page.get_by_label("Name").fill("flyers")
    page.get_by_label("Start").fill("whenever")
    tab.press("Give the task", "whenever")
    page.get_by_label("Start").fill("in 2 days")
    tab.press("Give the task", "jim has flyers")
    assert page.url.endswith("/board/tasks/flyers") and task(crew, "flyers").text == "Print the flyers.\nIn colour."
    crew.tg.wait_for("flyers", button="Stop")

    tab.press("Hold", "changed")
    tab.press("Release", "released")
    page.get_by_label("Say something to jim").fill("On thick paper.")
    tab.press("Send", "Passed on to jim")
    terms = tab.unfold("Change priority or dates")
    terms.get_by_label("Priority").select_option("high")
    tab.press("Save", "changed")
    tab.press("Give", "goes to clawdy", tab.unfold("Give to another agent"))
    tab.shows("On thick paper.", "high priority", "With clawdy")
    tab.check()

    crew.owner.say("@jim [TASK:sums] Add it up.")
    crew.tg.wait_for("sums is DONE")
    tab.follow("Tasks")
    queued, done = (page.locator(f"#column-{state}").bounding_box() for state in ("task", "done"))
    assert (queued["y"] == done["y"]) == (screen == "desktop")
    filters = tab.unfold("Filters")
    tab.check()
    filters.get_by_label("Agent").select_option("jim")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".task-link strong")).to_have_text(["sums"])
    filters.get_by_label("To", exact=True).fill("2020-01-01")
    page.get_by_role("button", name="Apply").click()
    tab.shows("No task matches")
    tab.follow("Clear")
    tab.unfold("Filters").get_by_label("Project").select_option("shop")
    page.get_by_role("button", name="Apply").click()
    tab.shows("No tasks yet")
    tab.follow("default")
    page.get_by_role("searchbox").fill("colour")
    page.keyboard.press("Enter")
    expect(page.locator(".task-link strong")).to_have_text(["flyers"])
    tab.follow("flyers")
    tab.press("Stop", "flyers is cancelled")


@at_both_widths
def test_a_result_is_drawn_and_nothing_of_an_agents_runs_or_loads(crew, start, screen):
    (crew.workspace / "chart.png").write_bytes(PNG)
    (crew.workspace / "page.html").write_text(RUNS)
    (crew.workspace / "drawing.svg").write_text(f'<svg xmlns="http://www.w3.org/2000/svg">{RUNS}</svg>')
    tab = start(screen, "prices")
    page = tab.page
    crew.tg.wait_for("prices is DONE")
    tab.open("tasks/prices")
    expect(page.locator(".prose strong")).to_have_text("cheap")
    tab.unfold("delegate")
    tab.shows(RUNS, "[Picture: chart]", "Tuesdays", "Half way.", "Count the bolts.", "Model cost")
    (picture := page.get_by_role("img", name="chart.png")).scroll_into_view_if_needed()
    expect(picture).to_have_js_property("naturalWidth", 1)
    tab.check()
    for name in ("page.html", "drawing.svg"):
        with page.expect_download() as saved:  # as if its address were typed, so the link's own hint plays no part
            page.get_by_role("link", name=name).evaluate("link => { location.href = link.href }")
        assert saved.value.suggested_filename == name and RUNS in saved.value.path().read_text()
    assert page.title() == "prices · Crewline"

    expect(page.locator(".diff .added")).to_have_text(["+12 cents"])
    with page.expect_download() as saved:
        page.get_by_role("link", name="a & b.txt").click()
    assert saved.value.path().read_text() == "12 cents\n"
    tab.press("Undo", "Taking back")
    crew.tg.wait_for("Undo of prices")
    assert not (crew.workspace / "a & b.txt").exists()

    tab.follow("count")
    tab.shows("Comes from")
    page.get_by_label("Ask for more work").fill("And the nuts.")
    tab.press("Send", "has count-again")
    tab.shows("And the nuts.")


@at_both_widths
def test_a_change_is_read_and_merged(crew, start, screen, tmp_path):
    crew.config["repos"] = {"shop": {"path": str(shop := make_shop(tmp_path / "shop"))}}
    tab = start(screen)
    tab.open("new")
    tab.page.get_by_label("What is to be done?").fill("Fix the total.")
    tab.page.get_by_label("Name").fill("fix")
    tab.page.get_by_label("Repository").select_option("shop")
    tab.press("Give the task", "jim has fix")
    result = crew.tg.wait_for("fix is DONE", button="Merge")
    tab.open()
    assert tab.card("fix is DONE").get_by_role("button").all_inner_texts() == result.buttons
    tab.follow("Open fix")
    expect(tab.page.locator(".diff .removed")).to_have_text(["-    return sum(prices) + 1"])
    tab.check()
    tab.follow("The whole diff")
    tab.shows("+    return sum(prices)  # <b>\\u202e")
    tab.check()
    tab.follow("Back to the task")
    tab.press("Merge", "erg")
    crew.tg.wait_until(lambda: not result.buttons)
    eventually(lambda: "+ 1" not in (shop / "shop.py").read_text())


@at_both_widths
def test_schedules_are_added_run_edited_and_deleted(crew, start, screen):
    tab = start(screen)
    page = tab.page
    tab.follow("Schedules")
    tab.shows("Nothing is scheduled")
    form = page.locator("#add-schedule")
    form.get_by_label("When").fill("every weekday at 8:00")
    form.get_by_label("What").fill("Check the shop.")
    form.get_by_label("only if something is wrong").check()
    tab.press("Add schedule", "Schedule 1 is saved")
    card = tab.card("Check the")
    tab.press("Run now", "jim has", card)
    crew.tg.wait_for("is DONE")
    tab.open("schedules")
    form = tab.unfold("Edit", card)
    form.get_by_label("When").fill("9:30")
    form.get_by_label("What").fill("Check the till.")
    form.get_by_label("only if something is wrong").uncheck()
    tab.check()
    tab.press("Save", "09:30", card)
    tab.shows("Done", "Finished.", "09:30", "Check the till.")
    assert not crew.read(db.schedules.first).quiet
    for label in ("Pause", "Resume", "Delete"):
        tab.press(label, f"Schedule 1 is {label.lower()}d", card)
    expect(card).to_have_count(0)

    form = tab.unfold("New reminder")
    form.get_by_label("When").fill("in 1s")
    form.get_by_label("What").fill("Call the bank.")
    tab.press("Add reminder", "Reminder 2 is saved")
    crew.tg.wait_for("Call the bank.", button="Snooze")
    tab.open()
    tab.press("Done", "Done.", tab.card("Call the bank."))
    crew.tg.wait_for("Reminder done")


@at_both_widths
def test_the_team_is_changed_and_a_new_key_ends_an_outage_unseen(crew, start, screen):
    crew.env["ANTHROPIC_API_KEY"] = "a-revoked-key"
    (skill := crew.home / "skills" / "weekly").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: weekly\ndescription: Writes the <b>report</b>.\n---\nCount.")
    tab = start(screen, "noted")
    page = tab.page
    crew.tg.wait_for("refuses the key")
    tab.open()
    tab.shows("Trouble", "and work waits")
    tab.follow("Replace the key")
    page.get_by_label("A new key for ANTHROPIC_API_KEY").fill(crew.models.key)
    tab.press("Replace", "ANTHROPIC_API_KEY is replaced")
    expect(page.get_by_label("A new key for ANTHROPIC_API_KEY")).to_have_value("")
    crew.tg.wait_for("noted is DONE", timeout=90)
    assert read_dotenv(crew.home) == {"ANTHROPIC_API_KEY": crew.models.key}

    tab.open("team")
    tab.shows("All is well", "Writes the <b>report</b>.", "Bolts are cheap.")
    assert crew.models.key not in page.content() and "a-revoked-key" not in page.content()
    form = tab.unfold("Change", tab.card("clawdy"))
    tab.check()
    form.get_by_role("textbox").fill("gpt-6-sol")
    tab.press("Use model", "clawdy uses openai:gpt-6-sol", form)
    tab.press("Take offline", "offline", form)
    tab.press("Bring online", "back", form)
    tab.press("Delete note", "deleted")
    tab.shows("No notes yet", "openai:gpt-6-sol")
    page.get_by_role("button", name="Sign out").click()
    tab.shows("You are signed out")
    tab.check()


@at_both_widths
def test_an_update_moves_no_button_and_loses_no_typing(crew, start, screen):
    tab = start(screen, "server")
    page = tab.page
    updates = page.get_by_role("button", name="Show updates")
    first = crew.tg.wait_for("Example Hosting", button="Approve")
    expect(tab.card("Example Hosting")).to_be_visible()
    crew.owner.say("@jim [TASK:tone] Write it.")
    question = crew.tg.wait_for("Which tone?")
    (answer := page.get_by_label("Your answer")).fill("Half a thou")
    place = answer.bounding_box()

    crew.owner.tap(first, "Deny")
    expect(updates).to_be_visible()
    expect(page.get_by_role("button", name="Approve")).to_be_disabled()
    assert answer.bounding_box() == place
    page.keyboard.type("ght")
    updates.click()
    expect(tab.card("Example Hosting")).to_have_count(0)

    crew.owner.tap(question, "Plain")
    expect(page.get_by_role("button", name="Answer")).to_be_disabled()
    expect(answer).to_have_value("Half a thought")


def test_a_tap_is_never_taken_by_the_card_that_moves_up(crew, start):
    tab = start("desktop", "server", "lamp")
    page = tab.page
    eventually(lambda: crew.read(db.approvals.count) == 2)
    tab.open()
    page.evaluate("""() => new MutationObserver(() => {
        const [button, ...others] = document.querySelectorAll("button.success");
        if (!others.length) window.takes ??= getComputedStyle(button).pointerEvents;
    }).observe(document.body, {childList: true, subtree: true})""")
    tab.press("Approve", "Approved")
    assert page.evaluate("window.takes") == "none"


def test_a_result_arrives_while_a_reply_is_typed_with_the_keyboard_alone(crew, start):
    tab = start("desktop", "server")
    page = tab.page
    card = crew.tg.wait_for("Example Hosting", button="Approve")
    tab.open("tasks/server")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the page")).to_be_focused()
    page.locator("#reply textarea").focus()
    page.keyboard.type("Send me the")
    crew.owner.tap(card, "Approve")
    tab.shows("Settled.")
    page.keyboard.type(" receipt.")
    page.keyboard.press("Control+Enter")
    assert eventually(lambda: task(crew, "server-again")).text == "Send me the receipt."


def test_a_page_says_when_it_is_out_of_date_and_keeps_what_was_typed(crew, start):
    tab = start("phone")
    tab.open("new")
    (text := tab.page.get_by_label("What is to be done?")).fill("A long text.")
    crew.stop()
    expect(tab.page.get_by_role("status")).to_contain_text("does not answer")
    tab.press("Give the task", "No answer came")
    board.stranger(crew.serve()).get("/health")
    expect(text).to_have_value("A long text.")
    tab.press("Give the task", "jim has")
    tab.faults[:] = [fault for fault in tab.faults if "net::ERR_" not in fault]


def test_the_board_works_with_no_script(crew, start):
    tab = start("phone", "server", java_script_enabled=False)
    crew.tg.wait_for("Example Hosting", button="Approve")
    tab.open()
    tab.page.get_by_role("button", name="Deny").click()
    tab.shows("Denied by the terminal")
    tab.open("new")
    tab.page.get_by_label("What is to be done?").fill("A long text.")
    tab.page.get_by_label("Start").fill("whenever")
    tab.page.get_by_role("button", name="Give the task").click()
    tab.shows("is not a time", "Back button")
    tab.page.go_back()
    expect(tab.page.get_by_label("What is to be done?")).to_have_value("A long text.")
    tab.faults[:] = [fault for fault in tab.faults if "status of 400" not in fault]


@at_both_widths
def test_changes_are_pushed_and_discarded_and_stuck_tasks_go_together(crew, start, screen, tmp_path):
    shop = make_shop(tmp_path / "shop")
    git(tmp_path, "clone", "-q", "--bare", shop, "remote.git")
    git(shop, "remote", "add", "origin", tmp_path / "remote.git")
    crew.config["repos"] = {"shop": {"path": str(shop)}}
    tab = start(screen, "down", "down-2")
    crew.owner.say("@jim [TASK:fix] repo=shop Fix the total.")
    result = crew.tg.wait_for("fix is DONE", button="Push")

    def both_stuck():
        eventually(lambda: crew.read(db.tasks.count, db.tasks.c.waiting_on == "owner") == 2)
        tab.open()

    both_stuck()
    tab.check()
    assert "/retry" not in tab.page.content()
    tab.press("Retry all", "Tried again: down")
    both_stuck()
    tab.press("Cancel all", "Cancelled: down")
    tab.press("Push", "Pushing")
    crew.tg.wait_for("Pushed")
    assert "crewline/fix" in git(tmp_path / "remote.git", "branch")
    tab.open()
    tab.press("Discard", "is discarded")
    tab.shows("Nothing needs you")
    crew.tg.wait_until(lambda: not result.buttons)


@at_both_widths
def test_a_watch_is_edited_and_a_reminder_snoozed(crew, start, screen):
    crew.config["fetch"] = {"allow": [sites.ADDRESS]}
    with sites.Site({"/prices": ("text/plain", "12 cents")}) as site:
        tab = start(screen)
        tab.open("schedules")
        form = tab.page.locator("#add-schedule")
        form.get_by_label("When").fill("every 1h")
        form.get_by_label("What").fill("Tell me what moved.")
        form.get_by_label("Only if this page").fill(f"{site.url}/typo")
        tab.press("Add schedule", "Every payment comes to you")
        crew.tg.wait_for("cannot read its page")
        tab.open("schedules")
        tab.shows("It cannot read its page")
        form = tab.unfold("Edit")
        form.get_by_label("may pay").check()
        tab.check()
        tab.press("Save", "can spend within the tiers", form)
        form.get_by_label("Only if this page").fill(f"{site.url}/prices")
        tab.press("Save", "Every payment comes to you", form)  # leave to spend does not pass to another page
        expect(form.get_by_label("may pay")).not_to_be_checked()
        assert eventually(lambda: crew.read(db.pages.first)).text == "12 cents"
        form.get_by_label("Only if this page").fill("off")
        tab.press("Save", "is saved", form)
    assert not crew.read(db.schedules.first).watch

    for label in ("Snooze", "Tomorrow"):
        crew.owner.say(f"/remind in 1s Try {label}.")
        crew.tg.wait_for(f"Try {label}.", button="Snooze")
        tab.open()
        tab.press(label, "It comes again")


@at_both_widths
def test_a_member_gives_a_task_and_is_offered_nothing_that_is_an_owners(crew, start, screen):
    tab = start(screen, "stuck", sender=board.member(crew))
    crew.tg.wait_for("stuck is BLOCKED and needs you")
    for path in ("", "tasks/stuck"):
        tab.open(path)
        tab.shows("Waits on an owner")
        tab.check()
        assert not re.search("Needs you|Waits on you", tab.page.content())
        expect(tab.page.get_by_role("button")).to_have_count(0)
    tab.open("new")
    tab.page.get_by_label("What is to be done?").fill("Count.")
    tab.press("Give the task", "jim has count")
    crew.tg.wait_for("count is DONE")


@at_both_widths
def test_an_unchecked_result_is_accepted_and_everyone_signed_out(crew, start, screen):
    tab = start(screen)
    crew.script("clawdy", lambda _: "Hm.")
    tab.open("new")
    tab.page.get_by_label("What is to be done?").fill("Count.")
    tab.page.get_by_label("Reviewer").select_option("clawdy")
    tab.press("Give the task", "jim has count")
    crew.tg.wait_for("count is BLOCKED and needs you")
    tab.open()
    tab.check()
    tab.press("Accept this result", "is accepted")
    crew.tg.wait_for("count is DONE")
    other = board.sign_in(crew)
    tab.open("team")
    tab.page.get_by_role("button", name="Sign everyone out").click()
    tab.shows("signed out")
    assert other.get("/board/").status_code == 401


@at_both_widths
def test_payments_are_marked_by_hand_and_long_lists_go_on(crew, start, screen, monkeypatch):
    del crew.config["money"]
    monkeypatch.setattr(money, "PAGE", 1)
    monkeypatch.setattr(task_page, "LATEST", 1)
    tab = start(screen, "server", "lamp")
    eventually(lambda: crew.read(db.approvals.count) == 2)
    tab.open("tasks?limit=1")
    tab.follow("Show more")
    expect(tab.page.locator(".task-link")).to_have_count(2)
    tab.open()
    for payee, label in (("Example Hosting", "Paid"), ("Example Lamps", "Not paying")):
        tab.press("Approve", "Approved", tab.card(payee))
        crew.tg.wait_for(payee, button="Not paying")
        tab.open()  # a live update that would move a button is held back
        tab.check()
        tab.press(label, "the terminal", tab.card(payee))
        crew.tg.wait_for(f"{label}: $")
    eventually(lambda: crew.read(db.tasks.count, db.tasks.c.state == "DONE") == 2)
    tab.open("tasks?limit=1")
    tab.follow("Show older tasks")
    tab.shows("Finished earlier")
    tab.open("tasks/server")
    tab.follow("earlier entries")
    tab.shows("jim starts server")
    tab.follow("Money")
    newest = tab.page.locator("#audit li").inner_text()
    tab.follow("Show older requests")
    assert tab.page.locator("#audit li").inner_text() != newest


@at_both_widths
def test_a_budget_is_raised_a_receipt_undone_and_a_flood_run_and_dropped(crew, start, screen):
    crew.env["HOOK_SECRET"] = "a-secret-of-the-hook"
    hook = {"agent": "jim", "text": "start=tomorrow Look.", "verify": "bearer", "secret_env": "HOOK_SECRET"}
    crew.config["hooks"] = dict.fromkeys(("shop", "bank"), hook | {"max_per_hour": 1})
    crew.config["agents"]["jim"]["price"] = {"input": 10, "output": 20}
    crew.config["budget"] = {"task": 0.01}
    tab, sender = start(screen, "dear"), crew.caller(crew.env["HOOK_SECRET"])
    cards = [crew.tg.wait_for("Work waits on the model budget of dear", button="Raise")]
    hurry = changes.Change("update_task", {"name": "dear", "priority": "high"})
    crew.write(lambda tx: changes.make_at_once(tx, Asker(board.OWNER, "default"), hurry, db.runs.first(tx)))
    for name in crew.config["hooks"]:
        for number in range(3):
            sender.post(f"/hooks/{name}", json={name: number})
        cards.append(crew.tg.wait_for(name, "Stored: 2", button="Drop"))
    tab.open()
    tab.check()

    tab.press("Undo", "Changed dear")
    assert task(crew, "dear").priority == "normal" and not crew.requests("jim")
    tab.press("Raise", "Raised")
    crew.tg.wait_for("dear is DONE")
    tab.press("Drop", "Dropped", tab.card("bank"))
    assert crew.read(db.tasks.count) == 3
    tab.press("Run", "Run by the terminal", tab.card("shop"))
    eventually(lambda: crew.read(db.tasks.count) == 5)
    tab.shows("Nothing needs you")
    crew.tg.wait_until(lambda: not any(card.buttons for card in cards))


def test_a_second_enter_does_not_press_the_button_that_took_the_first_ones_place(crew, start):
    tab = start("desktop")
    crew.owner.say("/schedule every 1h jim Look.")
    crew.tg.wait_for("Schedule 1 added")
    tab.open("schedules")
    tab.card("Look.").get_by_role("button", name="Pause").press("Enter")
    expect(resume := tab.card("Look.").get_by_role("button", name="Resume")).to_be_visible()
    assert not resume.evaluate("button => button === document.activeElement")


def test_a_page_stays_with_its_task_when_a_newer_one_takes_the_name(crew, start):
    tab = start("desktop", "sums")
    crew.tg.wait_for("sums is DONE")
    tab.open("tasks/sums")
    tab.page.get_by_label("Ask for more work").fill("Again, with tax.")
    crew.owner.say("@jim [TASK:sums] Something else.")
    eventually(lambda: task(crew, "sums").id == 2 and not task(crew, "sums").is_open)
    tab.press("Pause all work", "Paused")  # which brings every update
    tab.press("Send", "jim has")
    assert crew.read(db.tasks.last).follows_id == 1


def test_what_is_typed_while_a_reply_is_on_its_way_is_kept(crew, start):
    tab, held = start("phone", "server"), []
    crew.tg.wait_for("Example Hosting", button="Approve")
    tab.open("tasks/server")
    tab.page.route("**/do/message_task", lambda route: held.append(route))
    (box := tab.page.locator("#reply textarea")).fill("First.")
    with tab.page.expect_request("**/do/message_task"):
        box.press("Control+Enter")
    box.fill("And seco")
    eventually(lambda: tab.page.title() and held)[0].continue_()
    expect(tab.page.get_by_role("status")).to_contain_text("Passed on")
    assert box.input_value() == "And seco"
