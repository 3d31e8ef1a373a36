"""What a machine knows of a synced workspace: the version of each file that it last agreed on with the database."""

import json
import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import workspace

# In the workspace, so that one which is wiped is filled anew rather than copied. The second holds the latest changes.
FILES = (".crewline/mirror.json", ".crewline/mirror-latest.json")
MOST_LATEST = 200


class Version(NamedTuple):
    digest: str
    stamp: str = ""


@dataclass
class Agreed:
    root: Path
    era: str
    files: dict[str, Version] = field(default_factory=dict)
    theirs: dict[str, str] = field(default_factory=dict)  # the database's digests, as far as `cursor`
    cursor: int = 0
    unsettled: set[str] = field(default_factory=set)
    _latest: dict[str, Version] = field(default_factory=dict)
    _saved: list[str] = field(default_factory=list)  # the stamps of FILES, which another process may rewrite

    def note(self, changes: dict[str, Version]) -> None:
        self._take(changes)
        self._latest |= changes
        self._write(FILES[1], self._latest)
        if len(self._latest) > MOST_LATEST or not self._saved[0]:
            self._write(FILES[0], self.files)
            self._write(FILES[1], {})
            self._latest = {}
        self._saved = self._stamps()

    def is_current(self, era: str) -> bool:
        return self.era == era and self._saved == self._stamps()

    def load(self) -> None:
        """Read what was agreed. After a restore nothing is, so that no old file replaces a newer one unseen."""
        self._saved, self._latest = self._stamps(), self._read(FILES[1])
        self._take(self._read(FILES[0]) | self._latest)
        self.unsettled = set(self.files)

    def _take(self, changes: dict[str, Version]) -> None:
        for path, version in changes.items():
            if version.digest:
                self.files[path] = version
            else:
                self.files.pop(path, None)

    def _read(self, name: str) -> dict[str, Version]:
        with suppress(CrewlineError, ValueError, TypeError, AttributeError, KeyError):
            if (saved := json.loads(workspace.read_bytes(self.root, name)))["era"] == self.era:
                return {path: Version(*one) for path, one in saved["files"].items()}
        return {}

    def _write(self, name: str, files: dict[str, Version]) -> None:
        workspace.write_bytes(self.root, name, json.dumps({"era": self.era, "files": files}).encode())

    def _stamps(self) -> list[str]:
        return [workspace.stamp(stat_of(self.root, name)) for name in FILES]


def stat_of(root: Path, path: str) -> os.stat_result | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return None if stat.S_ISDIR((found := (root / path).lstat()).st_mode) else found
    return None
