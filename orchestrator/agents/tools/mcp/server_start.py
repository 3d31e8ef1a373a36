"""How an MCP server that is a program is started: in Crewline's home, or in the sandbox, as the browser is."""

import os
import shutil
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

from orchestrator.agents.host import agent_code, confinement, proxy, sandbox
from orchestrator.agents.host.confinement import Confinement, Launch
from orchestrator.agents.tools.web import playwright
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.load import Settings


def prepare(settings: Settings, name: str) -> AbstractAsyncContextManager[Launch]:
    """Say how to start the server. Run it inside the block."""
    agent_code.check_server(settings, name)  # a link may have changed since the start
    config = settings.config.mcp[name]
    assert config.command is not None
    (program, *words), env = config.command, settings.child_env(config.env)
    if not config.sandbox:
        if playwright.is_started_by(config.command):
            env |= playwright.variables(settings.team_workspace)
        return nullcontext(Launch([program, *words], env))
    if not sandbox.available():
        raise CrewlineError(f"It runs only in the sandbox, and there is none. {sandbox.cure()}")
    found = shutil.which(settings.home / program if "/" in program else program, path=env.get("PATH", os.defpath))
    if found is None:
        raise CrewlineError(f"{program} is missing or not executable. Install it, or correct mcp.{name}.command")
    settings.workspace.mkdir(parents=True, exist_ok=True)
    needed = confinement.files_of(Path(found), words, env)
    confined = Confinement(settings, hosts=list(config.hosts), read_only=needed)
    if playwright.is_started_by(config.command):
        confined.variables |= playwright.variables(settings.workspace, proxy.URL)
    return confined.around([str(Path(found).resolve()), *words], env)


def root_for(settings: Settings, name: str) -> Path | None:
    """The folder that a server outside the sandbox is told to keep its files in.

    Only Playwright's is told, since others take that in place of the folders that the owner has given them.
    """
    config = settings.config.mcp[name]
    return settings.team_workspace if playwright.is_started_by(config.command) and not config.sandbox else None
