"""An agent's calls from a command: straight to the database on this machine, or else over HTTP."""

import zlib
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, cast

from orchestrator.gateways.operations import OPERATIONS
from orchestrator.gateways.operations.base import Invocation, act, holder_of
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.team import authority, projects, state
from orchestrator.ledger.team.authority import Rank
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import DEFAULT_PROJECT, agent_name, checked, lower
from orchestrator.protocol.text import Redactor
from orchestrator.settings.sources import Sources, make_home
from orchestrator.store import schema as db
from orchestrator.store.database import Database
from orchestrator.store.states import Via
from orchestrator.store.tx import Tx

if TYPE_CHECKING:
    from orchestrator.settings.config import Config
    from orchestrator.settings.load import Settings

NEED_NO_NAME = ("room_members", "room_log", "list_rooms", "clean_rooms")
ENROLLED = state.text("enrolled")


class Client(Protocol):
    def call(self, name: str, key: str = "", /, **given: Any) -> Any: ...


def connect() -> Client:
    sources = Sources()
    env = {name: value.strip() for name, value in (sources.saved() | sources.given).items()}
    if "CREWLINE_URL" in env:
        from orchestrator.cli.remote import Remote

        return Remote(env["CREWLINE_URL"], env.get("CREWLINE_TOKEN", ""))
    return Local(sources, env)


class _OnDemand:
    """Stands in for the configuration, which takes longer to load than most calls take, and which few of them need."""

    def __init__(self, client: "Local") -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client.settings.config, name)


class Local:
    def __init__(self, sources: Sources, env: Mapping[str, str]) -> None:
        self._sources, self._env = sources, env
        make_home(sources.home)
        self.database = Database(sources.database_url(env), cast("Config", _OnDemand(self)))

    @cached_property
    def settings(self) -> "Settings":
        from orchestrator.settings.load import load

        return load(self._sources.given)

    def call(self, name: str, key: str = "", /, **given: Any) -> Any:
        call = self.prepare(name, key, given)
        if not given.get("wait"):
            return self.database.write(act, call)
        import asyncio

        from orchestrator.gateways.operations.waiting import perform
        from orchestrator.store.writer import Store

        async def wait() -> Any:
            async with Store(self.database) as store:
                return await perform(store, call)

        return asyncio.run(wait())

    def prepare(self, name: str, key: str, given: dict[str, Any]) -> Invocation:
        if not (name in NEED_NO_NAME or self._env.keys() & {"CREWLINE_TOKEN", "AGENT_CHAT_NAME"}):
            raise CrewlineError("Say who you are: set AGENT_CHAT_NAME, or CREWLINE_TOKEN if you were invited.")
        words = "\n".join(value for value in given.values() if isinstance(value, str))
        redact = self.settings.redact if self._sources.may_hold_secret(self._env, words) else Redactor(())
        identify = holder_of(self._env["CREWLINE_TOKEN"]) if "CREWLINE_TOKEN" in self._env else self._identify
        if self.database.read(ENROLLED.get) != self._team_mark:
            self.database.write(self._enrol, self.settings)
        return Invocation(identify, OPERATIONS[name], given, key).checked(redact)

    @cached_property
    def _team_mark(self) -> str:
        return str(zlib.crc32(self._sources.toml().encode(errors="replace")))

    def _enrol(self, tx: Tx, settings: "Settings") -> None:
        from orchestrator.service import home

        home.enrol(tx, settings)
        ENROLLED.put(tx, self._team_mark)

    def _identify(self, tx: Tx) -> Caller:
        """Work out who is calling. An agent on a roster is in its own project, whatever the shell says."""
        asked = lower(self._env.get("CREWLINE_PROJECT", ""))
        if "AGENT_CHAT_NAME" not in self._env:
            from orchestrator.service import home

            name = authority.OWNER if home.sender_in(tx).rank is Rank.OWNER else ""
            return Caller(projects.known(tx, asked or DEFAULT_PROJECT), name, Via.CLI)
        name = checked(agent_name, self._env["AGENT_CHAT_NAME"])
        agent = db.agents.first(tx, db.agents.c.name == name, db.agents.c.active)
        if agent and asked not in ("", agent.project):
            raise CrewlineError(f'{name} is not in the project "{asked}". Unset CREWLINE_PROJECT, or use another name.')
        return Caller(agent.project if agent else projects.known(tx, asked or DEFAULT_PROJECT), name, Via.CLI)
