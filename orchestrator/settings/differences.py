"""What differs between two states of the settings, and which of that a running service cannot take up."""

from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.settings.config import Config

Key = tuple[str, ...]  # ("agents", "jim", "model") is agents.jim.model

# Each is read once, by a loop or a connection that the start sets up.
SECTIONS_READ_ONCE = (
    *("http", "bridge", "folder", "network", "discord"),
    *("backup", "retention", "log", "workspace", "transcription"),
)


def between(before: Mapping[str, Any], after: Mapping[str, Any], under: Key = ()) -> Iterator[tuple[Key, Any, Any]]:
    """Each key that differs, with both of its values. None stands for one that is not there."""
    for name in {**before, **after}:
        old, new = before.get(name), after.get(name)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            yield from between(old, new, (*under, name))
        elif old != new:
            yield (*under, name), old, new


def named(before: Config, after: Config) -> list[str]:
    """The settings that differ. No value is shown, since an address can hold a password."""
    found = []
    for key, old, new in between(before.model_dump(), after.model_dump()):
        is_table = isinstance(old or new, Mapping) and len(key) == 2
        found.append(".".join(key) + ((" (added)" if old is None else " (removed)") if is_table else ""))
    old_order = [name for name in before.agents if name in after.agents]
    new_order = [name for name in after.agents if name in before.agents]
    if old_order != new_order:
        found.append("the order of the agents")
    return found


def without_restart(running: Config, written: Config) -> Config:
    """The written settings, except for those that need a restart, which stay as they run."""
    kept = {name: getattr(running, name) for name in SECTIONS_READ_ONCE}
    telegram = running.telegram.model_copy(update={"members": written.telegram.members})
    return written.model_copy(update=kept | {"telegram": telegram})
