"""Signing Claude Code and Codex in, where their agent runs, and asking them how they are signed in."""

import asyncio
import re
from dataclasses import dataclass
from enum import Enum, auto

from orchestrator.agents.host.process import run_process
from orchestrator.agents.providers.base import ProviderError, Reply, Request
from orchestrator.agents.providers.programs.claude_code import ClaudeCode
from orchestrator.agents.providers.programs.codex import Codex
from orchestrator.agents.providers.programs.preset import Preset, Start
from orchestrator.agents.providers.programs.program import Program
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.load import Settings

STATUS_SECONDS = 60
OWNERS_SETTINGS = ("--setting-sources", "user")  # and not the workspace's, which any agent can write


class Login(Enum):
    NONE = auto()
    SUBSCRIPTION = auto()
    KEY = auto()  # or anything else that may be billed by use


@dataclass(frozen=True)
class Known:
    """A program that Crewline can sign in."""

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
        sign_in=(*OWNERS_SETTINGS, "auth", "login"),
        status=(*OWNERS_SETTINGS, "auth", "status", "--text"),  # its JSON calls a gateway's key an OAuth token
        subscribed=re.compile(
            r"(?s)(?!.*API (key|provider|[Aa]ccount))"
            r".*(Login method: Claude \w+ [Aa]ccount|Auth token: (claude\.ai|CLAUDE_CODE_OAUTH_TOKEN))"
        ),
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
BY_PRESET: dict[str | None, Known] = {known.start.label: known for known in KNOWN}


class OnSubscription(Preset):
    """A preset whose use no budget counts. Before each start it is asked whether its login is still such a one."""

    def __init__(self, known: Known, program: Program) -> None:
        super().__init__(known.start, program)
        self._known = known

    async def complete(self, request: Request) -> Reply:
        program = self._program
        if await _ask(self._known, program) is Login.KEY:
            raise ProviderError(
                f"{program.name} was not started, since it now has a key or a login whose bill no budget would count. "
                f"Sign it in with the subscription, or remove {program.setting}.subscription."
            )
        return await super().complete(request)


def status(name: str, agent: AgentConfig, settings: Settings) -> Login:
    try:
        return asyncio.run(_ask(*_find(name, agent, settings)))
    except ProviderError as error:
        raise CrewlineError(str(error)) from None


async def _ask(known: Known, program: Program) -> Login:
    async with program.prepare(_with_own_words(known, program, known.status)) as launch:
        done = await run_process(
            launch.argv, stdin=b"", cwd=program.workspace, env=launch.env, timeout=STATUS_SECONDS, tidy=True
        )
    if done.code != 0:
        return Login.NONE
    return Login.SUBSCRIPTION if known.subscribed.match(done.stdout + done.stderr) else Login.KEY


def _with_own_words(known: Known, program: Program, words: tuple[str, ...]) -> list[str]:
    """The arguments for a subcommand. Claude Code's own may name a launcher, but Codex's suit only its `exec`."""
    return [*program.arguments, *words] if known.start is ClaudeCode else list(words)


def sign_in(name: str, agent: AgentConfig, settings: Settings) -> Login:
    """Hand the terminal to the program's own login. In the sandbox, that is kept in the agent's own home."""
    known, program = _find(name, agent, settings)

    async def run() -> list[str]:
        async with program.prepare(_with_own_words(known, program, known.sign_in)) as launch:
            process = await asyncio.create_subprocess_exec(*launch.argv, cwd=program.workspace, env=launch.env)
            await process.wait()
            return list(launch.refused.unlisted)

    try:
        refused = asyncio.run(run())
    except ProviderError as error:
        raise CrewlineError(str(error)) from None
    if (login := status(name, agent, settings)) is Login.NONE:
        cure = f" The sandbox refused {', '.join(refused)}: add that to agents.{name}.hosts." if refused else ""
        raise CrewlineError(f"{known.title} is not signed in.{cure}")
    return login


def _find(name: str, agent: AgentConfig, settings: Settings) -> tuple[Known, Program]:
    if known := BY_PRESET.get(agent.preset):
        return known, Program(name, agent, settings, known.start.own_folder)
    raise CrewlineError(f'Crewline can sign in only an agent whose preset is "claude-code" or "codex", and not {name}.')
