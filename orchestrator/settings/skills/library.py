"""The skills that are installed. The folder is looked at each time, so a change needs no restart. This blocks."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePath

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.fields import closest
from orchestrator.settings.load import Settings
from orchestrator.settings.skills import front_matter
from orchestrator.settings.skills.front_matter import Needs, usable_name
from orchestrator.settings.sources import read_text
from orchestrator.settings.tools import WORKBENCH_COMMANDS
from orchestrator.settings.writable import Writable

FOLDER, MAIN = "skills", "SKILL.md"
MAX_MAIN_BYTES = 500_000
MAX_SKILLS = 500
SYSTEMS = ("darwin", "macos") if sys.platform == "darwin" else (sys.platform,)


@dataclass(frozen=True)
class Skill:
    name: str  # its folder's
    folder: Path
    description: str = ""
    alias: str = ""  # the name in its front matter
    needs: Needs = Needs()  # noqa: RUF009 - it is frozen
    on_request: bool = False
    warnings: tuple[str, ...] = ()
    fault: str = ""  # why it cannot be used at all


def root(settings: Settings) -> Path:
    return settings.home / FOLDER


def folders(settings: Settings) -> list[Path]:
    try:
        return sorted(one for one in root(settings).glob("[!._]*") if one.is_dir() or one.is_symlink())
    except OSError:  # the doctor says why
        return []


def installed(settings: Settings) -> list[Skill]:
    """Every folder there, also those that cannot be used."""
    found = folders(settings)
    too_many = f"Only the first {MAX_SKILLS} skills are loaded. Remove some."
    return [
        *(_skill(settings, folder) for folder in found[:MAX_SKILLS]),
        *(Skill(_name(folder), folder, fault=too_many) for folder in found[MAX_SKILLS:]),
    ]


def usable(settings: Settings) -> list[Skill]:
    return [skill for skill in installed(settings) if not skill.fault]


def find(settings: Settings, name: str) -> Skill:
    """A skill by its folder's name, or else by its own. "set:name" is how one product's skills name each other."""
    skills, wanted = installed(settings), (usable_name(name), usable_name(name.rpartition(":")[2]))
    fitting = [one for one in skills if one.folder.name == name]
    fitting += [one for one in skills if one.name in wanted] + [one for one in skills if one.alias in wanted]
    if fitting and any(wanted):
        return fitting[0]
    names = [one.name for one in skills]
    known = f"The skills are: {one_line(', '.join(names), 1000)}." if names else "None is installed."
    cure = f"Did you mean {guess}?" if (guess := closest(name, names)) else known
    raise CrewlineError(f'There is no skill "{one_line(name, 64)}". {cure}')


def is_main(path: PurePath) -> bool:
    return path.name.lower() == MAIN.lower()


def main_file(folder: Path) -> Path:
    if found := sorted(one for one in folder.iterdir() if is_main(one) and one.is_file()):
        return found[0]
    if next(folder.glob(f"*/{MAIN}"), None) or next(folder.glob(f"*/*/{MAIN}"), None):
        raise CrewlineError(f"Its skills lie too deep. Move it out of {FOLDER}/, and give it to `crewline skill add`.")
    raise CrewlineError(f"It has no {MAIN}. Add one, or remove the folder.")


def files(skill: Skill) -> Iterator[str]:
    """A skill's files, nearest first. Links to folders are not followed."""
    for folder, inner, names in os.walk(skill.folder):
        inner[:] = sorted(set(inner) - {".git", "__pycache__"})
        yield from (Path(folder, name).relative_to(skill.folder).as_posix() for name in sorted(names))


def shown_in_sandbox(settings: Settings) -> list[Path]:
    """The folder of skills, and whatever the links in it lead to."""
    linked = (one for one in folders(settings) if one.is_symlink() and not _skill(settings, one).fault)
    return [root(settings), *(one.resolve() for one in linked)]


def lacks(
    skill: Skill, settings: Settings, agent: AgentConfig | None = None, sees: Callable[[Path], bool] = lambda _: True
) -> list[str]:
    """What a skill says it needs, and the whole team does not have; or one `agent`, which `sees` only some files."""
    needs, lacking, config = skill.needs, [], settings.config
    team = [agent] if agent else config.agents.values()
    # A program is given that Python only in the sandbox.
    has_python = any(config.has_workbench(one) and (one.sandbox or not one.command) for one in team)
    path = settings.env.get("PATH", os.defpath).split(os.pathsep)

    def has_program(name: str) -> bool:
        found = (Path(file).resolve() for folder in path if (file := shutil.which(name, path=folder)))
        return (has_python and name in WORKBENCH_COMMANDS) or any(map(sees, found))

    if needs.systems and not set(SYSTEMS).intersection(needs.systems):
        lacking.append(f"the system {' or '.join(needs.systems)}")
    lacking += [f"the program {name}" for name in needs.programs if not has_program(name)]
    if needs.any_program and not any(map(has_program, needs.any_program)):
        lacking.append(f"the program {' or '.join(needs.any_program)}")
    return lacking + [f"the variable {name}" for name in needs.variables if name not in settings.env]


def _name(folder: Path) -> str:
    return usable_name(folder.name) or one_line(folder.name)


def _skill(settings: Settings, folder: Path) -> Skill:
    try:
        found = (main := main_file(folder)).stat()
        is_linked = any(one.is_symlink() for one in (folder.parent, folder, main))
        if is_linked and (agents_can_write(settings, folder) or agents_can_write(settings, main)):
            raise CrewlineError("It is a link to where agents can write. Install a copy with `crewline skill add`.")
        if found.st_size > MAX_MAIN_BYTES:
            raise CrewlineError(f"Its {MAIN} has {found.st_size:,} bytes, and the limit is {MAX_MAIN_BYTES:,}.")
        return _read(main, (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))
    except CrewlineError as error:
        return Skill(_name(folder), folder, fault=str(error))
    except OSError as error:
        return Skill(_name(folder), folder, fault=f"It cannot be read ({error.strerror}). Check the folder.")


def agents_can_write(settings: Settings, path: Path) -> bool:
    """Whether a path under the home leads to or through where agents write. That is never loaded or copied."""
    home = settings.home.resolve()  # the owner's own way to it does not count, as with CREWLINE_HOME=..
    return Writable(home).entered_by(home / path.relative_to(settings.home)) is not None


@lru_cache(MAX_SKILLS)
def _read(main: Path, _stamp: object) -> Skill:
    """Read a skill, once for each state of its file. The body is not kept, since it is needed only on use."""
    found, folder = front_matter.parse(read_text(main)), main.parent
    return Skill(_name(folder), folder, found.description, found.name, found.needs, found.on_request, found.warnings)
