import pytest

from orchestrator.agents.providers.connect import connect
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.load import load
from tests.servers.models import ModelServer


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def settings(tmp_path):
    """Settings that hold the given variables and nothing of this machine's."""
    return lambda **env: load({"CREWLINE_HOME": str(tmp_path), **env})


@pytest.fixture(params=["anthropic:m", "openai:m", "openai-chat:m"])
def model(request):
    return request.param


@pytest.fixture
async def dial(server, settings):
    """Connect a real SDK to the loopback server."""
    opened = []

    def dial(model, env=None, **options):
        env = {"ANTHROPIC_API_KEY": server.key, "OPENAI_API_KEY": server.key} if env is None else env
        agent = AgentConfig(**{"model": model, "base_url": server.base_url(model), **options})
        opened.append(connect("jim", agent, settings(**env)))
        return opened[-1]

    yield dial
    for provider in opened:
        await provider.close()
