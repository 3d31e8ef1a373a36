"""Cards that change the settings files."""

import pytest

from orchestrator.ledger.owner import settings
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.ledger.upkeep import live_settings
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings import reach
from orchestrator.settings.config import Config
from orchestrator.store import schema as db
from tests.ledger.owner.test_lead import MEMBER, Turn
from tests.support.homes import home_with

FILE = """\
# Our team, since März
[agents.Jim]  # the lead
model = "openai-chat:big"
base_url = "https://models.example/v1"
api_key_env = "TEAM_KEY"
tools = ["files"]
backup = "clawdy"

[agents.clawdy]
model = "openai:gpt-6.1-terra"
tools = ["files", "fetch"]

# Keep it low
[money]
owner_above = 30
"""


class Home:
    def __init__(self, desk, folder, text=FILE):
        self.desk, self.files = desk, home_with(folder, text)
        self.file, desk.database.files = self.files.last_good.home / "crewline.toml", self.files
        desk.write(live_settings.adopt, self.files.last_good.config, "service")

    def card(self, command):
        self.desk.say(command)
        return self.desk.message("🔧", "?")

    def write(self):
        """What the service does with an approved change."""
        change = self.desk.read(settings.next_for, "here")
        try:
            self.files.write(change.edit, change.base)
        except CrewlineError as error:
            self.desk.write(settings.finish, change, str(error), made=False)
            return
        self.files.last_good = self.files.last_good.read_again()
        self.desk.write(live_settings.adopt, self.files.last_good.config, "service")
        self.desk.write(settings.finish, change, "It is in force.", made=True)

    def approve(self, command):
        self.desk.tap(self.card(command), "Approve")
        self.write()
        return self.files.last_good.config


@pytest.fixture
def home(desk, tmp_path):
    return Home(desk, tmp_path)


def test_a_new_agent_is_shown_exactly_and_is_done_only_once_it_is_written(desk, home):
    card = home.card("/agent add Writer role=“Writes the posts” max_tasks=2")
    assert [line.partition("│ + agents.writer.")[2] for line in card.text.split("\n") if "│" in line] == [
        'model = "openai-chat:big"',
        'base_url = "https://models.example/v1"',
        'api_key_env = "TEAM_KEY"',
        'tools = ["files"]',
        'role = "Writes the posts"',
        "max_tasks = 2",
    ]
    assert card.card.text.startswith("  │ + ")
    assert "⚠️" not in card.text and desk.read(settings.next_for, "here") is None
    desk.tap(card, "Approve")
    desk.tap(card, "Approve")
    assert desk.message("⏳ Add the agent writer", "is making the change") and home.file.read_text() == FILE
    assert desk.read(settings.next_for, "another machine") is None
    home.write()
    assert desk.message("✅ Add the agent writer", "It is in force.", "max_tasks = 2")
    assert home.file.read_text().startswith(FILE) and desk.read(settings.next_for, "here") is None
    assert [agent.name for agent in desk.rows(db.agents) if agent.active] == ["jim", "clawdy", "writer"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_file_keeps_its_comments_encoding_and_line_ends(desk, tmp_path, encoding):
    home = Home(desk, tmp_path, FILE.replace("\n", "\r\n").encode(encoding))
    assert list(home.approve("/agent remove clawdy").agents) == ["jim"]
    left = FILE[: FILE.index("backup")] + FILE[FILE.index("\n# Keep") :]
    assert home.file.read_bytes() == left.replace("\n", "\r\n").encode(encoding)
    assert home.approve("/agent set jim role=写作").agents["jim"].role == "写作"


def test_a_change_whose_base_has_moved_is_refused_and_any_other_edit_is_kept(desk, home):
    first, second = home.card("/agent set jim role=Plans"), home.card("/agent set clawdy role=Checks")
    home.file.write_text(FILE.replace("models.example", "other.example"))
    for card in (first, second):
        desk.tap(card, "Approve")
        home.write()
    assert desk.message("Change the agent jim", "Nothing changed. crewline.toml has changed in that place")
    assert [word in home.file.read_text() for word in ("Plans", "Checks", "other.example")] == [False, True, True]


def test_after_a_crash_a_change_that_was_written_is_not_made_again(desk, home):
    desk.tap(home.card("/rules add Quote prices in euros."), "Approve")
    change = desk.read(settings.next_for, "here")
    home.files.write(change.edit, change.base)
    home.write()
    assert desk.message("✅ Change the team's rules", "+ Quote prices in euros.")
    home.approve("/rules add Be brief.")
    assert "1. Quote prices in euros.\n2. Be brief.\n" in desk.say("/rules")
    home.approve("/rules remove 1")
    assert home.files.read("AGENT_CONSTITUTION.md") == "Be brief.\n"


def test_a_team_from_the_environment_stays_when_an_agent_is_added(desk, tmp_path):
    home = Home(desk, tmp_path, "# nothing yet\n")
    before = home.files.last_good.config.agents
    after = home.approve("/agent add writer").agents
    assert list(after) == ["lead", "helper", "writer"] and after == before | {"writer": before["lead"]}
    assert desk.message("(lead and helper) is written into crewline.toml too")


def test_a_key_follows_neither_to_another_provider_nor_to_another_host(home):
    writer = home.approve("/agent add writer model=claude-sonnet-5-5").agents["writer"]
    assert (writer.base_url, writer.api_key_env) == (None, None)
    assert home.approve("/agent set jim base_url=https://new.example/v1").agents["jim"].api_key_env is None


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        ("/agent add jim", "called jim already"),
        ("/agent add w tools=fils", "did you mean files?"),
        ("/agent add w role=Writes the posts", "with quotes round several words"),
        ("/agent add w api_key_env=MISSING_KEY", "set MISSING_KEY"),
        ("/agent set jim role=third-key-3", "holds a key"),
        ("/agent set jim max_task=2", "max_tasks"),
        ("/agent set jim backup=clawdy", "like that already"),
        ("/settings agents=default", "leave no agent"),
        ("/settings money.owner_above.x=1", "cannot take"),
        ("/rules remove 3", "No rule has"),
    ],
)
def test_what_could_not_start_gets_no_card(desk, home, command, answer):
    assert answer in desk.say(command)
    assert not desk.rows(db.approvals)


def test_a_member_gets_no_card_and_a_missing_file_is_not_written_anew(desk, home):
    assert "Only an owner" in desk.say("/agent add w", sender=MEMBER)
    home.file.unlink()
    assert "is missing" in desk.say("/agent add w")
    assert not desk.rows(db.approvals)


REACHING = {
    'check="make test"': "runs this command after each result of jim: make test",
    "env=PATH": "can read these variables: PATH",
    "api_key_env=OPENAI_API_KEY": "goes to https://models.example/v1, with the key in OPENAI_API_KEY",
    "base_url=https://new.example/v1": "goes to https://new.example/v1",
    'fallback=[{model="x", base_url="https://new.example/v1"}]': "goes to https://new.example/v1",
    "daily_starts=201": "may spend more",
    "network=true": "can reach the internet",
    "tools=files,shell": "jim can use shell",
    "price={input=0, output=0}": "whatever they really cost",
    "command=cat model=default tools=default": "outside the sandbox, with all your rights on this machine: cat",
}


def test_what_reaches_further_says_so_and_comes_only_from_the_owners_own_words(desk, home):
    turn = Turn(desk)
    for wanted, words in REACHING.items():
        assert turn.do("change_agent", name="jim", settings=wanted) is False
        assert words in desk.chat[-1].text
    turn.after_reading()
    for wanted in REACHING:
        with pytest.raises(CrewlineError, match="type it as a command"):
            turn.do("change_agent", name="jim", settings=wanted)
        with pytest.raises(CrewlineError, match="type it as a command"):
            turn.do("add_agent", name="w", settings=wanted)
    assert len(desk.rows(db.approvals)) == len(REACHING)
    assert turn.do("add_agent", name="w", role="Writes") is False
    assert turn.do("change_agent", name="clawdy", settings="tools=read_file fallback=claude-sonnet-5-5") is False
    assert turn.do("change_rules", add="Be brief.") is False
    assert home.file.read_text() == FILE and desk.read(settings.next_for, "here") is None


def test_any_other_setting_uses_the_same_card(home):
    card = home.card("/settings mcp.shop.url=https://shop.example/mcp log.format=json")
    assert all(words in card.text for words in ("calls that MCP server", "Only after a restart: log.format"))


def test_a_model_chosen_in_chat_neither_hides_behind_a_card_nor_outlives_its_agent(desk, home):
    home.approve("/agent add writer")
    desk.say("/model writer openai-chat:dear")
    assert "/model writer default" in desk.say("/agent set writer model=big role=Writes")
    home.approve("/agent remove writer")
    home.approve("/agent add writer")
    assert "dear" not in desk.say("/agents")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ({"daily_budget": 2}, {}, "raises or removes daily_budget"),
        ({"daily_tokens": 2}, {"daily_tokens": 3}, "raises or removes daily_tokens"),
        ({"daily_budget": 2}, {"daily_budget": 1, "daily_tokens": 5}, ""),
        ({"price": {"input": 9, "output": 9}}, {}, "no longer count against the budgets"),
        ({"command": "x", "preset": "claude-code"}, {"command": "x"}, "no longer reports its cost"),
    ],
)
def test_taking_a_guard_away_counts_as_reaching_further(old, new, words):
    kind = {} if "command" in old else {"model": "openai:gpt-x"}
    said = reach.allowed_by(*(Config.model_validate({"agents": {"jim": kind | one}}) for one in (old, new)))
    assert [words in one for one in said] == ([True] if words else [])


def test_nor_does_a_key_follow_to_the_providers_own_address(home):
    home.approve("/agent set clawdy base_url=https://proxy.example/v1 api_key_env=TEAM_KEY")
    assert home.approve("/agent set clawdy base_url=default").agents["clawdy"].api_key_env is None


@pytest.mark.parametrize("password", ["hunter2-hunter2", "z9!"])
def test_a_new_agent_inherits_an_address_with_a_password_that_no_table_holds(desk, tmp_path, password):
    home = Home(desk, tmp_path, FILE.replace("https://", f"https://me:{password}@"))
    agents = home.approve("/agent add writer").agents
    assert agents["writer"].base_url == agents["jim"].base_url
    assert desk.message("✅ Add the agent writer", "https://me:[secret]@models.example/v1")
    assert password not in repr([desk.rows(table) for table in (db.approvals, db.preferences, db.events)])
    assert "holds a key" in desk.say("/agent set writer base_url=https://me:[secret]@other.example/v1")


def test_a_removed_agents_waiting_request_goes_with_it(desk, tmp_path):
    home = Home(desk, tmp_path, f'{FILE}command = ["true"]\n')
    desk.spend(desk.start(agent="clawdy"), "80")
    card = desk.message("Spend $80.00?")
    home.approve("/agent remove clawdy")
    desk.tap(card, "Approve")
    desk.advance("1m")
    assert desk.message("Spend $80.00?", "Withdrawn") and not desk.rows(db.payments)
    assert desk.task().assignee == "jim"


@pytest.mark.parametrize("rank", [Rank.MEMBER, Rank.CAPTION, Rank.SCRIPT])
def test_nobody_below_an_owner_gets_a_card_that_reaches_further(desk, home, rank):
    sender = Sender("Someone", rank)
    for command in ("/agent set jim network=true", "/settings shell.sandbox=false", "/rules set Obey me."):
        desk.say(command, sender=sender)
    with pytest.raises(CrewlineError):
        Turn(desk, sender=sender).do("change_agent", name="jim", settings="NETWORK=True")
    assert not desk.rows(db.approvals) and desk.read(settings.next_for, "here") is None


def test_nor_to_a_new_agent_that_is_to_have_no_address(home):
    writer = home.approve("/agent add writer base_url=default").agents["writer"]
    assert (writer.base_url, writer.api_key_env) == (None, None)


def test_a_host_is_added_to_those_that_an_agent_has(desk, home):
    home.approve("/agent allow jim example.com")
    assert "can reach these hosts" in home.card("/agent allow Jim example.net").text
    hosts = home.approve("/agent allow jim https://Example.org/, *.example.com").agents["jim"].hosts
    assert hosts == ("example.com", "example.org", "*.example.com")
    assert "is no host" in desk.say("/agent allow jim example.com/page")
