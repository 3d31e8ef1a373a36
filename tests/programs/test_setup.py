"""Set-up's offer of Claude Code and Codex. PATH holds only what each test puts there."""

import getpass
import io
import shutil

import pytest
import typer

from orchestrator.agents.host import sandbox
from orchestrator.agents.providers.programs import logins
from orchestrator.agents.providers.programs.logins import Login
from orchestrator.cli.commands.setup.interview import interview
from orchestrator.service import preflight
from orchestrator.settings.config import AgentConfig
from orchestrator.settings.load import load
from tests.support.bench import need_sandbox

FAKE = """\
#!/bin/sh
case "$*" in
*status*) read -r said < "$HOME/signed-in" && echo "$said" ;;
*) [ -n '{said}' ] && echo '{said}' > "$HOME/signed-in" ;;
esac
"""
SUBSCRIBED = {"claude": "Login method: Claude Max account", "codex": "Logged in using ChatGPT"}


@pytest.fixture
def installed(crew, tmp_path):
    """Install a program whose sign-in leads to this status, or with none fails."""
    (folder := tmp_path / "bin").mkdir()
    if bwrap := shutil.which("bwrap"):
        (folder / "bwrap").symlink_to(bwrap)
    crew.env = {"PATH": str(folder), "HOME": crew.env["HOME"], "CREWLINE_HOME": str(crew.home)}

    def install(name, said=""):
        (folder / name).write_text(FAKE.replace("{said}", said))
        (folder / name).chmod(0o755)

    return install


@pytest.fixture
def set_up(crew, monkeypatch, capsys):
    """Skip the bot and the key, give these answers, and return what was printed."""
    prompt = typer.prompt

    def run(*answers):
        left = list(answers)
        for name, value in crew.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(getpass, "getpass", lambda _: "")
        monkeypatch.setattr(typer, "prompt", lambda *a, **k: left.pop(0) if left else prompt(*a, **k))
        monkeypatch.setattr("sys.stdin", io.StringIO())
        interview(again=True)
        assert left == []
        return capsys.readouterr().out

    return run


def test_a_team_needs_no_key_and_the_sandbox_has_a_login_of_its_own(crew, installed, set_up):
    need_sandbox()
    for name, said in SUBSCRIBED.items():
        installed(name, said)
    assert "can get round the spending gate" in set_up("Sandbox", "yes", '"outside"')
    preflight.check_settings(settings := load(crew.env))
    claude, codex = settings.config.agents.values()
    assert (claude.preset, claude.sandbox, claude.subscription) == ("claude-code", True, True)
    assert (codex.preset, codex.sandbox, codex.subscription) == ("codex", False, True)
    assert ("api.anthropic.com" in claude.hosts, claude.network) == (True, False)
    assert "Claude Max" in (crew.home / "programs/claude/signed-in").read_text()
    assert "ChatGPT" in (crew.home.parent / "signed-in").read_text()
    assert "is installed" not in set_up()


def test_a_login_that_is_billed_by_use_keeps_the_dollar_budgets(crew, installed, set_up):
    installed("claude", "API key: /login managed key")
    crew.env["OPENAI_API_KEY"] = "sk-0123456789abcdef"
    assert "the model budgets hold" in set_up("outside")
    agents = load(crew.env).config.agents
    assert (list(agents), agents["claude"].subscription) == (["lead", "helper", "claude"], False)


def test_nothing_is_added_without_a_yes_and_a_login(crew, installed, set_up, monkeypatch):
    installed("claude")
    monkeypatch.setattr(sandbox, "available", lambda: False)
    printed = set_up("sandbox", "outside", "")
    assert ("has no sandbox" in printed, '✗ Type "outside"' in printed, "not signed in" in printed) == (True,) * 3
    assert "is installed" in set_up()
    assert load(crew.env).config.agents == {}


def test_an_agent_is_signed_in_again_from_the_command_line(crew, installed):
    installed("codex", SUBSCRIBED["codex"])
    crew.config["agents"] = {"critic": {"command": ["codex"], "preset": "codex"}, "plain": {"command": ["codex"]}}
    assert "Set agents.critic.subscription = true" in crew.cli("agent", "login", "Critic").stdout
    assert "only an agent whose preset" in crew.cli("agent", "login", "plain").stderr
    assert "There is no agent nobody" in crew.cli("agent", "login", "nobody").stderr


def test_the_real_programs_say_how_they_are_signed_in(crew, real):
    crew.env["CLAUDE_CODE_OAUTH_TOKEN"] = crew.models.key
    real.claude_code("key")
    real.claude_code("token", env=["CLAUDE_CODE_OAUTH_TOKEN", *real.claude_env])
    real.claude_code("inside", env=[*real.claude_env], sandbox=True, hosts=[real.models.url])
    crew.env |= {"ANTHROPIC_AUTH_TOKEN": crew.models.key, "CLAUDE_CODE_USE_BEDROCK": "1"}
    for name, variable in {"gateway": "ANTHROPIC_AUTH_TOKEN", "cloud": "CLAUDE_CODE_USE_BEDROCK"}.items():
        real.claude_code(name, env=[variable, "CLAUDE_CODE_OAUTH_TOKEN", *real.claude_env])
    (crew.workspace / ".claude").mkdir()  # any agent can write this
    (crew.workspace / ".claude/settings.json").write_text('{"apiKeyHelper": "echo key"}')
    real.codex("codex")
    crew.save()
    settings = load(crew.env)

    def status(name):
        return logins.status(name, settings.config.agents[name], settings)

    assert [*map(status, ("key", "token", "inside", "codex"))] == [Login.KEY, Login.SUBSCRIPTION, *[Login.NONE] * 2]
    assert status("gateway") is status("cloud") is Login.KEY
    real.run("printenv OPENAI_API_KEY | codex login --with-api-key")
    assert status("codex") is Login.KEY


@pytest.mark.parametrize(("plan", "login"), [("Max", Login.SUBSCRIPTION), ("API", Login.KEY)])
def test_an_older_claude_code_writes_account_with_a_capital(crew, installed, plan, login):
    installed("claude")
    (crew.home.parent / "signed-in").write_text(f"Login method: Claude {plan} Account\n")
    agent = AgentConfig.model_validate({"command": ["claude"], "preset": "claude-code"})
    assert logins.status("coder", agent, load(crew.env)) is login
