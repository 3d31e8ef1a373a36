"""Where the settings come from. Agents call some commands constantly, and those need no more than this."""

import io
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import Redactor, decode, one_line

URL_PASSWORD = re.compile(r"://[^:/]*:(.*)@|password=([^&\s]+)")
MIN_SECRET_LINE = 20  # of a key that has several lines; shorter ones, such as a closing brace, are in any text


class Sources:
    def __init__(self, environ: Mapping[str, str] | None = None) -> None:
        found = os.environ if environ is None else environ
        self.given = {name: value for name, value in found.items() if value.strip()}
        self.user_home = self.given.get("HOME") or str(Path.home())
        self.home = Path(expand(self.given.get("CREWLINE_HOME", "~/.crewline").strip(), self.user_home)).absolute()

    def saved(self) -> dict[str, str]:
        return read_dotenv(self.home)

    def toml(self) -> str:
        return read_text(self.home / "crewline.toml")

    def database_url(self, env: Mapping[str, str]) -> str:
        return env.get("CREWLINE_DATABASE_URL", f"sqlite:///{self.home / 'crewline.db'}").strip()

    def may_hold_secret(self, env: Mapping[str, str], text: str) -> bool:
        """Whether a text holds any value at all. Which ones are secret would take all the settings to say."""
        values = [value.strip() for value in env.values()]
        urls = [*values, *re.findall(r"""[^\s"']+""", toml := self.toml())]
        return "\\" in toml or Redactor(spellings(values, urls))(text) != text


def make_home(home: Path, *folders: Path) -> Path:
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in folders:
            folder.mkdir(exist_ok=True)
    except OSError as error:
        raise CrewlineError(f"{home} cannot be made ({error.strerror}). Check CREWLINE_HOME.") from None
    return home


def spellings(values: list[str], urls: list[str]) -> list[str]:
    """The secret values and the URLs' passwords, in each form in which they may turn up."""
    passwords = ["".join(match) for url in urls for match in URL_PASSWORD.findall(url)]
    found = [*values, *passwords, *map(unquote, passwords)]
    lines = [line.strip() for value in found for line in value.splitlines() if len(line) >= MIN_SECRET_LINE]
    return [*found, *lines, *(json.dumps(value)[1:-1] for value in found)]


def expand(text: str, user_home: str) -> str:
    return re.sub(r"^~(?=/|$)|\$HOME\b|\$\{HOME\}", lambda _: user_home, text)


def read_text(path: Path) -> str:
    """A file's text, whichever way an editor saved it. A missing file is empty."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return ""
    except OSError as error:
        cure = "check CREWLINE_HOME and the file's permissions"
        raise CrewlineError(f"{one_line(str(path))} cannot be read ({error.strerror}): {cure}.") from None
    if (text := decode(data)) is None:
        raise CrewlineError(f"{path.name} is not readable text: save it as UTF-8.")
    return text


def read_dotenv(home: Path) -> dict[str, str]:
    return _dotenv(text) if (text := read_text(home / ".env")) else {}


def _dotenv(text: str) -> dict[str, str]:
    from dotenv.parser import parse_stream

    values = {}
    for entry in parse_stream(io.StringIO(text)):  # unlike dotenv_values, this reports bad lines and leaves "$" alone
        if entry.error or (entry.key and entry.value is None):
            written = entry.original.string
            line = entry.original.line + written[: -len(written.lstrip())].count("\n")
            raise CrewlineError(f".env: line {line} cannot be read: write NAME=value, and close any quotes.")
        if entry.key:
            values[entry.key] = re.sub(r"^[“‘](.*)[”’]$", r"\1", entry.value or "")
    return {name: value for name, value in values.items() if value.strip()}


def flush_folder(path: Path) -> None:
    """Put a folder on the disk, and with it any new name. Not every file system can do this."""
    with suppress(OSError):
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
