"""Set-up's question about search, `crewline browser setup`, and what the doctor says of both."""

import getpass
import tomllib

import pytest
import typer

from orchestrator.agents.tools.web import playwright
from orchestrator.chat.frontend import Grade
from orchestrator.cli.commands.setup import browser, search
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import load
from orchestrator.settings.search import ENGINES
from orchestrator.settings.search import Engine as Known
from tests.servers.engines import KEY, Engine
from tests.support import installed
from tests.support.bench import need_sandbox

TEAM = """\
[agents.Jim]
model = "anthropic:claude-sonnet-5-5"
[agents.local]
model = "openai-chat:llama3"
[agents.private]
model = "openai:gpt-6.1-terra"
tools = ["files"]
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "crewline.toml").write_text(TEAM)
    monkeypatch.setenv("CREWLINE_HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def answer(home, monkeypatch, capsys):
    def answer(*answers):
        left = list(answers)
        monkeypatch.setattr(getpass, "getpass", lambda _: left.pop(0))
        monkeypatch.setattr(typer, "prompt", lambda *_, **__: left.pop(0))
        search.ask()
        assert not left
        return capsys.readouterr().out

    return answer


def searchers():
    return [name for name, agent in load().config.agents.items() if "web_search" in (agent.tools or ())]


def test_yes_gives_search_to_the_models_that_have_their_own(answer):
    assert 'Type "yes"' in answer("what?", "") and not searchers()
    answer("Yes")
    assert searchers() == ["jim"] and "shell" in load().config.agents["jim"].tools


def test_a_searxng_is_tried_before_it_is_kept(answer):
    with Engine("searxng") as engine:
        engine.fault = 403, "Forbidden"
        assert "search.formats" in answer(engine.host, "") and not load().config.search.service
        engine.fault = None
        answer(f"{engine.url}/search?q=pasted")
        assert searchers() == ["jim", "local"]
        assert search.examine(load()) == (Grade.OK, "SearXNG answers. jim and local can search.")


def test_a_key_is_tried_before_it_is_kept(answer, home, monkeypatch):
    with Engine("brave") as engine:
        monkeypatch.setitem(ENGINES, "brave", Known("Brave Search", engine.url, "BRAVE_API_KEY"))
        said = answer("brave", "mistyped", "Brave", KEY)
    assert "refuses the key" in said and KEY not in said
    assert (home / ".env").read_text() == f"BRAVE_API_KEY='{KEY}'\n"
    assert tomllib.loads((home / "crewline.toml").read_text())["search"] == {"service": "brave"}


def test_the_version_that_is_installed_is_the_one_that_is_tested():
    assert f'"version": "{playwright.VERSION}"' in installed.from_npm(f"{playwright.PACKAGE}/package.json").read_text()


def test_a_browser_that_does_not_start_is_not_written_down(home):
    need_sandbox()
    (home / "browser").mkdir()
    (home / "browser/node_modules").symlink_to(installed.from_npm(playwright.PACKAGE).parents[1])
    for agents, program, words in (
        (["jimm"], "", "name who is to have the browser: jim, local, private"),
        ([], "no-such-browser", "no-such-browser, which was not found"),
        ([], "false", "The browser does not start"),
    ):
        with pytest.raises(CrewlineError, match=words):
            browser.set_up(agents, [], program)
    assert (home / "crewline.toml").read_text() == TEAM


def test_the_doctor_names_a_browser_that_is_unconfined_or_gone(home):
    need_sandbox()
    servers = '[mcp.loose]\ncommand = ["playwright-mcp"]\n[mcp.gone]\ncommand = ["./playwright-mcp"]\nsandbox = true\n'
    (home / "crewline.toml").write_text(TEAM + servers)
    (loose, warning), (gone, failure) = (browser.examine(load(), name) for name in ("loose", "gone"))
    assert (loose, gone) == (Grade.WARN, Grade.FAIL)
    assert "outside the sandbox" in warning and "is missing" in failure and "crewline browser setup" in failure
