"""What an agent's commands may see and reach in the sandbox. Its shell, checks and programs all start from `of`."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.agents.host import sandbox
from orchestrator.settings.config import AgentConfig
from orchestrator.settings.load import Settings


@dataclass(frozen=True)
class Launch:
    """A command line and its environment, ready to be started."""

    argv: list[str]
    env: dict[str, str]


@dataclass
class Confinement:
    settings: Settings
    folder: Path  # where the command starts, and may write
    network: bool = False  # all of it, unchecked
    read_only: list[Path] = field(default_factory=list)
    writable: list[Path] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=lambda: {"HOME": "/tmp", "TMPDIR": "/tmp"})

    @asynccontextmanager
    async def around(self, argv: Sequence[str], env: Mapping[str, str]) -> AsyncIterator[Launch]:
        """How to start `argv` confined. Run it inside the block."""
        home, shown = self.settings.home, self.read_only
        line = sandbox.wrap(argv, self.folder, home, network=self.network, read_only=shown, writable=self.writable)
        yield Launch(line, {**env, **self.variables})


def of(settings: Settings, agent: AgentConfig, folder: Path) -> Confinement:
    """An agent's confinement in `folder`. Whatever all of its commands should see is added here."""
    confinement = Confinement(settings, folder)
    confinement.network = agent.network
    return confinement
