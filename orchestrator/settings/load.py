"""Reading crewline.toml, .env and the environment into one value."""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from tzlocal import get_localzone_name

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import DEFAULT_PROJECT, agent_name, place_name
from orchestrator.protocol.text import Redactor, one_line
from orchestrator.settings import secrets
from orchestrator.settings.agents import AgentConfig, model_id
from orchestrator.settings.config import PLACEHOLDER_IDS, Config, MoneyConfig
from orchestrator.settings.fields import http_url
from orchestrator.settings.secrets import INHERITED, SECRETS
from orchestrator.settings.sections import DEFAULT_PORT
from orchestrator.settings.services import MAKERS
from orchestrator.settings.sources import Sources, expand, read_dotenv, read_text, spellings
from orchestrator.settings.tools import REFERENCE, McpConfig

DEFAULT_MODELS = {maker.key_variable: f"{maker.dialect}:{maker.model}" for maker in MAKERS.values()}
PATHS = ("COLLAB_INBOX", "COLLAB_LOG")
VARIABLES = (
    *SECRETS,
    *PATHS,
    *("TELEGRAM_GROUP_ID", "TELEGRAM_USER_ID", "TELEGRAM_API_URL", "CREWLINE_DATABASE_URL", "ACP_BRIDGE_PORT"),
    *("AGENT_A_NAME", "AGENT_A_MODEL", "AGENT_B_NAME", "AGENT_B_MODEL", "AGENT_CHAT_NAME"),
    *("CREWLINE_URL", "CREWLINE_PROJECT", "ANTHROPIC_WORKSPACE_ID"),
)

READ_ONCE = {*VARIABLES} - {*DEFAULT_MODELS, "ANTHROPIC_WORKSPACE_ID"}  # adding one of these needs a restart

T = TypeVar("T")


@dataclass(frozen=True)
class TelegramSettings:
    token: str = field(repr=False)
    group_id: int | None = None
    owner_ids: frozenset[int] = frozenset()
    api_url: str | None = None


@dataclass(frozen=True)
class Settings:
    home: Path
    config: Config
    env: dict[str, str] = field(repr=False)  # .env under the environment, with no empty values
    database_url: str = field(repr=False)
    agents_from_file: bool = False
    telegram: TelegramSettings | None = None
    port: int = DEFAULT_PORT
    project: str = DEFAULT_PROJECT  # that a command acts on, or that a run belongs to
    saved: dict[str, str] = field(default_factory=dict, repr=False)  # .env alone, as it was last read
    source: str | None = field(default="", repr=False)  # the text of crewline.toml behind `config`, if that is known
    checkout: Path | None = None  # of a repository, for a run that works in one

    @property
    def workspace(self) -> Path:
        """The folder to work in. Tools, checks and programs all ask their run's settings, so they agree on it."""
        return self.checkout or self.team_workspace

    @property
    def team_workspace(self) -> Path:
        """The project's workspace. Further ones lie beside the first, so that its agents cannot read them."""
        return self.home / "workspace" if self.project == DEFAULT_PROJECT else self.home / "workspaces" / self.project

    def of(self, project: str) -> "Settings":
        return self if project == self.project else self._with(project=project, checkout=None)

    def inside(self, checkout: Path | None) -> "Settings":
        return self if checkout == self.checkout else self._with(checkout=checkout)

    def under(self, config: Config) -> "Settings":
        return self if config is self.config else self._with(config=config, source=None)

    def _with(self, **changes: Any) -> "Settings":
        other = replace(self, **changes)
        vars(other)["redact"] = self.redact  # shared like `env`, so that a renewed key is hidden everywhere
        return other

    def is_as_written(self, saved: Mapping[str, str]) -> bool:
        """Whether crewline.toml is still the text behind these settings, and .env holds just these variables."""
        return read_text(self.home / "crewline.toml") == self.source and read_dotenv(self.home) == saved

    def read_again(self, source: str | None = None) -> "Settings":
        """The files as they are now, or would be with this `source`. Variables that are set keep their values."""
        return load(self.env | {"CREWLINE_HOME": str(self.home)}, source=source)

    def take_variables(self, fresh: "Settings") -> None:
        """Take up the variables that have been added to .env, and hide the fresh settings' secrets from now on."""
        for env in (fresh.env, fresh.env | fresh.saved):
            self.redact.add(secrets.values(fresh.config, env, fresh.database_url))
        for name in fresh.saved.keys() - self.env.keys() - READ_ONCE:
            self.env[name], self.saved[name] = fresh.env[name], fresh.saved[name]

    def variables_for_restart(self, earlier: Mapping[str, str]) -> list[str]:
        """Those that differ from an `earlier` .env, and are not simply new, a model's key or in use already."""
        keys = secrets.model_keys(self.config) | {name for name, _ in self.saved.items() & self.env.items()}
        changed = [name for name in {**earlier, **self.saved} if earlier.get(name) != self.saved.get(name)]
        return [name for name in changed if name in READ_ONCE or (name in earlier and name not in keys)]

    def renew_key(self, variable: str) -> None:
        """Take up a key that has been changed in .env. A file that is half edited changes nothing.

        It wins over the environment too, which may be no more than a service manager's copy of the old file.
        """
        with suppress(CrewlineError):
            key = read_dotenv(self.home).get(variable, "").strip()
            if key != self.saved.get(variable, "").strip() and re.fullmatch("[!-~]+", key):
                self.use_key(variable, key)

    def use_key(self, variable: str, key: str) -> None:
        """Use a key that is in .env now, and hide it from here on."""
        self.redact.add(spellings([key], []))
        self.env[variable] = self.saved[variable] = key

    @cached_property
    def redact(self) -> Redactor:
        return Redactor(secrets.values(self.config, self.env, self.database_url))

    def filled(self, headers: Mapping[str, str]) -> dict[str, str]:
        """The headers with each ${NAME} replaced by that variable."""
        return {name: REFERENCE.sub(lambda m: self.env[m[1]].strip(), text).strip() for name, text in headers.items()}

    def child_env(self, names: Iterable[str]) -> dict[str, str]:
        """The environment for a program that Crewline starts: no secrets but the ones named."""
        wanted = set(names)
        return {name: value for name, value in self.env.items() if name in wanted or INHERITED.fullmatch(name)}


def load(
    environ: Mapping[str, str] | None = None, faults: list[str] | None = None, source: str | None = None
) -> Settings:
    """Read the settings. Nothing is created on disk, and the process's environment is left alone.

    Given a list of `faults`, what is wrong is added to it instead of raised, and that part is left at its defaults.
    A `source` stands in for crewline.toml.
    """

    def part(read: Callable[[], T], default: T) -> T:
        try:
            return read()
        except CrewlineError as error:
            if faults is None:
                raise
            faults.append(str(error))
            return default

    sources = Sources(environ)
    given, user_home = sources.given, sources.user_home
    saved: dict[str, str] = part(sources.saved, {})
    env = saved | given
    env |= {name: expand(env[name], user_home) for name in PATHS if name in env}
    env |= {name: env[name].strip() for name in VARIABLES if name in env}
    text = part(sources.toml, "") if source is None else source
    part(lambda: _check_spelling(saved, env, text), None)
    config, agents_from_file = part(lambda: _config(text, env, user_home), (Config(), False))
    telegram, port = part(lambda: _telegram(env), None), part(lambda: _port(env), DEFAULT_PORT)
    project = part(lambda: _variable(env, "CREWLINE_PROJECT", place_name), None) or DEFAULT_PROJECT
    return Settings(
        sources.home, config, env, sources.database_url(env), agents_from_file, telegram, port, project, saved, text
    )


def _config(source: str, env: Mapping[str, str], user_home: str) -> tuple[Config, bool]:
    """The configuration, and whether the file names the agents."""
    table = parse_toml(source)
    agents_from_file = table.get("agents", {}) != {}
    if not agents_from_file:
        table["agents"] = default_agents(env)
    if "timezone" not in table:
        table["timezone"] = _machine_zone(env)
    try:
        return _expand_paths(Config.model_validate(table), user_home), agents_from_file
    except CrewlineError as error:
        raise CrewlineError(f"crewline.toml: {error}") from None


def _check_spelling(saved: Iterable[str], env: Mapping[str, str], toml: str) -> None:
    """Refuse a variable in .env that nothing uses and that is nearly an unset one of ours. Any other may stay."""
    for name in saved:
        if name not in VARIABLES and name not in toml:
            for meant in get_close_matches(name.upper(), VARIABLES, n=1, cutoff=0.87):
                if meant not in env and not name.startswith(f"{meant}_"):
                    raise CrewlineError(f".env: {one_line(name)} is not a setting: did you mean {meant}?")


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.replace("\xa0", " "))  # web pages put no-break spaces in copied examples
    except tomllib.TOMLDecodeError as error:
        cure = "write key = value, once each, with text in straight quotes and \\\\ for a backslash"
        raise CrewlineError(f"crewline.toml: {one_line(str(error))}: {cure}.") from None


def _expand_paths(config: Config, user_home: str) -> Config:
    def expanded(section: AgentConfig | MoneyConfig | McpConfig) -> AgentConfig | MoneyConfig | McpConfig:
        command = section.command and tuple(expand(word, user_home) for word in section.command)
        return section.model_copy(update={"command": command})

    root = config.folder.root and expand(config.folder.root, user_home)
    located = config.network.model_dump(include={"repo_url", "local_path"})
    paths = {name: expand(path, user_home) for name, path in located.items() if path}
    folder = config.folder.model_copy(update={"root": root})
    agents = {name: expanded(agent) for name, agent in config.agents.items()}
    shell = config.shell.model_copy(update={"read_only": tuple(expand(p, user_home) for p in config.shell.read_only)})
    servers = {name: expanded(server) for name, server in config.mcp.items()}
    changed = {"mcp": servers, "agents": agents, "money": expanded(config.money), "folder": folder, "shell": shell}
    return config.model_copy(update=changed | {"network": config.network.model_copy(update=paths)})


def _machine_zone(env: Mapping[str, str]) -> str:
    with suppress(LookupError, ValueError, OSError):
        return ZoneInfo(env.get("TZ", "").removeprefix(":") or get_localzone_name() or "UTC").key
    return "UTC"


def _variable(env: Mapping[str, str], name: str, check: Callable[[str], str]) -> str | None:
    try:
        return check(env[name]) if name in env else None
    except ValueError as error:
        raise CrewlineError(f"{name} {error}.") from None


def default_agents(env: Mapping[str, str]) -> dict[str, dict[str, object]]:
    """A lead and a helper, on different providers where the keys allow, so that one outage does not stop both."""
    offered = [model for key, model in DEFAULT_MODELS.items() if key in env]

    def beside(model: str) -> str:
        return next((other for other in offered if other.partition(":")[0] != model.partition(":")[0]), model)

    first, second = (_variable(env, name, model_id) for name in ("AGENT_A_MODEL", "AGENT_B_MODEL"))
    first = first or (beside(second) if second else next(iter(offered), None))
    if first is None and env.keys().isdisjoint((*PATHS, "ACP_BRIDGE_TOKEN")):
        return {}
    lead = _variable(env, "AGENT_A_NAME", agent_name) or ("lead" if first else "a")
    helper = _variable(env, "AGENT_B_NAME", agent_name) or ("helper" if first else "b")
    if lead == helper:
        raise CrewlineError(f'Both agents are called "{lead}": give AGENT_A_NAME and AGENT_B_NAME different names.')
    if first is None:  # with no model, the bridge and the files join two agents that run elsewhere
        return {lead: {"external": True}, helper: {"external": True}}
    return {lead: {"model": first}, helper: {"model": second or beside(first)}}


def _port(env: Mapping[str, str]) -> int:
    port = env.get("ACP_BRIDGE_PORT", str(DEFAULT_PORT))
    if not re.fullmatch(r"[0-9]{1,5}", port) or not 0 < int(port) < 2**16:
        raise CrewlineError("ACP_BRIDGE_PORT is not a port: write a number from 1 to 65535.")
    return int(port)


def _telegram(env: Mapping[str, str]) -> TelegramSettings | None:
    """Read Telegram's variables. No error shows a value, since a token may have been pasted into any of them."""
    if "TELEGRAM_BOT_TOKEN" not in env:
        return None
    if not re.fullmatch(r"\d+:[\w-]+", token := env["TELEGRAM_BOT_TOKEN"], re.ASCII):
        raise CrewlineError("TELEGRAM_BOT_TOKEN is not a bot token: copy all of it from @BotFather, as in 123456:ABC.")
    group = re.sub("^[−–—]", "-", env.get("TELEGRAM_GROUP_ID", ""))
    if group and not re.fullmatch(r"-?[1-9][0-9]{0,17}", group):
        raise CrewlineError("TELEGRAM_GROUP_ID is not a chat's id: write the number, such as -1001234567890.")
    owners = re.findall(r"[^\s,;]+", env.get("TELEGRAM_USER_ID", ""))
    if not all(re.fullmatch(r"[1-9][0-9]{0,17}", owner) for owner in owners):
        raise CrewlineError(
            "TELEGRAM_USER_ID must be people's numeric ids, not @names: write them as 1234567, 7654321."
        )
    owner_ids = frozenset(map(int, owners))
    if shared := owner_ids & PLACEHOLDER_IDS:
        raise CrewlineError(
            f"TELEGRAM_USER_ID has {min(shared)}, which Telegram uses for anyone who posts anonymously or as a "
            "channel: give your own id."
        )
    api_url = _variable(env, "TELEGRAM_API_URL", http_url)
    return TelegramSettings(token, int(group) if group else None, owner_ids, api_url)
