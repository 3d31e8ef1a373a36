import os
from pathlib import Path

import pytest

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import TelegramSettings, load

SAMPLE = Path(__file__).with_name("sample.toml").read_text()
TOKEN = "123456:test-token"
CLAUDE, GPT = "anthropic:claude-sonnet-5-5", "openai:gpt-6.1-terra"
BOTH_KEYS = {"ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "o"}
DOTENV = f"""
# The bot
export TELEGRAM_BOT_TOKEN="{TOKEN}"
TELEGRAM_GROUP_ID = -100123  # home
TELEGRAM_USER_ID='1 , 2,'
OPENAI_API_KEY=“a$HOME${{HOME}}#b”
ANTHROPIC_API_KEY=
COLLAB_LOG=$HOME/chat.log
"""


@pytest.fixture
def saved(tmp_path):
    def save_and_load(toml="", dotenv="", encoding="utf-8", newline="\n", **environ):
        (tmp_path / "crewline.toml").write_text(toml, encoding, newline=newline)
        (tmp_path / ".env").write_text(dotenv, encoding, newline=newline)
        return load({"CREWLINE_HOME": str(tmp_path), "HOME": "/home/sam", **environ})

    return save_and_load


@pytest.mark.parametrize("home", ["", "~/.crewline", "$HOME/.crewline", "${HOME}/.crewline"])
def test_an_empty_home_loads_and_stays_empty(tmp_path, home):
    settings = load({"HOME": str(tmp_path), "CREWLINE_HOME": home, "TZ": "Asia/Tokyo"})
    assert settings.workspace == tmp_path / ".crewline/workspace"
    assert settings.database_url == f"sqlite:///{tmp_path}/.crewline/crewline.db"
    assert (settings.config.agents, settings.telegram, settings.config.timezone) == ({}, None, "Asia/Tokyo")
    assert not list(tmp_path.iterdir())


def test_an_unknown_machine_zone_is_utc(saved):
    assert saved(TZ="Nowhere/Land").config.timezone == "UTC"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_load_as_people_save_them(saved, encoding, newline):
    settings = saved(SAMPLE, DOTENV, encoding, newline)
    assert list(settings.config.agents) == ["jim", "clawdy", "local", "coder", "remote"]
    assert settings.agents_from_file
    assert settings.config.folder.root == "/home/sam/collab"
    assert settings.telegram == TelegramSettings(TOKEN, -100123, frozenset({1, 2}), None)
    assert settings.env["OPENAI_API_KEY"] == "a$HOME${HOME}#b"
    assert settings.env["COLLAB_LOG"] == "/home/sam/chat.log"
    assert "ANTHROPIC_API_KEY" not in settings.env


def test_an_example_copied_from_a_web_page_loads(saved):
    assert saved(SAMPLE.replace(" ", "\xa0")).config == saved(SAMPLE).config


def test_commands_may_start_from_the_home_folder(saved):
    config = saved('money.command = ["~/pay", "$HOMER", "a~"]\nagents.a.command = ["run", "--in=$HOME/x"]').config
    assert config.money.command == ("/home/sam/pay", "$HOMER", "a~")
    assert config.agents["a"].command == ("run", "--in=/home/sam/x")


def test_the_environment_wins_unless_empty_and_is_never_changed(saved):
    env = saved(dotenv="FIRST_SAVED=file\nSECOND_SAVED=file", FIRST_SAVED="given", SECOND_SAVED="").env
    assert (env["FIRST_SAVED"], env["SECOND_SAVED"]) == ("given", "file")
    assert "SECOND_SAVED" not in os.environ


@pytest.mark.parametrize(
    ("environ", "models"),
    [
        (BOTH_KEYS, {"lead": CLAUDE, "helper": GPT}),
        ({"ANTHROPIC_API_KEY": "a"}, {"lead": CLAUDE, "helper": CLAUDE}),
        ({"OPENAI_API_KEY": "o", "AGENT_A_NAME": "Jim", "AGENT_B_NAME": "Zoe\u0308"}, {"jim": GPT, "zoë": GPT}),
        ({**BOTH_KEYS, "AGENT_A_MODEL": "o3"}, {"lead": "openai:o3", "helper": CLAUDE}),
        ({**BOTH_KEYS, "AGENT_B_MODEL": CLAUDE}, {"lead": GPT, "helper": CLAUDE}),
        ({"AGENT_A_MODEL": "o3"}, {"lead": "openai:o3", "helper": "openai:o3"}),
        ({"AGENT_A_NAME": "jim"}, {}),
    ],
)
def test_the_default_pair(saved, environ, models):
    settings = saved(**environ)
    assert [(name, agent.model) for name, agent in settings.config.agents.items()] == list(models.items())
    assert not settings.agents_from_file


def test_an_error_names_the_file_the_cause_and_the_cure(saved):
    with pytest.raises(CrewlineError) as raised:
        saved('agents.jim = {external = true, backup = "clawd"}\nagents.clawdy.external = true')
    assert str(raised.value) == 'crewline.toml: agents.jim.backup is "clawd", but the agents are jim and clawdy.'
    with pytest.raises(CrewlineError, match=r"^crewline.toml: .*line 2.*straight quotes"):
        saved("\ntimezone = “UTC”")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"TELEGRAM_BOT_TOKEN=bot{TOKEN}", "not a bot token"),
        (f"TELEGRAM_GROUP_ID={TOKEN}", "not a chat's id"),
        ("TELEGRAM_USER_ID=@sam", "numeric ids"),
        ("TELEGRAM_USER_ID=1,1087968824", "anonymously"),
        ("TELEGRAM_USER_ID=777000", "as a channel"),
        ("TELEGRAM_API_URL=localhost:8081", "http://"),
        ("TELEGRAM_USER_IDS=1", "did you mean TELEGRAM_USER_ID"),
        (f'\nKEY="{TOKEN}', "line 3"),
        (TOKEN, "line 2"),
        ("AGENT_A_MODEL=llama3", "AGENT_A_MODEL is"),
        ("AGENT_A_MODEL=o3\nAGENT_B_NAME=system", "AGENT_B_NAME is a reserved name"),
        ("AGENT_A_MODEL=o3\nAGENT_B_NAME=Lead", "different names"),
    ],
)
def test_bad_variables_are_refused_without_showing_the_token(saved, line, cause):
    with pytest.raises(CrewlineError, match=cause) as raised:
        saved(dotenv=f"TELEGRAM_BOT_TOKEN={TOKEN}\n{line}")
    assert TOKEN not in str(raised.value)


def test_secrets_stay_out_of_text_and_of_children(saved):
    secrets = {
        "TELEGRAM_BOT_TOKEN": TOKEN,
        "OPENAI_API_KEY": "model-key",
        "MINE": "own-model-key",
        "BANK_PASSWORD": "hunter-two",
        "BANK": "a1b2c3d4e5f6a7b8c9d0e1",
    }
    settings = saved(
        'agents.a = {model = "o3", api_key_env = "MINE"}\nmoney.env = ["BANK_PASSWORD", "BANK", "REGION"]',
        CREWLINE_DATABASE_URL="postgres://sam:p%40ssword@db/crew",
        REGION="europe-west",
        LC_ALL="C",
        **secrets,
    )
    for secret in (*secrets.values(), "p%40ssword", "p@ssword"):
        assert settings.redact(f"{secret} europe-west") == "[secret] europe-west"
        assert secret not in repr(settings)
    assert settings.child_env(["REGION", "UNSET"]) == {"HOME": "/home/sam", "LC_ALL": "C", "REGION": "europe-west"}
