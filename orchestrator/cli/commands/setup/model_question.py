"""Set-up's question about the model: from a key, a service's name or an address to a team that is written down."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, TypeVar
from urllib.parse import urlsplit

import typer

from orchestrator.agents.providers import catalog, ollama
from orchestrator.agents.providers.endpoint import Endpoint, find_endpoint, workspace_variable
from orchestrator.cli.commands.setup.questions import BOT_TOKEN, as_url, hidden, keep, settings_with, typed, unused
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings import save
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.load import DEFAULT_MODELS, Settings
from orchestrator.settings.services import MAKERS, SERVICES, Service

ADDRESS = re.compile(r"\w+://.*|localhost(/.*)?|([\w.-]+|\[[\da-f:]+\]):\d{1,5}(/.*)?", re.IGNORECASE)
OPENAI_KEY = re.compile(r"sk-(?![0-9a-f]{32}$).*")  # DeepSeek's start alike, and go on in hexadecimal
CANNOT_CHAT = re.compile(r"embed|whisper|tts|transcribe|guard|ocr|moderation|imagen|veo-", re.IGNORECASE)
OTHER_NAMES = {"claude": "anthropic", "google": "gemini", "chatgpt": "openai"}
MAX_LISTED = 20
SHORTEST_KEY = 13  # anything shorter is a name

T = TypeVar("T")


@dataclass
class Candidate:
    """An agent's settings and the variables that go with them, until they have been tried."""

    name: str
    table: dict[str, Any]
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        return settings_with(**self.variables)

    @property
    def agent(self) -> AgentConfig:
        return AgentConfig.model_validate(self.table)

    @property
    def endpoint(self) -> Endpoint:
        return find_endpoint(self.name, self.agent, self.settings)


def take(answer: str) -> None:
    if ADDRESS.fullmatch(answer):
        return _take_address(answer)
    if BOT_TOKEN.fullmatch(answer):
        raise CrewlineError("That is a bot token. A model key comes from the model's service.")
    if service := _named(answer):
        return _take_service(service, _ask_key(service) if service.key_page else "")
    if len(answer) < SHORTEST_KEY and (near := get_close_matches(answer.lower(), SERVICES, n=1)):
        raise CrewlineError(f"That is no service that Crewline knows. Did you mean {SERVICES[near[0]].name}?")
    return _take_service(_maker_of(answer), answer)


def write_team_down(settings: Settings) -> None:
    """Put the default pair into crewline.toml, or the first agent that is added there would replace it."""
    models = {name: agent.model for name, agent in settings.config.agents.items() if agent.model}
    if models and not settings.agents_from_file:
        _save(settings, {name: {"model": model} for name, model in models.items()})


def _named(name: str) -> Service | None:
    name = name.lower().replace(" ", "")
    return SERVICES.get(OTHER_NAMES.get(name, name))


def _maker_of(key: str) -> Service:
    """Whose key it is. A key must not be sent to a guess."""
    for service in SERVICES.values():
        if service.key_starts and key.startswith(service.key_starts):
            return service
    if OPENAI_KEY.fullmatch(key):
        return SERVICES["openai"]
    if (named := _named(typed("Whose key is that? Type the service's name (Enter for none of them)"))) is None:
        raise CrewlineError("For any other service, give its address first, as in https://example.com/v1.")
    return named


def _ask_key(service: Service) -> str:
    present = settings_with().env.get(service.key_variable, "")
    typer.echo(f"  {service.name} gives out keys at {service.key_page}")
    if key := hidden(f"The key for {service.name}{' (Enter keeps the present one)' if present else ''}: ") or present:
        return key
    raise CrewlineError(f"{service.name} needs a key.")


def _take_service(service: Service, key: str) -> None:
    variables = {service.key_variable: key} if key else {}
    settings = settings_with(**variables)
    team = {name: agent for name, agent in settings.config.agents.items() if _uses(agent, service)}
    if team and key:
        name, agent = next(iter(team.items()))
        return _take_key(Candidate(name, agent.model_dump(exclude_unset=True), variables))
    if service in MAKERS.values():
        _take_key(Candidate("lead", {"model": DEFAULT_MODELS[service.key_variable]}, variables))
        return _find_work_for(DEFAULT_MODELS[service.key_variable], settings)
    table = {"base_url": service.address(settings.env)} | ({"api_key_env": service.key_variable} if key else {})
    return _take_server(_new_names(service.name.lower() if key else "local"), table, variables, service.model)


def _uses(agent: AgentConfig, service: Service) -> bool:
    if agent.api_key_env:
        return agent.api_key_env == service.key_variable
    return service in MAKERS.values() and (agent.model or "").startswith(f"{service.dialect}:")


def _take_key(candidate: Candidate) -> None:
    models = _until_admitted(candidate, lambda: catalog.offered(candidate.endpoint))
    _try(candidate, is_listed=models is not None)
    if models is not None and candidate.endpoint.model not in models:
        typer.echo(f"  {candidate.endpoint.model} is not among its models. `crewline doctor` names others.")


def _find_work_for(model: str, settings: Settings) -> None:
    """Move the helper of a pair that set-up wrote to a second maker, so that one outage does not stop both."""
    agents = list(settings.config.agents.items())
    plain = [agent.model for _, agent in agents if list(agent.model_dump(exclude_defaults=True)) == ["model"]]
    if len(agents) == len(plain) == 2 and plain[0] == plain[1] and plain[0] in DEFAULT_MODELS.values():
        _save(settings, {agents[1][0]: {"model": model}})
    else:
        typer.echo(f'  No agent uses it yet: give one model = "{model}" in crewline.toml.')


def _take_address(address: str) -> None:
    url = as_url(address).rstrip("/").removesuffix("/chat/completions").removesuffix("/models")
    _take_server(_new_names("local"), {"base_url": url if urlsplit(url).path else f"{url}/v1"}, {})


def _take_server(names: list[str], table: dict[str, str], variables: dict[str, str], suggested: str = "") -> None:
    candidate = Candidate(names[0], {"model": "openai-chat:any", **table}, variables)
    models, host = _until_admitted(candidate, lambda: catalog.offered(candidate.endpoint)), candidate.endpoint.host
    if models == []:
        raise CrewlineError(f"{host} has no models yet. Load one, as with `ollama pull`, and try again.")
    typer.echo(f"{host} offers these models:" if models else f"{host} does not list its models.")
    candidate.table["model"] = f"openai-chat:{_choose(models or [], suggested)}"
    _try(candidate, is_listed=bool(models))
    if candidate.endpoint.loopback and not candidate.variables:
        candidate.table["price"] = {"input": 0, "output": 0}
    if not suggested and (size := ollama.context_size(candidate.endpoint)):
        candidate.table |= ollama.limits(size)
        typer.echo(f"  Ollama gives it a context of {size:,} tokens, and the agents will keep within that.")
        if size < ollama.ADVISED_TOKENS:
            typer.echo(f"  That is too little for most tasks. {ollama.CURE} Then run `crewline setup` again.")
    _save(candidate.settings, dict.fromkeys(_users_of(candidate) or names, candidate.table))


def _users_of(candidate: Candidate) -> list[str]:
    """The agents that have this very model already, so that giving it again brings them up to date."""
    agents, wanted = candidate.settings.config.agents, (candidate.table["model"], candidate.table["base_url"])
    return [name for name, agent in agents.items() if (agent.model, agent.base_url) == wanted]


def _try(candidate: Candidate, *, is_listed: bool) -> None:
    """Make a trial call, and keep the variables. A server that gave its list is right, even if the call fails."""
    typer.echo(f"  Trying {candidate.endpoint.model} with a call of a few tokens…")
    try:
        _until_admitted(candidate, lambda: catalog.trial(candidate.name, candidate.agent, candidate.settings))
        typer.echo("✓ It answers.")
    except CrewlineError as error:
        if isinstance(error, catalog.KeyRefused) or not is_listed:
            raise
        typer.echo(f"✗ {error}\n  It is saved all the same, but tasks will not run until that is put right.")
    for name, value in candidate.variables.items():
        keep(candidate.settings, name, value)


def _until_admitted(candidate: Candidate, attempt: Callable[[], T]) -> T:
    """Make an attempt, and ask for a key or a workspace if the server turns out to want one."""
    while True:
        endpoint = candidate.endpoint
        try:
            return attempt()
        except catalog.WorkspaceWanted:
            typer.echo("  This key needs a workspace's id. Settings > Workspaces in the Claude Console shows it.")
            if not (workspace := typed("Workspace id, as in wrkspc_01… (Enter to give another key)")):
                raise catalog.KeyRefused("Give the id, or a key that was made inside a workspace.") from None
            candidate.variables[workspace_variable(endpoint.key_variable)] = workspace
        except catalog.KeyRefused:
            if candidate.variables:
                raise catalog.KeyRefused(
                    f"{endpoint.host} refused that key. Copy all of it, or make a new one."
                ) from None
            variable = unused("MODEL_SERVER_KEY", candidate.settings.env)
            candidate.variables[variable] = hidden(f"The key for {urlsplit(endpoint.url).hostname}: ")
            if not candidate.variables[variable]:
                raise catalog.KeyRefused(f"{endpoint.host} needs a key.") from None
            candidate.table["api_key_env"] = variable


def _save(settings: Settings, agents: dict[str, dict[str, Any]]) -> None:
    save.change_settings(settings.home, {("agents", name): table for name, table in agents.items()})
    for name, table in agents.items():
        typer.echo(f"  The agent {name} uses {table['model'].partition(':')[2]}.")
    typer.echo(f"  Saved in {settings.home / 'crewline.toml'}.")


def _new_names(stem: str) -> list[str]:
    """The agents that get a new model: one more for a team in crewline.toml, and else the default pair."""
    settings = settings_with()
    if settings.agents_from_file:
        return [unused(stem, settings.config.agents)]
    return settings.config.own_agents or ["lead", "helper"]


def _choose(models: list[str], suggested: str) -> str:
    models = sorted(models, key=lambda model: (model != suggested, bool(CANNOT_CHAT.search(model))))
    numbered = {str(number): model for number, model in enumerate(models, 1)}
    for number, model in list(numbered.items())[:MAX_LISTED]:
        typer.echo(f"  {number}. {model}")
    if len(models) > MAX_LISTED:
        typer.echo(f"  and {len(models) - MAX_LISTED} more. Type a part of a name to find one.")
    while True:
        answer = typed("Model, by number or name (Enter for 1)" if models else "The model's name")
        if not models and not answer:
            raise CrewlineError("No model was named. Check the address, which usually ends in /v1.")
        answer = numbered.get(answer or "1", answer)
        if not models or answer in models or f"{answer}:latest" in models:
            return answer
        alike = [f"  {number}. {model}" for number, model in numbered.items() if answer.lower() in model.lower()]
        is_search = alike and not answer.isdecimal()
        typer.echo("\n".join(alike[:MAX_LISTED]) if is_search else "✗ The server has no such model.")
