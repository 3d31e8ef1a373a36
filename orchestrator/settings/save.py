"""Writing to .env and crewline.toml, keeping every line that they hold."""

import fcntl
import io
import os
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import BOM, WESTERN, decode, decode_exactly, plain
from orchestrator.settings.config import Config
from orchestrator.settings.differences import Key
from orchestrator.settings.load import parse_toml
from orchestrator.settings.sources import flush_folder, make_home, read_text

NOT_CHANGED = "crewline.toml was not changed: "
HEADING_PARTS = 2  # [agents.jim] has a heading. A table below it is one value, written on one line


def save_variable(home: Path, name: str, value: str) -> None:
    quoted = value.replace("\\", "\\\\").replace("'", "\\'")
    line, parts = f"{name}='{quoted}'\n", []
    with alone(home):
        entries = list(parse_stream(io.StringIO(_ended(read_text(home / ".env")))))
        for entry in entries:
            written = entry.original.string
            parts.append(written[: -len(written.lstrip())] + line if entry.key == name else written)
        text = "".join(parts) + ("" if any(entry.key == name for entry in entries) else line)
        _write(home / ".env", text.encode())


def change_settings(home: Path, changes: Mapping[Key, object]) -> None:
    """Change crewline.toml, keeping its comments. A dict sets those keys of a table, and None removes a key or table.

    Raises CrewlineError, and changes nothing, unless the whole file is valid afterwards.
    """
    with alone(home):
        text = changed(read_text(home / "crewline.toml"), changes)
        try:
            Config.model_validate(tomllib.loads(text))
        except CrewlineError as error:
            raise CrewlineError(f"{NOT_CHANGED}{error}") from None
        write_alike(home / "crewline.toml", text)


def changed(text: str, changes: Mapping[Key, object]) -> str:
    """The text of crewline.toml with those changes."""
    parse_toml(text := _ended(text).replace("\xa0", " "))
    for key, value in changes.items():
        try:
            tomllib.loads(text := _changed(text, key, value))
        except (ValueError, TypeError, AttributeError, LookupError):
            raise CrewlineError(f"crewline.toml cannot take {'.'.join(key)} as it stands. Edit it by hand.") from None
    return text.lstrip("\n")


def write_alike(path: Path, text: str) -> None:
    """Replace a file's text, in the encoding and with the line ends that its editor gave it."""
    old, encoding = "", "utf-8"
    with suppress(OSError):
        if found := decode_exactly(path.read_bytes(), otherwise=WESTERN):
            old, encoding = found.exact, found.encoding
    text = (BOM if old.startswith(BOM) else "") + (text.replace("\n", "\r\n") if "\r\n" in old else text)
    data = text.encode(encoding, errors="replace")
    _write(path, data if decode(data) == plain(text) else text.encode(errors="replace"))


def _changed(text: str, key: Key, value: object) -> str:
    import tomlkit

    if isinstance(value, Mapping) and len(key) <= HEADING_PARTS:
        for name, part in value.items():
            text = _changed(text, (*key, name), part)
        return text
    *path, name = key
    table: Any = (document := tomlkit.parse(text))
    while path and path[0] in table:
        table = table[path.pop(0)]
    if value is None:
        gone = None if path else table.pop(name, None)
        return _put_back(text, document.as_string(), gone)
    on_one_line = isinstance(table, tomlkit.items.InlineTable) or len(key) - len(path) > HEADING_PARTS
    if path and not on_one_line:
        # At the end, a new table comes between no comment and what that is about.
        return f"{text}\n[{tomlkit.key(list(key[:-1])).as_string()}]\n{tomlkit.dumps({name: _inline(value)})}"
    for part in reversed(path):
        name, value = part, {name: value}
    closing = _take_closing(table)
    table[name] = _inline(value)
    for item in closing:
        table.add(item)
    return document.as_string()


def _inline(value: object) -> object:
    import tomlkit

    if isinstance(value, Mapping):
        (table := tomlkit.inline_table()).update({name: _inline(part) for name, part in value.items()})
        return table
    if isinstance(value, list | tuple):
        (array := tomlkit.array()).extend(map(_inline, value))
        return array
    return value


def _take_closing(table: Any) -> list[Any]:
    """Take off a table the comments that end it. They are about the next one, though tomlkit counts them to this."""
    import tomlkit

    closing: list[Any] = []
    while isinstance(table, tomlkit.items.Table) and table.value.body and table.value.body[-1][0] is None:
        closing.insert(0, table.value.body.pop()[1])
    return closing


def _put_back(before: str, after: str, gone: Any) -> str:
    """Put the comments that ended a removed table where that table was."""
    closing = "".join(item.as_string() for item in _take_closing(gone)).lstrip("\n")
    at = after.rfind("\n", 0, len(os.path.commonprefix([before, after]))) + 1  # noqa: RUF071
    return after[:at] + closing + after[at:]


@contextmanager
def alone(home: Path) -> Iterator[None]:
    """Take a turn at changing the files in CREWLINE_HOME, so that no writer undoes another's change."""
    folder = os.open(make_home(home), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def _ended(text: str) -> str:
    return text if text[-1:] in ("", "\n") else f"{text}\n"


def _write(path: Path, data: bytes) -> None:
    """Write all of a file or nothing, unreadable by others. A link is followed, so that it stays a link."""
    try:
        target = path.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            (draft := Path(folder, "draft")).touch(mode=0o600)
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        flush_folder(target.parent)
    except OSError as error:
        raise CrewlineError(f"{path} cannot be written ({error.strerror}). Check CREWLINE_HOME.") from None
