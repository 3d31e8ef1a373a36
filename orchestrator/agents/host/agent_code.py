"""Keeps what agents can write from running with the rights of the payment command or of an MCP server.

It reads a command line, its environment and the scripts that it names. What a program does once it runs is beyond it.
"""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import Template

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.load import Settings
from orchestrator.settings.writable import Writable

# Programs that run what their arguments name, and the words that come between them and it.
LAUNCHER = re.compile(
    r"(?:(?:ba|da|z|k|c|tc|fi|a|pw)?sh|busybox|python|pypy|py|node(?:js)?|deno|bunx?|tsx|ts-node|ruby|bundle|perl|php"
    r"|lua(?:jit)?|tclsh|[gm]?awk|Rscript|julia|java|dotnet|go|cargo|make|just|npx|p?npm|yarn|uvx?|pipx|pipenv|poetry"
    r"|pdm|hatch|conda|env|sudo|doas|nice|nohup|timeout|time|flock|setsid|stdbuf|xargs|docker|podman|osascript"
    r"|run|exec|tool|dlx|x)?[\d.]*[smh]?|-.*|\w+=.*",
    re.DOTALL,
)
TAKES_NO_VALUE = ("-y", "--yes", "-m", "-u", "-B", "-jar", "--")
CODE_VARIABLE = re.compile(
    r"(?:PYTHON|NODE_|CLASS|GEM_|LUA_C?|LD_LIBRARY_)?(?:PATH|HOME)|(?:RUBY|PERL5?)(?:LIB|OPT)|LD_(?:PRELOAD|AUDIT)|DYLD_\w+"
    r"|PYTHON(?:STARTUP|USERBASE|PYCACHEPREFIX)|(?:NODE|JAVA_TOOL)_OPTIONS|(?:BASH_|VIRTUAL_)?ENV|ZDOTDIR|UV_PROJECT\w*"
)
SCRIPTS = (".py", ".pyc", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".jar")
DATA = (".txt", ".log", ".csv", ".json", ".jsonl", ".md", ".db", ".sqlite", ".sqlite3")
PIECE = re.compile(r"""[^\s'"`;|&()\[\]{}<>=:,!]+""")
WRITTEN_TO = re.compile(r">>? *[^\s;|&()`$]+")
MAX_SCRIPT_BYTES = 100_000


def check_all(settings: Settings) -> None:
    check_payment_command(settings)
    for name in settings.config.mcp:
        check_server(settings, name)


def check_payment_command(settings: Settings) -> None:
    money = settings.config.money
    _check(settings, "money.command", money.command, money.env)


def check_server(settings: Settings, name: str) -> None:
    server = settings.config.mcp[name]
    _check(settings, f"mcp.{name}.command", server.command, server.env)


def _check(settings: Settings, setting: str, command: Sequence[str] | None, variables: Sequence[str]) -> None:
    if not command:
        return
    env, reach = settings.child_env(variables), Reach(settings)
    for name, value in env.items():
        if CODE_VARIABLE.fullmatch(name) and (path := next(reach.named_in(value), None)):
            raise CrewlineError(
                f"{setting} is not run: its {name} leads to {one_line(str(path), 300)}, where agents can write, so "
                f"their code could run with its rights. Take that out of {name}."
            )
    if path := next(_code(reach, command, env), None):
        raise CrewlineError(
            f"{setting} is not run: it uses {one_line(str(path), 300)}, which agents can write, so their code could "
            f"run with its rights. Check that file, move it to {settings.home} itself, and name it there."
        )


class Reach(Writable):
    """The folders that agents can write to, with those that they share, and the words that name a path there."""

    def __init__(self, settings: Settings) -> None:
        self.home, config = settings.home.absolute(), settings.config
        self._variables = {**settings.env, "PWD": str(self.home), "CREWLINE_HOME": str(self.home)}
        shared = [self.home / path for path in (config.folder.root, config.network.local_path) if path]
        super().__init__(self.home, *shared)

    def named_in(self, text: str) -> Iterator[Path]:
        """The paths in reach that a word, a line of code or a list of folders names."""
        return (found for path in self.paths(text) if (found := self.entered_by(path)))

    def paths(self, text: str) -> Iterator[Path]:
        filled = Template(text).safe_substitute(self._variables).replace("\0", "")
        for piece in dict.fromkeys([filled, *PIECE.findall(filled)]):
            if piece.startswith("~/"):
                piece = self._variables.get("HOME", "") + piece[1:]
            yield self.home / (piece[2:] if re.match(r"-\w", piece) else piece)


def _code(reach: Reach, command: Sequence[str], env: dict[str, str]) -> Iterator[Path]:
    """The paths in reach that a command may run. Its script may be given a folder or a data file there."""
    launching, before = True, ""
    for word in command:
        if launching:
            yield from _launched(reach, WRITTEN_TO.sub("", word), env)
            is_value = before.startswith("-") and "=" not in before and before not in TAKES_NO_VALUE
            launching = is_value or LAUNCHER.fullmatch(word if word.startswith("-") else Path(word).name) is not None
        else:
            yield from (path for path in reach.named_in(word) if not _is_data(reach, path))
        before = word


def _launched(reach: Reach, word: str, env: dict[str, str]) -> Iterator[Path]:
    """The paths in reach that a word may run, be it a program, a script, a module or code."""
    yield from reach.named_in(word)
    files = list(reach.paths(word))
    for piece in PIECE.findall(word):
        if re.fullmatch(r"[\w.+-]+", piece) and not piece.startswith("."):
            module = reach.home / piece.removeprefix("-m").replace(".", "/")
            files += [module / "__main__.py", module / "__init__.py", Path(f"{module}.py")]
            folders = [str(reach.home / folder) for folder in env.get("PATH", os.defpath).split(os.pathsep)]
            if installed := shutil.which(piece, path=os.pathsep.join(folders)):
                files.append(Path(installed))
    for file in files:
        if found := reach.entered_by(file):
            yield found
        else:
            yield from _called_by(reach, file)


def _called_by(reach: Reach, script: Path) -> Iterator[Path]:
    """A script's interpreter, and the other scripts that it names."""
    if not os.path.isfile(script) or not os.access(script, os.R_OK):  # noqa: PTH113
        return
    with script.open("rb") as file:
        start = file.read(MAX_SCRIPT_BYTES)
    if b"\0" in start:
        return
    for line in start.decode(errors="replace").splitlines():
        if line.startswith("#!"):
            yield from reach.named_in(line[2:])
        elif "/" in line and not line.lstrip().startswith(("#", "//")):
            named = (piece for piece in PIECE.findall(line) if "/" in piece)
            yield from (path for piece in named for path in reach.named_in(piece) if path.suffix in SCRIPTS)


def _is_data(reach: Reach, path: Path) -> bool:
    if path.suffix in DATA or os.path.isdir(path):  # noqa: PTH112
        return True
    return path.parent == Path(os.path.realpath(reach.home)) and not path.suffix  # a workspace that is not made yet
