import subprocess
import sys

import pytest

from orchestrator.agents.providers.base import Request, Said
from orchestrator.agents.providers.connect import check, connect
from orchestrator.agents.providers.endpoint import find_endpoint
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.agents import AgentConfig

HELLO = Request("", (), (Said("Hi."),))
REMOTE = "https://models.example/v1"
KEYS = {"ANTHROPIC_API_KEY": "sk-ant", "OPENAI_API_KEY": "sk-openai", "MINE": " sk-mine\n"}


@pytest.mark.parametrize(
    ("agent", "env", "named"),
    [
        ({"model": "anthropic:m"}, {}, "ANTHROPIC_API_KEY"),
        ({"model": "openai:m", "base_url": REMOTE}, {}, "OPENAI_API_KEY"),
        ({"model": "openai-chat:m"}, {"OPENAI_API_KEY": " "}, "OPENAI_API_KEY"),
        ({"model": "openai-chat:m", "base_url": REMOTE, "api_key_env": "OTHER"}, KEYS, "OTHER"),
        ({"model": "openai:m"}, {"OPENAI_API_KEY": "sk-…"}, "OPENAI_API_KEY holds"),
        ({"model": "openai:m"}, {**KEYS, "OPENAI_BASE_URL": "localhost:11434"}, "OPENAI_BASE_URL must be"),
        ({"command": ["./missing"]}, {}, "agents.jim.command"),
    ],
)
def test_check_names_what_to_set(settings, agent, env, named):
    with pytest.raises(CrewlineError, match=named):
        check("jim", AgentConfig(**agent), settings(**env))


@pytest.mark.parametrize("url", ["http://localhost:1/v1", "http://127.0.0.2", "http://[::1]:1"])
def test_a_loopback_server_needs_no_key(settings, model, url):
    check("jim", AgentConfig(model=model, base_url=url), settings())


@pytest.mark.parametrize(
    ("agent", "env", "key"),
    [
        ({"model": "anthropic:m"}, {}, "sk-ant"),
        ({"model": "openai-chat:m"}, {}, "sk-openai"),
        ({"model": "openai:m", "api_key_env": "MINE"}, {}, "sk-mine"),
        ({"model": "openai-chat:m", "base_url": REMOTE}, {}, ""),
        ({"model": "openai-chat:m"}, {"OPENAI_BASE_URL": REMOTE}, ""),
        ({"model": "openai-chat:m", "base_url": "http://localhost.example"}, {}, ""),
        ({"model": "openai-chat:m", "base_url": REMOTE, "api_key_env": "OPENAI_API_KEY"}, {}, "sk-openai"),
    ],
)
def test_which_key_a_server_gets(settings, agent, env, key):
    assert find_endpoint("jim", AgentConfig(**agent), settings(**KEYS, **env)).key == key


async def test_the_sdks_take_nothing_from_the_process_environment(server, settings, model, monkeypatch):
    for maker in ("ANTHROPIC", "OPENAI"):
        for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "PROFILE", "BASE_URL"):
            monkeypatch.setenv(f"{maker}_{name}", "ambient")
        monkeypatch.setenv(f"{maker}_CUSTOM_HEADERS", "Authorization: Bearer ambient\nX-Api-Key: ambient")
    monkeypatch.setenv("HTTP_PROXY", server.url)  # a request by way of a proxy would have a path that is refused
    server.key = None
    server.script("m", ["Hi."])
    urls = settings(ANTHROPIC_BASE_URL=server.url, OPENAI_BASE_URL=f"{server.url}/v1")
    provider = connect("jim", AgentConfig(model=model), urls)
    await provider.complete(HELLO)
    await provider.close()
    assert "ambient" not in str(server.requests[0].headers)


def test_checking_loads_no_heavy_library(tmp_path):
    program = f"""
import sys
import orchestrator.agents.providers.pricing
from orchestrator.agents.providers.connect import AgentConfig, check
from orchestrator.settings.load import load
check("jim", AgentConfig(model="openai:m"), load({{"CREWLINE_HOME": {str(tmp_path)!r}, "OPENAI_API_KEY": "sk-test"}}))
assert not {{"anthropic", "openai", "genai_prices", "httpx2"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
