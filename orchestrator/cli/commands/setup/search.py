"""Set-up's question about searching the web, and the doctor's trial of it."""

import asyncio
import re

import typer

from orchestrator.agents.tools import registry
from orchestrator.agents.tools.web import search
from orchestrator.chat.frontend import Grade, Result
from orchestrator.cli.commands.setup import grants
from orchestrator.cli.commands.setup.questions import as_url, hidden, keep, settings_with, typed
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import listed
from orchestrator.settings import prices, save
from orchestrator.settings.load import Settings
from orchestrator.settings.search import SearchConfig

TOOL = "web_search"
ADDRESS = re.compile(r"\w+://.*|localhost(:\d+)?(/.*)?|\S+[.:]\S+", re.IGNORECASE)
TRIAL = "weather"


def ask() -> None:
    typer.echo("\nAgents can search the web. Models of Anthropic and OpenAI do it themselves, at $0.01 a search: type")
    typer.echo('"yes". For other models, type "brave", "tavily" or the address of a SearXNG.')
    while (answer := typed("Web search (Enter skips it)")).lower() not in ("", "n", "no"):
        try:
            return _take(answer)
        except CrewlineError as error:
            typer.echo(f"✗ {str(error).removeprefix(save.NOT_CHANGED)}")
    return None


def examine(settings: Settings) -> Result:
    config = settings.config
    users = [name for name in config.agents if registry.is_granted(config, name, search.search_web.spec.name)]
    if not config.search.service:
        return Grade.OK, f"{listed(users)} can search, at the model's provider. That was not tried."
    if not users:
        return Grade.WARN, f'No agent uses {config.search.engine.name}. Add "{TOOL}" to an agent\'s tools.'
    _try(settings)
    return Grade.OK, f"{config.search.engine.name} answers. {listed(users)} can search."


def _take(answer: str) -> None:
    if answer.lower() in ("brave", "tavily"):
        _take_service(SearchConfig.model_validate({"service": answer.lower()}))
    elif ADDRESS.fullmatch(answer):
        _take_service(SearchConfig(service="searxng", url=as_url(answer)))
    elif answer.lower() not in ("y", "yes"):
        raise CrewlineError('Type "yes", "brave", "tavily", or an address such as localhost:8888. A key comes later.')
    settings = settings_with()
    wanting = {name: settings.config.agents[name] for name in grants.on_the_web(settings)}
    trying = {name: agent.model_copy(update={"tools": (TOOL,)}) for name, agent in wanting.items()}
    if not (able := [name for name, agent in trying.items() if not prices.search_fault(agent, settings.config)]):
        raise CrewlineError("No agent that may read pages has a model with a search of its own. Name a service.")
    save.change_settings(settings.home, grants.of(settings, TOOL, able))
    typer.echo(f"✓ {listed(able)} can search the web.")


def _take_service(wanted: SearchConfig) -> None:
    settings, key = settings_with(), ""
    if wanted.service == settings.config.search.service and wanted.key_variable:
        wanted = settings.config.search
    if variable := wanted.key_variable:
        typer.echo(f"  {wanted.engine.name} gives out keys at {wanted.engine.key_page}")
        present = settings.env.get(variable, "")
        key = hidden(f"The key{' (Enter keeps the present one)' if present else ''}: ") or present
        settings = settings_with(**{variable: key})
    _try(settings.under(settings.config.model_copy(update={"search": wanted})))
    if key:
        keep(settings, variable, key)
        typer.echo(f"  Agents search there at most {wanted.per_day} times a day (search.per_day).")
    save.change_settings(settings.home, {("search",): wanted.model_dump(exclude={"per_day"})})


def _try(settings: Settings) -> None:
    search.check(settings)
    asyncio.run(search.find(settings, TRIAL))
