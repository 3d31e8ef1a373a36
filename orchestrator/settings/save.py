"""Writing to .env and crewline.toml, keeping every line that they hold."""

import io
import json
import os
import tempfile
import tomllib
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.sources import read_text


def save_variable(home: Path, name: str, value: str) -> None:
    quoted = value.replace("\\", "\\\\").replace("'", "\\'")
    line, parts = f"{name}='{quoted}'\n", []
    entries = list(parse_stream(io.StringIO(_lines(home / ".env"))))
    for entry in entries:
        written = entry.original.string
        parts.append(written[: -len(written.lstrip())] + line if entry.key == name else written)
    _write(home / ".env", "".join(parts) + ("" if any(entry.key == name for entry in entries) else line))


def add_agents(home: Path, agents: Mapping[str, Mapping[str, object]]) -> None:
    add_tables(home, {f"agents.{name}": table for name, table in agents.items()})


def add_tables(home: Path, tables: Mapping[str, Mapping[str, object]]) -> None:
    text = _lines(home / "crewline.toml")
    for name, table in tables.items():
        text += f"\n[{name}]\n"
        text += "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in table.items())
    try:
        tomllib.loads(text.replace("\xa0", " "))
    except tomllib.TOMLDecodeError:
        table_name = next(iter(tables))
        raise CrewlineError(f"crewline.toml cannot take [{table_name}] as it stands. Edit it by hand.") from None
    _write(home / "crewline.toml", text.lstrip("\n"))


def _lines(path: Path) -> str:
    text = read_text(path)
    return text if text[-1:] in ("", "\n") else f"{text}\n"


def _write(path: Path, text: str) -> None:
    """Write all of a file or nothing, unreadable by others. A link is followed, so that it stays a link."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        target = path.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            (draft := Path(folder, "draft")).touch(mode=0o600)
            with draft.open("w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        raise CrewlineError(f"{path} cannot be written ({error.strerror}). Check CREWLINE_HOME.") from None
