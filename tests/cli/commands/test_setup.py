"""The first run: on a real terminal, and for the many kinds of answer with the keyboard scripted."""

import getpass
import io
import os
import pty
import re
import select
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest
import typer

from orchestrator.cli.commands.setup.interview import interview
from orchestrator.settings.load import load
from orchestrator.settings.services import SERVICES
from tests.servers import models
from tests.servers.catalog import Catalog
from tests.support import forks

KEY = "sk-ant-loopback-0123456789abcdef"


class Keyboard:
    def __init__(self, terminal):
        self._terminal, self.screen, self._read_to = terminal, "", 0

    def wait_for(self, pattern):
        while not (found := re.compile(pattern).search(self.screen, self._read_to)):
            data = b""
            with suppress(OSError):  # how Linux says that the other side has closed
                data = select.select([self._terminal], [], [], 60)[0] and os.read(self._terminal, 65536)
            assert data, f"{pattern!r} never came:\n{self.screen}"
            self.screen += data.decode(errors="replace")
        self._read_to = found.end()
        return found[0]

    def answer(self, question, keys, end="\n"):
        self.wait_for(f"{question}.*: ")
        os.write(self._terminal, f"{keys}{end}".encode())


@contextmanager
def at_a_terminal(crew):
    """In a session of its own, or hidden answers would be read from the terminal that runs the tests."""
    ours, theirs = pty.openpty()
    command, streams = crew.program, dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = forks.popen(command, env=crew.env, cwd=crew.home.parent, start_new_session=True, **streams)
    os.close(theirs)
    try:
        yield Keyboard(ours), process
    finally:
        process.kill()
        process.wait()
        os.close(ours)


@pytest.fixture
def crew(crew):
    """Nothing is set up, and every address leads to a loopback server."""
    with Catalog(key=KEY) as crew.models:
        crew.env = {name: value for name, value in crew.env.items() if not name.endswith(("_KEY", "_TOKEN", "_ID"))}
        crew.env |= {service.url_variable: crew.models.base_url(service.dialect) for service in SERVICES.values()}
        crew.home = crew.home.with_name("new home")
        crew.env["PATH"] = str(crew.home.with_name("bin"))  # with no agent's program to offer
        crew.env |= {"CREWLINE_HOME": str(crew.home), "TZ": "Asia/Tokyo", "NO_COLOR": "1"}
        yield crew
    crew.models.key = KEY


@pytest.fixture
def set_up(crew, monkeypatch, capsys):
    """Give these answers to `crewline setup`, and return what it printed. After them, the input ends."""
    prompt = typer.prompt

    def run(*answers):
        left = list(answers)
        for name, value in crew.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(getpass, "getpass", lambda _: left.pop(0))
        monkeypatch.setattr(typer, "prompt", lambda *a, **k: left.pop(0) if left else prompt(*a, **k))
        monkeypatch.setattr("sys.stdin", io.StringIO())
        interview(again=True)
        assert left == []
        return capsys.readouterr().out

    return run


def test_from_an_empty_home_through_set_up_and_pairing_to_a_first_result(crew):
    crew.models.script("claude-sonnet-5-5", ["OK", "[DONE] Bolts cost 12 cents."])
    with at_a_terminal(crew) as (owner, process):
        owner.answer("Bot token", f"{crew.tg.token}x")
        owner.wait_for("Telegram refused")
        owner.answer("Bot token", crew.tg.token)
        owner.wait_for(f"The bot is @{crew.tg.bot_username}")
        owner.answer("Model key", f"{KEY}x")
        owner.wait_for("refused that key")
        owner.answer("Model key", KEY)
        owner.answer("Payments without", "")
        owner.answer("Cost of the models", "40")
        owner.answer("Web search", "")
        crew.owner.open_link(owner.wait_for(r"https://t\.me/\S+startgroup=\w+(?=\s)"))
        crew.tg.wait_for("Owner is the owner", "Asia/Tokyo")
        crew.owner.say("/task find the price of bolts")
        crew.tg.wait_for("Bolts cost 12 cents.")
        process.terminate()
        owner.wait_for("Crewline has stopped")
        assert process.wait(30) == 0
    print(owner.screen)  # shown when the test fails
    assert crew.tg.token not in owner.screen and KEY not in owner.screen
    assert [path.stat().st_mode & 0o777 for path in (crew.home, crew.home / ".env")] == [0o700, 0o600]
    assert (len(crew.models.requests), crew.models.refusals) == (2, [])


def test_with_no_token_and_no_more_answers_the_console_opens(crew):
    with at_a_terminal(crew) as (owner, _):
        owner.answer("Bot token", "")
        owner.answer("Model key or server address", KEY)
        owner.answer("Payments without", "\x04", end="")  # a terminal reports the end of the input only once
        owner.wait_for("Crewline console")


def test_skipping_the_key_names_the_variables_and_offers_the_demo(crew):
    crew.env["TELEGRAM_BOT_TOKEN"] = crew.tg.token
    with at_a_terminal(crew) as (owner, process):
        owner.answer("Model key", "")
        owner.wait_for("ANTHROPIC_API_KEY or OPENAI_API_KEY")
        owner.answer("Run the demo", "n")
        assert process.wait(30) == 0
    assert "Bot token" not in owner.screen and not crew.home.exists()


def test_without_a_terminal_nothing_is_asked(crew):
    done = subprocess.run([*crew.program, "setup"], env=crew.env, input=KEY, capture_output=True, text=True)
    assert (done.returncode, done.stdout, "needs a terminal" in done.stderr) == (1, "", True)


def test_saving_replaces_a_broken_value_and_keeps_the_rest_of_the_file(crew, set_up):
    crew.home.mkdir()
    (real := crew.home.parent / "secrets").write_text(
        '# Zoë\nBANK="a\nb"\n\nexport TELEGRAM_BOT_TOKEN=oops\nLAST=1', "utf-16", newline="\r\n"
    )
    (crew.home / ".env").symlink_to(real)
    set_up("nonsense", f"Use this token: {crew.tg.token} ", crew.tg.token, f" export ANTHROPIC_API_KEY=“{KEY}” ")
    assert real.read_text() == (
        f"# Zoë\nBANK=\"a\nb\"\n\nTELEGRAM_BOT_TOKEN='{crew.tg.token}'\nLAST=1\nANTHROPIC_API_KEY='{KEY}'\n"
    )
    assert real.stat().st_mode & 0o777 == 0o600
    set_up("", "")
    assert load(crew.env).telegram.token == crew.tg.token


def test_a_key_of_unknown_make_goes_only_where_the_owner_says(crew, set_up):
    crew.models.key, crew.env["OPENAI_API_KEY"] = "it's\\odd", "another"
    printed = set_up("", crew.models.key, "", crew.models.key, "OpenAI")
    assert "give its address first" in printed and "which wins until you unset it" in printed
    assert load(crew.env | {"OPENAI_API_KEY": ""}).env["OPENAI_API_KEY"] == crew.models.key


def test_a_local_server_offers_its_models(crew, set_up):
    crew.models.key, crew.models.offers = None, ["nomic-embed-text", "llama3:latest", "qwen3:8b"]
    crew.models.script("qwen3:8b", ["OK"])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        wrong = f"127.0.0.1:{closed.getsockname()[1]}"
        printed = set_up("", wrong, "ftp://x", crew.models.url.removeprefix("http://"), "7", "2")
    assert all(words in printed for words in ("cannot be reached", "http://", "1. llama3:latest", "no such model"))
    team = load(crew.env).config.agents
    assert {name: (agent.model, agent.base_url, agent.price.output) for name, agent in team.items()} == dict.fromkeys(
        ("lead", "helper"), ("openai-chat:qwen3:8b", f"{crew.models.url}/v1", 0)
    )
    assert ((crew.home / "crewline.toml").stat().st_mode & 0o777, len(crew.models.requests)) == (0o600, 1)


def test_a_server_with_a_key_joins_the_team_that_is_there(crew, set_up):
    crew.home.mkdir()
    (file := crew.home / "crewline.toml").write_text(before := "[agents.local]  # mine\nexternal = true")
    address = f"{crew.models.url}/v1/"
    assert "refused that key" in set_up("", address, "wrong", address, KEY, "")
    settings = load(crew.env)
    added = settings.config.agents["local2"]
    assert (file.read_text().startswith(before), settings.env[added.api_key_env], added.price) == (True, KEY, None)


def test_a_server_with_no_models_or_no_list(crew, set_up):
    crew.models.key, crew.models.offers = None, []
    assert "no models yet" in set_up("", crew.models.url, "")
    crew.models.offers = None
    crew.models.script("tiny", ["OK"])
    assert "HTTP 404" in set_up("", crew.models.url, "huge", crew.models.url, "tiny")
    assert load(crew.env).config.agents["lead"].model == "openai-chat:tiny"


@pytest.mark.parametrize("name", ["OpenRouter", "Gemini", "DeepSeek", "Groq", "Mistral"])
def test_a_service_is_known_by_name_and_a_wrong_key_is_not_kept(crew, set_up, name):
    service, server = SERVICES[name.lower()], crew.models
    server.service, server.offers = getattr(models, name)(), ["another", service.model]
    server.script(service.model, ["OK"])
    wrong = (name, "wrong", "") if server.service.lists_to_anyone else (name, "wrong")
    printed = set_up("", *wrong, name.lower(), KEY, "")
    assert "refused that key" in printed and printed.count("Saved as") == 1 and "It answers" in printed
    settings = load(crew.env)
    assert {(agent.model, agent.api_key_env, agent.price) for agent in settings.config.agents.values()} == {
        (f"openai-chat:{service.model}", service.key_variable, None)
    }
    server.key = "a-new-key"
    set_up("", name, server.key)
    settings = load(crew.env)
    assert (list(settings.config.agents), settings.env[service.key_variable]) == (["lead", "helper"], server.key)


@pytest.mark.parametrize(
    ("key", "more", "variable"),
    [("sk-or-v1-0123", (), "OPENROUTER"), ("gsk_0123", (), "GROQ"), ("sk-" + "0f" * 16, ("deepseek",), "DEEPSEEK")],
)
def test_a_key_tells_its_service_only_where_it_can_be_no_others(crew, set_up, key, more, variable):
    crew.models.key = key
    set_up("", key, *more, "")
    assert load(crew.env).config.agents["lead"].api_key_env == f"{variable}_API_KEY"


def test_an_address_whose_list_is_public_still_gets_its_key(crew, set_up):
    crew.models.service, crew.models.offers = models.OpenRouter(), ["m"]
    crew.models.script("m", ["OK"])
    assert "It answers" in set_up("", crew.models.url, "", KEY)
    assert load(crew.env).env["MODEL_SERVER_KEY"] == KEY


def test_a_key_with_no_workspace_is_asked_for_one_and_an_empty_account_is_named(crew, set_up):
    crew.models.workspace = "wrkspc_01"
    crew.models.script("claude-sonnet-5-5", [models.Fail(400, message="Your credit balance is too low.")])
    assert "out of credit" in set_up("", KEY, "wrkspc_99", "wrkspc_01")
    assert {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_WORKSPACE_ID": "wrkspc_01"}.items() <= load(crew.env).env.items()


def test_agents_keep_within_ollamas_real_context(crew, set_up):
    crew.models.key, crew.models.service, crew.models.offers = None, models.Ollama(), ["qwen3:8b"]
    crew.models.script("qwen3:8b", lambda _: "OK")
    for size, advised in (4096, True), (32768, False):
        crew.models.service.context = size
        assert ("OLLAMA_CONTEXT_LENGTH" in set_up("", "Ollama", "")) is advised
        team = load(crew.env).config.agents.values()
        assert [size / 2 < agent.context_tokens + agent.max_tokens < size for agent in team] == [True, True]


def test_the_pair_is_written_down_so_that_a_further_agent_joins_it(crew, set_up):
    set_up("", KEY)
    set_up("", "openai", KEY)
    with (crew.home / "crewline.toml").open("a") as file:
        file.write('[agents.writer]\nmodel = "openai:m"\n')
    assert {name: agent.model for name, agent in load(crew.env).config.agents.items()} == {
        "lead": "anthropic:claude-sonnet-5-5",
        "helper": "openai:gpt-6.1-terra",
        "writer": "openai:m",
    }


def test_the_monthly_limits_are_suggested_corrected_kept_and_lifted(crew, set_up):
    def limits():
        config = load(crew.env).config
        return config.money.monthly_unattended, config.budget.monthly

    set_up("", KEY)
    assert limits() == (None, None)  # nobody has agreed to the suggestions
    set_up("", KEY, "", "")
    assert limits() == (300_00, 100_000_000)
    assert "✗" in set_up("", "", "lots", "$1,250.50", "40")
    set_up("", "", "", "")
    assert limits() == (1250_50, 40_000_000)
    set_up("", "", "0", "None")
    assert limits() == (0, None)
