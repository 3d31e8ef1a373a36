"""Which values are secret, and which of them a tool may be given."""

import re
from collections.abc import Iterable, Iterator, Mapping

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.config import Config
from orchestrator.settings.services import MAKERS
from orchestrator.settings.sources import spellings
from orchestrator.settings.tools import REFERENCE, SECRET_NAME

SECRETS = (
    *("ANTHROPIC_API_KEY", "OPENAI_API_KEY"),
    *("TELEGRAM_BOT_TOKEN", "CREWLINE_OWNER_TOKEN", "ACP_BRIDGE_TOKEN", "PGPASSWORD"),
    *("CREWLINE_TOKEN", "DISCORD_BOT_TOKEN", "CREWLINE_HEARTBEAT_URL", "CREWLINE_METRICS_TOKEN"),
)
INHERITED = re.compile(
    r"PATH|HOME|USER|LANG|LC_\w+|TZ|TMPDIR|SSL_CERT_(?:FILE|DIR)|(?:REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
)
SECRET_VALUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\w[\w+/=.:-]{19,}")


def values(config: Config, env: Mapping[str, str], database_url: str) -> list[str]:
    """The secrets: all that a tool is granted, and what a program of the owner's receives if it looks like one."""
    agents = config.agents.values()
    granted = [name for _, name, _ in _grants(config) if not INHERITED.fullmatch(name)]
    passed = [*granted, *config.money.env, *(name for agent in agents for name in agent.env)]
    names = [*_own(config, env), *granted, *(name for name in passed if _looks_secret(name, env))]
    found = [env.get(name, "").strip() for name in names]
    urls = [config.transcription.base_url, config.search.url, config.network.repo_url]
    urls += [model.base_url for model in _models(config)]
    urls += [server.url for server in config.mcp.values()]
    urls += [repo.url for repo in config.repos.values()]
    return spellings(found, [url for url in (database_url, *map(env.get, passed), *urls) if url])


def check_grants(config: Config, env: Mapping[str, str]) -> None:
    """Refuse to grant Crewline's own secrets, with which an agent could speak as the bot or pay past the gate."""
    own = {*_own(config, env), "CREWLINE_DATABASE_URL"}
    for where, name, in_header in _grants(config):
        if name in own:
            raise CrewlineError(
                f"crewline.toml: {where} names {name}, which Crewline itself uses, so no tool gets it. "
                "Give the tool a secret of its own, under another name in .env."
            )
        if name not in env:
            raise CrewlineError(f"crewline.toml: {where} names a variable that is not set: add {_shown(name)} to .env.")
        if in_header and not re.fullmatch(r"[ -~]+", env[name].strip()):
            raise CrewlineError(f"{name} goes into a header ({where}), so it must be one line of ASCII.")


def check_hooks(config: Config, env: Mapping[str, str], reserved: Iterable[str]) -> None:
    """Refuse a hook's secret that is unset, or that has another use, since the hook's sender knows it too."""
    others = {*reserved, *_keys(config), *config.money.env}
    for name, hook in config.hooks.items():
        where = f"crewline.toml: hooks.{name}.secret_env"
        if hook.secret_env in others or INHERITED.fullmatch(hook.secret_env):
            raise CrewlineError(f"{where} names {hook.secret_env}, which has another use. Give it a secret of its own.")
        if not env.get(hook.secret_env, "").strip():
            raise CrewlineError(
                f"{where} names a variable that is not set: add {_shown(hook.secret_env)} to .env. "
                "/hook add with no secret_env needs none."
            )


def model_keys(config: Config) -> set[str]:
    """The variables that hold the keys of the agents' models."""
    named = {model.api_key_env for model in _models(config) if model.api_key_env}
    return named | {maker.key_variable for maker in MAKERS.values()}


def _keys(config: Config) -> list[str]:
    """The variables that hold the keys of the models, of transcription and of the search service."""
    names = (*model_keys(config), config.transcription.api_key_env, config.search.key_variable)
    return [name for name in names if name]


def _models(config: Config) -> list[AgentConfig]:
    return [model for agent in config.agents.values() for model in (agent, *agent.fallbacks())]


def _own(config: Config, env: Mapping[str, str]) -> list[str]:
    """The variables that hold the secrets which Crewline itself uses."""
    of_hooks = (hook.secret_env for hook in config.hooks.values())
    return [*SECRETS, *_keys(config), *of_hooks, *(name for name in config.money.env if _looks_secret(name, env))]


def _grants(config: Config) -> Iterator[tuple[str, str, bool]]:
    """The setting, the variable that it gives to a tool, and whether that goes into a header."""
    for name, agent in config.agents.items():
        yield from ((f"agents.{name}.env", variable, False) for variable in agent.env if agent.model)
    for name, server in config.mcp.items():
        yield from ((f"mcp.{name}.env", variable, False) for variable in server.env)
    tables = [(f"mcp.{name}.headers", server.headers) for name, server in config.mcp.items()]
    for where, headers in (*tables, *(("fetch.headers", sent) for sent in config.fetch.headers.values())):
        yield from ((where, variable, True) for variable in REFERENCE.findall(" ".join(headers.values())))


def _looks_secret(name: str, env: Mapping[str, str]) -> bool:
    return bool(SECRET_NAME.search(name) or SECRET_VALUE.fullmatch(env.get(name, "")))


def _shown(name: str) -> str:
    """A variable's name, unless it has the shape of a token, which may have been pasted in its place."""
    return name if name.isupper() or not SECRET_VALUE.fullmatch(name) else "it"
