"""`crewline doctor` names each fault with its cure, and goes on."""

import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest
from typer.testing import CliRunner

from bot import checkup, pacing, polling
from orchestrator.agents.host import sandbox
from orchestrator.cli.app import app
from orchestrator.ledger.upkeep import health
from tests.servers.catalog import Catalog
from tests.servers.models import Ollama, OpenRouter
from tests.support.crew import eventually


@pytest.fixture
def crew(crew, monkeypatch):
    monkeypatch.setattr(checkup, "LISTEN_SECONDS", 0)
    with Catalog() as crew.models:
        crew.config["agents"] = {name: crew.agent(agent["model"]) for name, agent in crew.config["agents"].items()}
        yield crew


def doctor(crew):
    """The failures, by subject, and all that was printed."""
    crew.save()
    done = CliRunner().invoke(app, ["doctor"], env=crew.env, catch_exceptions=False)
    print(done.output)
    assert crew.tg.token not in done.output and crew.models.key not in done.output
    lines = done.output.partition("\n\n")[0].splitlines()
    failed = {line[6:].partition("  ")[0]: line for line in lines if line.startswith("FAIL")}
    assert done.exit_code == bool(failed)
    return failed, done.output


def test_the_worst_case_the_monthly_caps_and_a_misspelt_project(crew):
    crew.config["agents"]["clawdy"]["project"] = "shop"
    crew.config["projects"] = {"shpo": {"daily_unattended": 0}}
    crew.config["budget"] = {"monthly": 40}
    printed = crew.cli("doctor").stdout
    assert "Left alone for 30 days, this can spend at most $6,240.00" in printed
    assert "set money.monthly_unattended in" in printed and "Did you mean shop?" in printed


def test_a_sound_installation_passes_without_spending_sending_or_taking_an_update(crew, new_database):
    crew.env["CREWLINE_DATABASE_URL"] = new_database()
    crew.owner.say("/help")
    failed, printed = doctor(crew)
    subjects = "settings, database, token, group, privacy mode, polling, agent jim, agent clawdy, payments, sandbox"
    assert failed == {} and all(f"  {subject}  " in printed for subject in f"{subjects}, time zone, disk".split(", "))
    assert "Europe/Berlin" in printed
    assert (len(crew.tg.unconfirmed), crew.tg.allowed_updates, crew.tg.messages, crew.tg.refusals) == (1, [], [], [])
    assert (crew.models.requests, crew.payments) == ([], [])


def test_every_fault_is_found_in_one_run(crew, monkeypatch):
    monkeypatch.setattr(sandbox, "available", lambda: False)
    monkeypatch.setattr(sandbox, "shutil", SimpleNamespace(which=lambda _: None))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5_000_000))
    crew.tg.privacy_mode, crew.tg.webhook = True, "https://example.com/secret-hook"
    crew.env["ANTHROPIC_API_KEY"] = "sk-ant-revoked"
    crew.config["agents"]["clawdy"]["model"] = "openai:gpt-6.1-tera"
    crew.config["agents"] |= {"coder": {"command": ["no-such-program"]}, "boxed": {"command": ["sh"], "sandbox": True}}
    crew.config |= {"money": {"command": ["./pay.py"]}, "tools": {"shel": {"approval": True}}}
    failed, printed = doctor(crew)
    cures = {
        "settings": "tools.shel",
        "privacy mode": "/setprivacy",
        "polling": "deleteWebhook",
        "agent jim": "Set ANTHROPIC_API_KEY",
        "agent clawdy": "nearest on offer: gpt-6.1-terra",
        "agent coder": "agents.coder.command",
        "payments": "chmod +x",
        "sandbox": "Install bubblewrap",
        "disk": "Make room",
    }
    assert {subject: cure in failed[subject] for subject, cure in cures.items()} == dict.fromkeys(cures, True)
    assert "secret-hook" not in printed and "sk-ant-revoked" not in printed


def test_broken_settings_and_a_dead_database_do_not_hide_the_rest(crew):
    crew.config["timezone"] = "Europe/Berln"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        crew.env["CREWLINE_DATABASE_URL"] = f"postgres://crew:hunter-two@127.0.0.1:{closed.getsockname()[1]}/crew"
        failed, printed = doctor(crew)
    assert list(failed) == ["settings", "database"] and "Europe/Berlin" in failed["settings"]
    assert "The bot is in" in printed and "MB are free" in printed and "hunter-two" not in printed


@pytest.mark.parametrize(
    ("variable", "value", "subject", "cure"),
    [
        ("TELEGRAM_BOT_TOKEN", "1:revoked", "token", "@BotFather"),
        ("TELEGRAM_BOT_TOKEN", "oops", "settings", "@BotFather"),
        ("TELEGRAM_GROUP_ID", "-42", "group", "startgroup=home"),
        ("CREWLINE_DATABASE_URL", "sqlite://", "database", "sqlite:///path"),
        ("TELEGRAM_USER_ID", "", "owner", "open the link"),
    ],
)
def test_a_wrong_variable(crew, variable, value, subject, cure):
    crew.env[variable] = value
    failed, _ = doctor(crew)
    assert list(failed) == [subject] and cure in failed[subject]


def test_a_bot_that_was_removed_and_a_payment_script_that_is_missing(crew):
    crew.tg.bot_status, crew.config["money"]["command"] = "left", [sys.executable, "pya.py"]
    failed, _ = doctor(crew)
    assert "was removed" in failed["group"] and "pya.py is missing" in failed["payments"]


def test_a_rival_poller_is_found(crew, monkeypatch):
    monkeypatch.setattr(checkup, "LISTEN_SECONDS", 20)
    with ThreadPoolExecutor() as pool:
        result = pool.submit(doctor, crew)
        eventually(lambda: crew.tg._poll)
        httpx.get(f"{crew.tg.url}/bot{crew.tg.token}/getUpdates", trust_env=False)
        assert "Another program is polling" in result.result()[0]["polling"]


def test_the_running_service_is_no_rival_but_tells_of_one(crew, monkeypatch):
    monkeypatch.setattr(pacing, "LONGEST_BACKOFF_SECONDS", 0.02)
    monkeypatch.setattr(polling, "BRIEF_SECONDS", polling.POLL_SECONDS)  # or the first poll might end by itself
    crew.serve()
    poll = eventually(lambda: crew.tg._poll)
    assert (doctor(crew)[0], crew.tg._poll) == ({}, poll)
    crew.tg.fail("getUpdates", 409, times=None)
    crew.tg.member.say("This ends the poll that is open.")
    eventually(lambda: crew.read(health.faults))
    assert "Another program is polling" in doctor(crew)[0]["polling"]


def test_an_alias_is_looked_up_and_only_an_unlisted_model_is_called(crew):
    crew.models.offers, crew.models.aliases = ["claude-sonnet-5-5-20261001"], ["claude-sonnet-5-5"]
    crew.script("clawdy", ["OK"])
    assert doctor(crew)[0] == {}
    assert [(seen.model, seen.body["max_output_tokens"]) for seen in crew.models.requests] == [("gpt-6.1-terra", 16)]


def test_secrets_that_others_can_read_are_a_warning(crew):
    (file := crew.home / ".env").touch()
    file.chmod(0o644)
    failed, printed = doctor(crew)
    assert failed == {} and f"chmod 600 {file}" in printed


def test_a_schedule_whose_agent_was_taken_out_of_the_settings(crew):
    assert crew.cli("schedule", "add", "every 2h", "count the stock", "--to", "jim").returncode == 0
    del crew.config["agents"]["jim"]
    failed, _ = doctor(crew)
    assert list(failed) == ["schedules"] and "Add [agents.jim]" in failed["schedules"]


def test_a_context_that_ollama_does_not_have_is_a_warning(crew):
    crew.models.service, crew.models.offers = Ollama(loaded="llama3"), ["llama3:latest"]
    crew.config["agents"] = {"local": crew.agent("openai-chat:llama3")}
    failed, printed = doctor(crew)
    assert failed == {} and "only 4,096 tokens" in printed and "context_tokens = 2730" in printed


def test_a_list_that_anyone_may_read_does_not_vouch_for_the_key(crew):
    crew.models.service, crew.models.offers, crew.env["ROUTER_KEY"] = OpenRouter(), ["m"], "revoked-key"
    crew.config["agents"] = {"jim": crew.agent("openai-chat:m") | {"api_key_env": "ROUTER_KEY"}}
    assert "Set ROUTER_KEY" in doctor(crew)[0]["agent jim"]
