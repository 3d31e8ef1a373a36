"""`crewline browser setup`, and the doctor's trial of the browser."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import typer

from orchestrator.agents.host import sandbox
from orchestrator.agents.tools.mcp.connections import Connection
from orchestrator.agents.tools.web import playwright
from orchestrator.chat.frontend import Grade, Result
from orchestrator.cli.commands.setup import grants, model_question
from orchestrator.protocol import hosts
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import listed, lower
from orchestrator.protocol.text import one_line
from orchestrator.settings import save
from orchestrator.settings.load import Settings, load

SERVER = "browser"
BROWSERS = ("chromium", "chromium-browser", "google-chrome-stable", "google-chrome")
FOR_NPM = re.compile(r"npm_config_\w+|(?:https?|all|no)_proxy", re.IGNORECASE)
NPM_OPTIONS = ("--ignore-scripts", "--save-exact", "--no-audit", "--no-fund", "--no-update-notifier")
SETUP = "crewline browser setup"


def set_up(agents: list[str], only: list[str], chromium: str) -> None:
    """Install the server, try it, and only then write it into the settings."""
    settings = load()
    if not sandbox.available():
        raise CrewlineError(f"The browser runs only in the sandbox, and there is none. {sandbox.cure()}")
    users, earlier = _users(settings, agents), settings.config.mcp.get(SERVER)
    if earlier and not playwright.is_started_by(earlier.command):
        raise CrewlineError(f"crewline.toml has another server as mcp.{SERVER}. Rename that first.")
    allowed = hosts.read(only) or list(earlier.hosts if earlier and earlier.sandbox else [hosts.EVERY])
    browser = _found(settings, [chromium] if chromium else BROWSERS, "Chromium or Google Chrome, but not as a snap")
    node = _found(settings, ["node"], "Node.js 20 or later")
    command = [node, str(_installed(settings)), *playwright.OPTIONS, "--executable-path", browser]
    table = {"command": command, "sandbox": True, "hosts": allowed}
    typer.echo(f"Trying {browser} in the sandbox…")
    asyncio.run(_try(settings.read_again(save.changed(settings.source or "", {("mcp", SERVER): table})), SERVER))
    model_question.write_team_down(settings)
    save.change_settings(settings.home, {("mcp", SERVER): table} | grants.of(load(), SERVER, users))
    reach = "any public host" if hosts.EVERY in allowed else ", ".join(allowed) or "no host"
    typer.echo(f"✓ In their next tasks, {listed(users)} can open pages on {reach}.")


def examine(settings: Settings, name: str) -> Result:
    if not settings.config.mcp[name].sandbox:
        return Grade.WARN, f"mcp.{name} runs outside the sandbox, so it can open your files and network. Run: {SETUP}"
    try:
        asyncio.run(_try(settings, name))
    except CrewlineError as error:
        return Grade.FAIL, f"{error} Run: {SETUP}"
    return Grade.OK, "It opens a page in the sandbox."


def _users(settings: Settings, named: list[str]) -> list[str]:
    models = [name for name, agent in settings.config.agents.items() if agent.model]
    users = [lower(name) for name in named] or grants.on_the_web(settings)
    if not models:
        raise CrewlineError("There is no agent with a model yet. Run: crewline setup")
    if not users or not {*users} <= {*models}:
        raise CrewlineError(f"With --agent, name who is to have the browser: {', '.join(models)}.")
    return users


def _found(settings: Settings, names: list[str] | tuple[str, ...], what: str) -> str:
    for name in names:
        if path := shutil.which(name, path=settings.env.get("PATH", os.defpath)):
            return str(Path(path).resolve())
    raise CrewlineError(f"The browser needs {names[0]}, which was not found. Install {what}.")


def _installed(settings: Settings) -> Path:
    """The server's script, at the version that Crewline is tested with."""
    folder = settings.home / SERVER
    package, wanted = folder / "node_modules" / playwright.PACKAGE, f"{playwright.PACKAGE}@{playwright.VERSION}"
    with suppress(OSError, ValueError, KeyError):
        if json.loads((package / "package.json").read_bytes())["version"] == playwright.VERSION:
            return (package / "cli.js").resolve()
    typer.echo(f"Installing {wanted} in {folder}…")
    options = ["--prefix", str(folder), *NPM_OPTIONS]
    env = settings.child_env(filter(FOR_NPM.fullmatch, settings.env))
    if subprocess.run([_found(settings, ["npm"], "npm"), "install", *options, wanted], env=env, check=False).returncode:
        raise CrewlineError("npm failed, as it says above. The settings are unchanged.")
    return (package / "cli.js").resolve()


async def _try(settings: Settings, name: str) -> None:
    """Open an empty page, in an empty folder and with no host."""
    offline = {name: settings.config.mcp[name].model_copy(update={"hosts": ()})}
    settings = settings.under(settings.config.model_copy(update={"mcp": offline}))
    with tempfile.TemporaryDirectory() as folder:
        server = Connection(name, settings.inside(Path(folder)))
        try:
            await server.check()
            if server.fault:
                raise CrewlineError(f"Playwright's MCP server does not start: {server.fault}")
            result = await server.call("browser_navigate", {"url": "about:blank"})
        finally:
            await server.close()
    if result.is_error:
        said = one_line(" ".join(getattr(part, "text", "") for part in result.content), 500)
        raise CrewlineError(f"The browser does not start. It must be installed under /usr or /opt. {said}")
