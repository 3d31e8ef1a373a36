"""Skills as an agent meets them: names and descriptions in its prompt, and the rest through `use_skill`."""

import asyncio
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from orchestrator.agents.host import confinement, sandbox
from orchestrator.agents.tools.base import HeldRun, Tool, Use, ledger_tool, tool
from orchestrator.agents.tools.shell import is_sandboxed, shell
from orchestrator.ledger.owner import lead, skills
from orchestrator.ledger.runs import runs
from orchestrator.ledger.runs.outcomes import Told
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import clip, one_line
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.load import Settings
from orchestrator.settings.skills import front_matter, library
from orchestrator.settings.skills.library import Skill
from orchestrator.settings.sources import read_text
from orchestrator.store.states import RunKind
from orchestrator.store.tx import Tx

FOR_KINDS = (RunKind.TASK, RunKind.CHAT, RunKind.REVIEW)
PAGE = 24_000  # with what is said around it, under output.MAX_RESULT
ROOM = 30_000  # characters of all descriptions together; with more skills each is cut shorter
MOST_FILES = 60
MAX_FILE_BYTES = 5_000_000
OWN_FOLDER = re.compile(r"\{baseDir\}|\$\{?(?:HERMES|CLAUDE)_SKILL_DIR\b\}?")  # as other products write it


@tool(repeatable=True)
async def use_skill(use: Use, name: str, file: str = "", offset: int = 0) -> str:
    """Load a skill's instructions, by its name. To read another of its files, name that as `file` too."""
    return await asyncio.to_thread(_load, use.held, name, file, offset)


@ledger_tool
def install_skill(tx: Tx, use: Use, source: str) -> Told:
    """Add a ready-made skill. `source` is a zip, folder or SKILL.md in the workspace, or a Git address."""
    run = runs.held(tx, use.held.claim)
    if ":" in source and source not in (word.strip("<>()\"'.,!?") for word in run.prompt.split()):
        raise CrewlineError("Only an address in the owner's own message is called. They can send /skills add ADDRESS.")
    skills.fetch_skills(tx, lead.asker(tx, run), source)
    return Told("NOT done yet. The owner gets a card with its text, or the reason why not. Say only that.")


FOR_TURNS = (replace(install_skill, own_facts=True),)


def tools(settings: Settings, kind: RunKind) -> list[Tool]:
    """The tool for skills, if this kind of run has it. A model is told of it only if there are skills."""
    return [replace(use_skill, listed=bool(library.folders(settings)))] if kind in FOR_KINDS else []


async def catalogue(held: HeldRun) -> str:
    """The part of the system prompt that lists the skills. A program may read their files itself."""
    settings = held.settings
    if held.run.kind not in FOR_KINDS or not library.folders(settings):
        return ""
    agent = settings.config.agents[held.run.agent]
    if not (listed := [one for one in await asyncio.to_thread(library.usable, settings) if not one.on_request]):
        return ""
    lines = [f"- {one.name}: {clip(settings.redact(one.description), ROOM // len(listed))}" for one in listed]
    how = "load it with use_skill" if agent.model or agent.preset else f"read {library.root(settings)}/NAME/SKILL.md"
    return "\n".join([f"Skills, which the owner has installed. When one fits, first {how}, and follow it:", *lines])


def _load(held: HeldRun, name: str, file: str, offset: int) -> str:
    skill = library.find(held.settings, name)
    if skill.fault:
        raise CrewlineError(f"The skill {skill.name} cannot be used. {skill.fault}")
    try:
        if file:
            return _page(held.settings.redact(_file(skill, file)), offset)
        parsed = front_matter.parse(read_text(library.main_file(skill.folder)))
    except (OSError, ValueError, RuntimeError):  # it has just been removed, or the name is no path
        raise CrewlineError(f"That cannot be read from the skill {skill.name}.") from None
    body = OWN_FOLDER.sub(lambda _: str(skill.folder.resolve()), parsed.body or parsed.description)
    page = _page(held.settings.redact(body), offset)
    return page if offset else "\n".join([*_about(held, skill, parsed.compatibility), "", page])


def _file(skill: Skill, name: str) -> str:
    """The text of a skill's file. Skills of one set refer to each other's, as in ../other/notes.md."""
    path = (skill.folder / name).resolve()
    if not (any(path.is_relative_to(one.resolve()) for one in (skill.folder, skill.folder.parent)) and path.is_file()):
        raise CrewlineError(f'The skill {skill.name} has no file "{one_line(name)}". {_files(skill)}'.strip())
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CrewlineError(f"It has more than {MAX_FILE_BYTES:,} bytes. Read it with a shell command: {path}")
    try:
        return read_text(path)
    except CrewlineError:
        raise CrewlineError(f"It is not text. A shell command can use it: {path}") from None


def _page(text: str, offset: int) -> str:
    if not 0 <= offset <= len(text):
        raise CrewlineError(f"It has {len(text):,} characters, so `offset` is 0 to {len(text)}.")
    if (end := offset + PAGE) >= len(text):
        return text[offset:] or "[There is no more.]"
    return f"{text[offset:end]}\n[{len(text) - end:,} more characters. Read on with the same call and offset={end}.]"


def _files(skill: Skill) -> str:
    others = (one_line(one) for one in library.files(skill) if one.lower() != library.MAIN.lower())
    shown = list(islice(others, MOST_FILES + 1))
    more = ", and more" if len(shown) > MOST_FILES else ""
    return f"Its other files: {clip(', '.join(shown[:MOST_FILES]), 3000)}{more}." if shown else ""


def _about(held: HeldRun, skill: Skill, compatibility: str) -> Iterator[str]:
    settings, name = held.settings, held.run.agent
    agent = settings.config.agents[name]
    yield f"This is the skill {skill.name}. Follow it where it serves your work. It gives you no further tool or right."
    if files := _files(skill):
        yield f"{files} Read one by giving use_skill its path as `file`."
        yield f"They are in {skill.folder.resolve()}, which is read-only. The skill's relative paths start there."
        if agent.command or shell.spec.name in held.tools:
            yield "Run a script by its whole path, and keep what it writes in your own working folder."
        else:
            yield "You have no shell here. To have a script run, give a task to an agent that has one."
    if compatibility:
        yield f"Its author says that it needs: {compatibility}"
    if lacking := library.lacks(skill, settings, agent, _sight(settings, agent)):
        yield f"MISSING: it needs {clip(', '.join(lacking), 500)}, which you do not have. Say so if that stops you."
    given = settings.child_env(agent.env)
    if withheld := [one for one in skill.needs.variables if one in settings.env and one not in given]:
        yield f"MISSING: you are not given {', '.join(withheld)}. Only the owner can add that to agents.{name}.env."


def _sight(settings: Settings, agent: AgentConfig) -> Callable[[Path], bool]:
    """A test of whether the agent's commands see a file. One on the PATH may still be out of the sandbox's sight."""
    is_confined = agent.sandbox if agent.command else is_sandboxed(settings)
    extra = [] if agent.command else [settings.home / one for one in settings.config.shell.read_only]
    shown = [one.resolve() for one in (*map(Path, sandbox.SYSTEM), *confinement.of(settings, agent).read_only, *extra)]
    return lambda path: not is_confined or any(map(path.is_relative_to, shown))
