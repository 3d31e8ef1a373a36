"""The looks behind the board's pages, and replacing a model's key."""

from datetime import date

import pytest

from orchestrator.ledger.journal import events
from orchestrator.ledger.money import budgets
from orchestrator.ledger.owner import money, scheduling, work
from orchestrator.ledger.owner.credentials import model_keys
from orchestrator.ledger.owner.overviews import caps, tasks
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.runs import runs
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.edits import Files
from orchestrator.settings.load import load
from orchestrator.settings.sources import read_dotenv
from orchestrator.store import schema as db
from tests.support.crew import toml
from tests.support.desk import OWNER, TEAM
from tests.support.homes import home_with

ME = Asker(OWNER, "default")


def close(desk, *names, agent="jim"):
    for name in names:
        desk.reply(desk.start(name, agent), f"[DONE] The result of {name}.")


def browse(desk, **wanted):
    page = desk.read(tasks.browse_tasks, ME, **wanted)
    return [task.name for task in (*page.open, *page.closed)], page


def test_pages_hold_each_task_once_though_all_closed_at_one_moment(desk):
    close(desk, *"abcde")
    desk.start("open")
    first, page = browse(desk, limit=2)
    second, page = browse(desk, limit=2, before=page.before)
    third, page = browse(desk, limit=2, before=page.before)
    assert (first, second, third, page.before) == (["open", "e", "d"], ["c", "b"], ["a"], None)


def test_filters_go_by_words_agent_and_the_owners_days(desk):
    desk.configure(timezone="Asia/Tokyo")
    close(desk, "early")
    desk.advance("7h")  # past midnight there, but not in UTC
    close(desk, "late", agent="clawdy")
    desk.start("open", text="Count 100% of it.")
    assert browse(desk, until=date(2026, 12, 1))[0] == ["early"]
    assert browse(desk, since=date(2026, 12, 2))[0] == ["open", "late"]
    assert browse(desk, agent="Clawdy")[0] == ["late"]
    assert browse(desk, words="RESULT early")[0] == ["early"]
    assert browse(desk, words="%")[0] == ["open"]
    assert browse(desk, words="\0x\0 needle", agent="\0")[0] == []
    for wrong in ({"since": date(2026, 12, 2), "until": date(2026, 12, 1)}, {"until": date.max}, {"limit": 0}):
        with pytest.raises(CrewlineError):
            browse(desk, **wrong)


def test_a_search_goes_back_in_steps_but_a_name_is_found_at_once(desk, monkeypatch):
    monkeypatch.setattr(tasks, "SEARCHED", 2)
    close(desk, "needle", "b", "c", "d", "e")
    names, page = browse(desk, words="of needle")
    assert (names, page.searched_to) == ([], desk.now)
    names, page = browse(desk, words="of needle", before=page.before)
    assert (names, page.before) == (["needle"], None)
    assert browse(desk, words="Needle")[0] == ["needle"]
    assert browse(desk, words="needle", agent="clawdy")[0] == []


def test_only_the_newest_task_of_a_name_is_found_by_it(desk):
    close(desk, "job", "job")
    assert [task.is_newest for task in browse(desk)[1].closed] == [True, False]


def test_a_thread_has_progress_the_owners_words_and_the_tasks_own_files(desk):
    claim = desk.start()
    desk.reply(claim, "[STATUS:job] Half way.")
    desk.write(work.message_task, ME, "job", "Use the mirror.")
    desk.write(lambda tx: events.send_file(tx, runs.held(tx, claim), "a.csv", b"1,2", "Prices"))
    thread = desk.read(tasks.show_thread, ME, "job")
    assert [(one.sender, one.text) for one in thread.remarks] == [("jim", "Half way."), ("owner", "Use the mirror.")]
    (file,) = thread.files
    assert (file.name, file.size, file.caption) == ("a.csv", 3, "Prices")
    assert desk.read(tasks.get_sent_file, ME, "job", file.id).data == b"1,2"
    desk.start("other", "clawdy")
    with pytest.raises(CrewlineError, match="no such file"):
        desk.read(tasks.get_sent_file, ME, "other", file.id)


def test_a_schedules_outcomes_have_its_runs_and_what_it_skipped(desk):
    desk.write(scheduling.add_schedule, ME, "every 1h", "Look.", "jim")
    desk.advance("1h")
    claim = desk.claim("jim")
    desk.write(work.update_task, ME, "#1", hold=True)
    desk.advance("1h")
    skipped, ran = desk.read(tasks.list_outcomes, ME, "1")
    assert claim and "still open" in skipped.skipped and ran.task.id == 1


def test_caps_count_what_the_gate_and_the_budgets_count(desk):
    desk.configure(money={"monthly_unattended": 300}, budget={"daily": 5})
    claim = desk.start()
    desk.spend(claim, "12")
    booked = desk.write(budgets.reserve, claim, budgets.Charge(900_000))
    desk.write(budgets.settle, claim, booked, budgets.Charge(250_000))
    assert desk.read(caps.show_caps, ME) == caps.Caps(
        "USD",
        caps.CapUse(12_00, 100_00),
        caps.CapUse(12_00, 300_00),
        caps.CapUse(250_000, 5_000_000),
        caps.CapUse(250_000, None),
    )


def test_the_audit_trail_comes_in_pages(desk):
    claim = desk.start()
    for number in "123":
        desk.spend(claim, number, number, payee=f"Shop {number}")
    newest = desk.read(money.audit, ME, limit=2)
    assert [one.amount for one in newest] == ["2.00", "3.00"]
    assert [one.amount for one in desk.read(money.audit, ME, limit=2, before=newest[0].id)] == ["1.00"]


@pytest.mark.parametrize("pasted", ["new-key-77", " new-key-77\r\n", "OPENAI_API_KEY='new-key-77'", "“new-key-77”"])
def test_a_replaced_key_is_saved_used_and_hidden(desk, tmp_path, pasted):
    files = desk.database.files = home_with(tmp_path, toml({"agents": TEAM}))
    said = desk.write(model_keys.replace_key, ME, "OPENAI_API_KEY", pasted)
    assert "also set in Crewline's environment" in said
    assert read_dotenv(files.last_good.home) == {"OPENAI_API_KEY": "new-key-77"}
    assert files.last_good.env["OPENAI_API_KEY"] == "new-key-77" and files.hide("new-key-77") == "[secret]"
    assert desk.message("replaced OPENAI_API_KEY")
    assert "new-key-77" not in str([said, desk.rows(db.events), desk.rows(db.outbox), desk.rows(db.preferences)])


@pytest.mark.parametrize(
    ("variable", "key"),
    [("TELEGRAM_BOT_TOKEN", "new-key-77"), ("OPENAI_API_KEY", "new-key-77\nPATH=/x"), ("OPENAI_API_KEY", "[secret]")],
)
def test_nothing_but_a_models_key_is_written(desk, tmp_path, variable, key):
    files = desk.database.files = home_with(tmp_path, toml({"agents": TEAM}))
    with pytest.raises(CrewlineError) as refusal:
        desk.write(model_keys.replace_key, ME, variable, key)
    assert key not in str(refusal.value) and read_dotenv(files.last_good.home) == {}


def test_replacing_a_key_says_the_same_when_its_transaction_is_run_again(desk, tmp_path):
    desk.database.files = home_with(tmp_path, toml({"agents": TEAM}))
    for key in ("new-key-77", "new-key-77", "new-key-88"):
        assert "also set in Crewline's environment" in desk.write(model_keys.replace_key, ME, "OPENAI_API_KEY", key)


def test_a_pasted_key_is_used_though_the_file_had_it_and_the_environment_another(desk, tmp_path):
    (tmp_path / ".env").write_text("OPENAI_API_KEY=new-key-77\n")
    settings = load({"CREWLINE_HOME": str(tmp_path), "OPENAI_API_KEY": "old-key-66"})
    desk.database.files = Files(settings, lambda _: None)
    desk.write(model_keys.replace_key, ME, "OPENAI_API_KEY", "new-key-77")
    assert settings.env["OPENAI_API_KEY"] == "new-key-77"
