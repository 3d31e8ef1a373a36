"""A change to the files in CREWLINE_HOME: what it would do, and making it exactly once."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from difflib import unified_diff
from secrets import token_hex
from typing import Any

from orchestrator.protocol import keys
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import CONSTITUTION, MAX_CONSTITUTION, listed, lower
from orchestrator.protocol.text import one_line, plain
from orchestrator.settings import differences, reach, save
from orchestrator.settings.differences import Key
from orchestrator.settings.hooks import own_variable
from orchestrator.settings.load import Settings, default_agents, parse_toml
from orchestrator.settings.sources import read_text

TOML = "crewline.toml"
TEXT_FILES = {CONSTITUTION: MAX_CONSTITUTION}  # those that may be replaced, and the most characters of each
PART = r'"([^"]+)"|([^."\s]+)'
EMPTIED = "crewline.toml is missing, or names no agents any more."
MOVED_ON = "{} has changed in that place since this was drawn up. Ask for it again."


@dataclass(frozen=True)
class Edit:
    """New values for keys of crewline.toml, where None removes one; or else the new text of another file."""

    keys: Mapping[str, Any] = field(default_factory=dict)  # such as "agents.jim.role"
    file: str = ""
    text: str = ""


@dataclass(frozen=True)
class Plan:
    text: str  # of the whole file afterwards
    base: str  # stands for what the edit replaces
    shown: str  # the exact change, line by line. Empty if the file is like that already
    allows: tuple[str, ...] = ()  # what can be run or reached afterwards that could not before
    notes: tuple[str, ...] = ()
    unset: tuple[str, ...] = ()  # the variables of hooks that are to get a random secret


class Files:
    """One process's settings files. A change passes the same `check` as a start."""

    def __init__(self, settings: Settings, check: Callable[[Settings], None], where: str = "") -> None:
        self.last_good, self._check = settings, check
        self._running = settings
        self._overruling = dict(settings.env.items() - settings.saved.items())  # what the environment gave at the start
        self.where = where  # tells this home from those of other machines

    def read(self, name: str) -> str:
        return read_text(self.last_good.home / name)

    def replace_key(self, variable: str, key: str) -> bool:
        """Save a key, and use it at once. True if the environment has another, which wins at the next start.

        A second time it changes nothing and answers the same, since its transaction may be run again.
        """
        save.save_variable(self._running.home, variable, key)
        self._running.use_key(variable, key)
        return self._overruling.get(variable, key) != key

    def refuse_secrets(self, edit: Edit) -> None:
        given = {name: value for name, value in edit.keys.items() if self._address(name, value) is None}
        written = f"{json.dumps(given, ensure_ascii=False)}\n{edit.text}"
        if keys.HIDDEN in written or keys.find(written, self.last_good.redact):
            raise CrewlineError("That holds a key or a password. Put it in .env, and name only its variable here.")

    def hide(self, text: str) -> str:
        return keys.hide(self.last_good.redact(text), self.last_good.redact)

    def _address(self, name: str, value: object) -> str | None:
        """The address of an agent that this one stands for, with its password hidden. So no table holds that."""
        if not (re.fullmatch(r"agents\.[^.]+\.base_url", name) and isinstance(value, str) and keys.HIDDEN in value):
            return None
        known = {agent.base_url for agent in self.last_good.config.agents.values()}
        found = [address for address in known if address and self.hide(address) == value]
        return found[0] if len(found) == 1 else None

    def plan(self, edit: Edit) -> Plan:
        """Work out what an edit would do. Raises CrewlineError unless Crewline could start with the result."""
        self.refuse_secrets(edit)
        try:
            return self._plan_file(edit) if edit.file else self._plan_keys(edit)
        except CrewlineError as error:
            raise CrewlineError(self.last_good.redact(str(error))) from None

    def write(self, edit: Edit, base: str) -> None:
        """Make an edit, unless what it replaces has changed. One that is already made, before a crash, is left so."""
        home = self.last_good.home
        for variable in self.plan(edit).unset:  # first, since the file is not valid without them
            save.save_variable(home, variable, token_hex())
        with save.alone(home):
            if not (plan := self.plan(edit)).shown:
                return
            if plan.base != base:
                raise CrewlineError(MOVED_ON.format(edit.file or TOML))
            save.write_alike(home / (edit.file or TOML), plan.text)

    def _plan_file(self, edit: Edit) -> Plan:
        if edit.file not in TEXT_FILES or edit.keys:
            raise CrewlineError(f"Give either keys of {TOML}, or the text of {listed(TEXT_FILES)}.")
        old, new = self.read(edit.file).strip(), plain(edit.text).strip()
        if len(new) > (most := TEXT_FILES[edit.file]):
            raise CrewlineError(f"{edit.file} would have {len(new):,} characters. Shorten it to {most:,}.")
        lines = list(unified_diff(old.split("\n") if old else [], new.split("\n") if new else [], n=0))[2:]
        shown = "\n".join(f"{line[0]} {line[1:]}" for line in lines if not line.startswith("@@"))
        return Plan(f"{new}\n", _digest(old), self.last_good.redact(shown))

    def _plan_keys(self, edit: Edit) -> Plan:
        text, notes = self.read(TOML), []
        before = parse_toml(text)
        if not before.get("agents") and self.last_good.agents_from_file:
            raise CrewlineError(f"{EMPTIED} Mend that first.")
        implied = {} if before.get("agents") else default_agents(self.last_good.env)
        if implied and any(_key(name, before)[0] == "agents" for name in edit.keys):
            before["agents"] = implied  # or naming one agent would remove the others
            text = save.changed(text, {("agents",): before["agents"]})
            notes.append(f"The team from the environment ({listed(before['agents'])}) is written into {TOML} too.")
        changes = {_key(name, before): self._address(name, value) or value for name, value in edit.keys.items()}
        after = parse_toml(text := save.changed(text, changes))
        if before.get("agents") and not after.get("agents"):
            raise CrewlineError("That would leave no agent. Add another first.")
        fresh = self.last_good.read_again(text)
        own = (hook.secret_env for name, hook in fresh.config.hooks.items() if hook.secret_env == own_variable(name))
        at_next_start = fresh.saved | self._overruling  # `fresh.env` still has what was deleted from .env
        unset = {variable: token_hex() for variable in own if not at_next_start.get(variable)}
        self._check(replace(fresh, env=fresh.env | unset))
        old, new = self.last_good.config, fresh.config
        if waiting := differences.named(differences.without_restart(old, new), new):
            notes.append(f"Only after a restart: {', '.join(waiting)}.")
        base = _digest([self._section(before, key) for key in changes])
        allows = tuple(map(self.hide, reach.allowed_by(old, new)))
        return Plan(text, base, self.hide("\n".join(_lines(before, after))), allows, tuple(notes), tuple(unset))

    def _section(self, table: Mapping[str, Any], key: Key) -> object:
        """The table that a key is in, such as [agents.jim] or [money]. Its other keys bear on what that one means."""
        found = table.get(key[0])
        if len(key) > 1 and isinstance(getattr(self.last_good.config, key[0], None), dict):
            return found.get(key[1]) if isinstance(found, Mapping) else None
        return found


def _key(dotted: str, table: Mapping[str, Any]) -> Key:
    """A key as the file spells it, where an agent's or a project's name may have capitals."""
    if not re.fullmatch(rf"(?:{PART})(?:\.(?:{PART}))*", dotted):
        raise CrewlineError(f'"{one_line(dotted, 60)}" is no name of a setting. Write one such as tasks.timeout.')
    first, *rest = (quoted or bare for quoted, bare in re.findall(PART, dotted))
    if rest and first in ("agents", "hooks", "projects") and isinstance(named := table.get(first), Mapping):
        rest[0] = next((name for name in named if lower(name) == lower(rest[0])), rest[0])
    return first, *rest


def _lines(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    for key, old, new in differences.between(before, after):
        yield from _values("-", key, old)
        yield from _values("+", key, new)


def _values(sign: str, key: Key, value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, part in value.items():
            yield from _values(sign, (*key, name), part)
    elif value is not None:
        yield f"{sign} {'.'.join(key)} = {json.dumps(value, ensure_ascii=False, default=str)}"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
