"""Signing Claude Code and Codex in, where their agent runs, and asking them how they are signed in."""

import asyncio
import re
from dataclasses import dataclass
from enum import Enum, auto

from orchestrator.agents.host.process import run_process
from orchestrator.agents.providers.programs.claude_code import ClaudeCode
from orchestrator.agents.providers.programs.codex import Codex
from orchestrator.agents.providers.programs.preset import Start
from orchestrator.agents.providers.programs.program import Program
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.config import AgentConfig
from orchestrator.settings.load import Settings

STATUS_SECONDS = 60


class Login(Enum):
    NONE = auto()
    SUBSCRIPTION = auto()
    KEY = auto()  # or anything else that may be billed by use


@dataclass(frozen=True)
class Known:
    title: str
    program: str
    start: type[Start]
    hosts: tuple[str, ...]  # that it needs for its login and its model
    sign_in: tuple[str, ...]  # with no browser on this machine
    status: tuple[str, ...]
    subscribed: re.Pattern[str]  # in what `status` prints


KNOWN = (
    Known(
        "Claude Code",
        "claude",
        ClaudeCode,
        hosts=("api.anthropic.com", "claude.ai", "claude.com", "platform.claude.com"),
        sign_in=("auth", "login"),
        status=("auth", "status"),
        subscribed=re.compile(r'(?s)(?!.*"apiKeySource").*"authMethod":\s*"(claude\.ai|oauth_token)"'),
    ),
    Known(
        "Codex",
        "codex",
        Codex,
        hosts=("chatgpt.com", "auth.openai.com", "api.openai.com"),
        sign_in=("login", "--device-auth"),
        status=("login", "status"),
        subscribed=re.compile("(?s).*Logged in using ChatGPT"),
    ),
)


def status(name: str, agent: AgentConfig, settings: Settings) -> Login:
    known, program = _find(name, agent, settings)

    async def ask() -> Login:
        async with program.prepare(known.status) as launch:
            done = await run_process(
                launch.argv, stdin=b"", cwd=program.workspace, env=launch.env, timeout=STATUS_SECONDS, tidy=True
            )
        if done.code != 0:
            return Login.NONE
        return Login.SUBSCRIPTION if known.subscribed.match(done.stdout + done.stderr) else Login.KEY

    try:
        return asyncio.run(ask())
    except OSError as error:
        raise CrewlineError(str(program.not_started(error))) from None


def sign_in(name: str, agent: AgentConfig, settings: Settings) -> Login:
    """Hand the terminal to the program's own login. In the sandbox, that is kept in the agent's own home."""
    known, program = _find(name, agent, settings)

    async def run() -> list[str]:
        async with program.prepare(known.sign_in) as launch:
            process = await asyncio.create_subprocess_exec(*launch.argv, cwd=program.workspace, env=launch.env)
            await process.wait()
            return list(launch.refused.unlisted)

    try:
        refused = asyncio.run(run())
    except OSError as error:
        raise CrewlineError(str(program.not_started(error))) from None
    if (login := status(name, agent, settings)) is Login.NONE:
        cure = f" The sandbox refused {', '.join(refused)}: add that to agents.{name}.hosts." if refused else ""
        raise CrewlineError(f"{known.title} is not signed in.{cure}")
    return login


def _find(name: str, agent: AgentConfig, settings: Settings) -> tuple[Known, Program]:
    for known in KNOWN:
        if known.start.label == agent.preset:
            return known, Program(name, agent, settings, known.start.own_folder)
    raise CrewlineError(f'Crewline can sign in only an agent whose preset is "claude-code" or "codex", and not {name}.')
