"""The `shell` tool: in the sandbox where there is one, and otherwise only with the owner's yes."""

import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orchestrator.agents.host import confinement, git_settings, sandbox, workbench
from orchestrator.agents.host.confinement import Launch
from orchestrator.agents.host.process import run_process
from orchestrator.agents.tools.base import Arguments, HeldRun, OutcomeUnknown, Use, tool
from orchestrator.agents.tools.web import hosts
from orchestrator.ledger.money.gate import Action
from orchestrator.ledger.work import host_requests
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.times import duration_text
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.load import Settings

MAX_OUTPUT_BYTES = 5_000_000
CUT_MARGIN = 10_000
MAX_COMMAND_BYTES = 100_000  # Linux takes 128 KiB in one argument


def is_sandboxed(settings: Settings) -> bool:
    return settings.config.shell.sandbox and sandbox.available()


def _asks(held: HeldRun, arguments: Arguments) -> Action | None:
    if is_sandboxed(held.settings):
        return None
    return Action("Run a command with no sandbox", arguments["command"], family="shell")


@asynccontextmanager
async def _launched(
    settings: Settings, agent: AgentConfig, argv: list[str], granted: list[str]
) -> AsyncIterator[Launch]:
    """Say how to start a command, which may also reach the `granted` hosts. Run it inside the block."""
    env = settings.child_env(agent.env)
    if is_sandboxed(settings):
        confined = confinement.of(settings, agent)
        confined.read_only += [settings.home / shown for shown in settings.config.shell.read_only]
        confined.hosts += granted
        async with confined.around(argv, env) as launch:
            yield launch
    else:
        env |= await git_settings.reset(settings)
        with workbench.set_up(env, wanted=settings.config.has_workbench(agent)) as python:
            yield Launch(argv, python.env)


@tool(repeatable=False, asks=_asks)
async def shell(use: Use, command: str) -> str:
    """Run a shell command in the team's workspace, and get its output. Each call starts afresh: only files in the
    workspace last, and background processes end with it. There may be no network."""
    settings, limits = use.held.settings, use.held.settings.config.shell
    agent = settings.config.agents[use.held.run.agent]
    if "\0" in command or len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
        raise CrewlineError(f"A command is text of up to {MAX_COMMAND_BYTES:,} bytes. Put a longer one in a file.")
    argv = [shutil.which("bash", path=os.defpath) or "/bin/sh", "-c", f"exec 2>&1; {command}"]
    folder, seconds = settings.workspace, limits.timeout.total_seconds()
    granted = await use.held.store.read(host_requests.granted, use.held.run)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        async with _launched(settings, agent, argv, granted) as launch:
            done = await run_process(
                launch.argv, stdin=b"", cwd=folder, env=launch.env, timeout=seconds, limit=MAX_OUTPUT_BYTES, tidy=True
            )
    except OSError as error:
        raise CrewlineError(f"The shell could not be started: {error.strerror or error}.") from None
    output, note = (done.stdout + done.stderr).rstrip(), ""
    if done.clipped:
        output = output.rpartition("\n")[0] or output[:-CUT_MARGIN]  # half a secret would not be redacted
        note = f"Output past {MAX_OUTPUT_BYTES:,} bytes was dropped. Redirect it to a file to keep it all.\n"
    output += hosts.refusals(use.held, launch.refused)
    if done.code is None:
        raise OutcomeUnknown(f"The command was stopped after {duration_text(limits.timeout)}.\n{note}{output}".strip())
    if done.code:
        ending = f"exited with {done.code}" if done.code > 0 else f"was ended by signal {-done.code}"
        raise CrewlineError(f"The command {ending}.\n{note}{output}".strip())
    return note + output or "The command succeeded, with no output."
