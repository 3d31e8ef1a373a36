"""Every owner operation, tried by every kind of sender. A new operation fails here until it has a row."""

from contextlib import suppress

import pytest
from pydantic import TypeAdapter

from orchestrator.ledger.journal import events, file_changes, notes, receipts
from orchestrator.ledger.owner import changes, lead, scheduling, skills, table, team
from orchestrator.ledger.owner.table import Asker, Effect
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import places
from orchestrator.ledger.team.authority import Forbidden, Rank, Sender
from orchestrator.settings.load import load
from orchestrator.store import schema as db
from orchestrator.store import workspace
from orchestrator.store.history.index import Difference, Version
from orchestrator.store.states import RunKind
from tests.support.crew import toml
from tests.support.desk import OWNER, TEAM
from tests.support.homes import home_with
from tests.support.repos import REPOS, finish_with_a_change

OWNERS = {Rank.OWNER}
SCRIPTS = {Rank.OWNER, Rank.SCRIPT}
CAPTIONS = {Rank.OWNER, Rank.SCRIPT, Rank.CAPTION}
MEMBERS = {Rank.OWNER, Rank.SCRIPT, Rank.CAPTION, Rank.MEMBER}
SPEND, QUESTION, TO_PAY, RECEIPT = (object() for _ in range(4))  # stand for the ids of requests
# Who may, and arguments that work. An agent and a stranger may do nothing.
RIGHTS = [
    ("list_tasks", MEMBERS, ()),
    ("show_task", MEMBERS, ("stuck",)),
    ("browse_tasks", MEMBERS, ()),
    ("show_thread", MEMBERS, ("stuck",)),
    ("get_sent_file", SCRIPTS, ("buying", 1)),
    ("add_task", MEMBERS, ("Count.",)),
    ("add_task", OWNERS, ("Count.", None, None, (), None, "make test")),
    ("update_task", CAPTIONS, ("buying", "high", "in 2 days")),
    ("restart_task", CAPTIONS, ("dropped",)),
    ("cancel_task", CAPTIONS, ("buying",)),
    ("retry_task", CAPTIONS, ("stuck",)),
    ("retry_all", CAPTIONS, ()),
    ("give_task", CAPTIONS, ("buying", "clawdy")),
    ("message_task", MEMBERS, ("buying", "Hurry.")),
    ("message_task", CAPTIONS, ("stuck", "Hurry.")),
    ("follow_up", MEMBERS, ("closed", "And more.")),
    ("undo_task", OWNERS, ("closed",)),
    ("accept_result", OWNERS, ("stuck",)),
    ("start_debate", CAPTIONS, ("Tabs or spaces?",)),
    ("talk", MEMBERS, ("Hello.",)),
    ("new_conversation", CAPTIONS, ()),
    ("list_approvals", CAPTIONS, ()),
    ("approve", OWNERS, (SPEND,)),
    ("deny", OWNERS, (SPEND,)),
    ("answer_question", OWNERS, (QUESTION, "Large.")),
    ("authorize", OWNERS, ("financial:$100:2026-12-01:me",)),
    ("list_payees", CAPTIONS, ()),
    ("add_payee", OWNERS, ("Bolts Ltd",)),
    ("remove_payee", OWNERS, ("Acme",)),
    ("mark_paid", OWNERS, (TO_PAY,)),
    ("mark_not_paying", OWNERS, (TO_PAY,)),
    ("show_worst_case", CAPTIONS, ()),
    ("undo_change", OWNERS, (RECEIPT,)),
    ("show_caps", CAPTIONS, ()),
    ("show_spending", CAPTIONS, ()),
    ("audit", SCRIPTS, ()),
    ("show_budgets", CAPTIONS, ()),
    ("set_budget", OWNERS, ("daily", "20")),
    ("list_schedules", MEMBERS, ()),
    ("list_outcomes", MEMBERS, ("1",)),
    ("add_schedule", CAPTIONS, ("every 1h", "Look.")),
    ("change_schedule", CAPTIONS, ("1", "every 2h")),
    ("remind", CAPTIONS, ("Friday", "Call the bank.")),
    ("answer_reminder", CAPTIONS, (1, "tomorrow")),
    ("run_schedule", CAPTIONS, ("1",)),
    ("set_digest", CAPTIONS, ("8:00",)),
    ("list_agents", MEMBERS, ()),
    ("invite_agent", SCRIPTS, ("scout",)),
    ("revoke_token", SCRIPTS, ("ann",)),
    ("appoint_lead", OWNERS, ("clawdy",)),
    ("take_offline", OWNERS, ("clawdy",)),
    ("bring_online", OWNERS, ("ann",)),
    ("remove_agent", OWNERS, ("ann",)),
    ("set_model", OWNERS, ("jim", "gpt-6-sol")),
    ("show_settings", OWNERS, ()),
    ("change_settings", OWNERS, (None, "AGENT_CONSTITUTION.md", "Be brief.")),
    ("add_agent", OWNERS, ("writer",)),
    ("change_agent", OWNERS, ("jim", "Leads")),
    ("allow_hosts", OWNERS, ("jim", "example.com")),
    ("delete_agent", OWNERS, ("clawdy",)),
    ("change_rules", OWNERS, ("Be brief.",)),
    ("add_hook", OWNERS, ("issues", "github", "Look.")),
    ("list_keys", OWNERS, ()),
    ("replace_key", OWNERS, ("OPENAI_API_KEY", "another-key-4")),
    ("make_board_link", OWNERS, ()),
    ("end_board_sessions", OWNERS, ()),
    ("list_repos", MEMBERS, ()),
    ("show_diff", SCRIPTS, ("fixed",)),
    ("merge_task", OWNERS, ("fixed",)),
    ("push_task", OWNERS, ("fixed",)),
    ("discard_task", OWNERS, ("fixed",)),
    ("add_repo", OWNERS, ("site", "git@example.com:me/site.git")),
    ("remove_repo", OWNERS, ("spare",)),
    ("list_skills", MEMBERS, ()),
    ("add_skill", OWNERS, ("Count twice.", "counting", "For counting.")),
    ("fetch_skills", CAPTIONS, ("uploads/skills.zip",)),
    ("fetch_skills", OWNERS, ("https://git.example/skills",)),
    ("install_skills", OWNERS, ("fetched",)),
    ("remove_skill", OWNERS, ("adding",)),
    ("list_notes", CAPTIONS, ()),
    ("delete_note", SCRIPTS, ("1",)),
    ("list_files", SCRIPTS, ()),
    ("get_file", SCRIPTS, ("a.txt",)),
    ("show_status", MEMBERS, ()),
    ("show_digest", CAPTIONS, ()),
    ("pause", CAPTIONS, ()),
    ("read_only", CAPTIONS, ("default",)),
    ("read_only", OWNERS, ("shop",)),  # which is paused
    ("resume", OWNERS, ()),
    ("list_projects", CAPTIONS, ()),
    ("add_project", OWNERS, ("farm",)),
    ("bind_project", OWNERS, ("shop",)),
    ("show_preferences", CAPTIONS, ()),
    ("set_verbosity", OWNERS, ("low",)),
    ("set_quiet_hours", OWNERS, ("22:00-07:00",)),
    ("set_timezone", OWNERS, ("Tokyo",)),
]


class Undo(Exception):
    pass


@pytest.fixture
def busy(desk, tmp_path):
    desk.database.files = home_with(tmp_path, toml({"repos": REPOS, "agents": TEAM}))
    desk.configure(repos=REPOS, agents=TEAM, projects={"shop": {}})
    owner = Asker(OWNER, "default")
    desk.reply(desk.start("closed"), "[DONE] Counted.")
    desk.reply(desk.start("stuck", text="reviewer=clawdy Count."), "[DONE] Seven.")
    review = desk.claim("clawdy", RunKind.REVIEW)
    for _ in range(2):  # with no verdict, the result goes to the owner unchecked
        desk.reply(review, "Hm.")
    desk.reply(desk.start("asking"), "[QUESTION:size] How big?")
    claim = desk.start("buying")
    desk.write(lambda tx: notes.remember(tx, runs.held(tx, claim), "Bolts are cheap.", decision=False))
    desk.write(lambda tx: events.send_file(tx, runs.held(tx, claim), "bolts.csv", b"12"))
    desk.spend(claim, "5", "small")
    desk.spend(claim, "100")
    desk.write(scheduling.add_schedule, owner, "every 1d", "Look.")
    desk.write(scheduling.remind, owner, "in 1s", "Look up.")
    desk.advance("1s")
    desk.say("[TASK:dropped] Count.")
    desk.say("/cancel dropped")
    desk.write(team.invite_agent, owner, "ann")
    desk.write(team.take_offline, owner, "ann")
    desk.say("/payees add Acme")
    hurry = changes.Change("update_task", {"name": "asking", "priority": "high"})
    desk.write(changes.make_at_once, owner, hurry, desk.rows(db.runs)[0])
    finish_with_a_change(desk, desk.start("fixed", "clawdy", "repo=shop Fix it."))
    (tmp_path / "home/skills/adding").mkdir(parents=True)
    desk.write(receipts.keep, skills.PACKAGES, "fetched", {"replaces": []})
    written = Difference("a.txt", Version(), Version("digest"))
    desk.write(file_changes.record, "default", [file_changes.Seen(written, frozenset([desk.task("closed").id]))])
    desk.say("/pause shop")
    return desk


def test_every_operation_has_a_row():
    assert {name for name, *_ in RIGHTS} == set(table.operations())


def test_each_operation_lets_in_exactly_those_who_may(busy, tmp_path):
    settings = load({"CREWLINE_HOME": str(tmp_path)})
    workspace.write_bytes(settings.workspace, "a.txt", b"a")
    keys = {one.kind: one.key for one in busy.rows(db.approvals)}
    by_hand = next(one.key for one in busy.rows(db.approvals) if one.amount == 5_00)
    requests = {SPEND: keys["spend"], QUESTION: keys["question"], TO_PAY: by_hand, RECEIPT: keys["change"]}
    here = busy.write(places.place, "desk", "1")

    def works(tx, operation, rank, arguments):
        tx.touched.clear()
        with suppress(Undo), tx.savepoint():
            try:
                result = operation(tx, Asker(Sender("someone", rank), "default", here), *arguments)
            except Forbidden:
                assert not tx.touched, f"{operation.name} wrote before it refused"
                return False
            assert operation.effect is not Effect.LOOK or not tx.touched, f"{operation.name} is no mere look"
            result = result(settings) if isinstance(result, table.OnDisk) else result
            shape = TypeAdapter(operation.result)
            assert shape.validate_json(shape.dump_json(result, warnings="error")) == result
            raise Undo
        return True

    for name, allowed, given in RIGHTS:
        arguments = [requests.get(one, one) for one in given]
        operation = table.operations()[name]
        assert {rank for rank in Rank if busy.write(works, operation, rank, arguments)} == allowed, name


def test_only_an_owner_widens_but_for_an_invitation():
    widening = [one for one in table.operations().values() if one.effect is Effect.WIDEN]
    assert [one.name for one in widening if one.least is not Rank.OWNER] == ["invite_agent"]


def test_every_change_that_the_lead_is_offered_has_its_wording():
    table.operations()
    assert [offer.operation.name for offer in lead.OFFERS if offer.operation.name not in changes._TELLERS] == []
