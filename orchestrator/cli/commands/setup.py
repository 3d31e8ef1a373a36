"""The questions of the first run. Each answer is tried at once, and saved as soon as it works."""

import getpass
import os
import re
from collections.abc import Callable
from itertools import count
from urllib.parse import urlsplit

import typer

from orchestrator.agents.providers import catalog
from orchestrator.agents.providers.endpoint import Endpoint, find_endpoint
from orchestrator.chat import frontend
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings import save
from orchestrator.settings.config import AgentConfig, http_url
from orchestrator.settings.load import DEFAULT_MODELS, Settings, load

TOKEN = "TELEGRAM_BOT_TOKEN"
BOT_TOKEN = re.compile(r"\d{5,}:[\w-]{20,}", re.ASCII)
ADDRESS = re.compile(r"\w+://.*|localhost(/.*)?|([\w.-]+|\[[\da-f:]+\]):\d{1,5}(/.*)?", re.IGNORECASE)
MAX_LISTED = 40


def interview(*, again: bool) -> None:
    """Ask for what is missing, or with `again` for everything."""
    settings = _trial()
    typer.echo(f"Setting up Crewline in {settings.home}. What you type or paste stays hidden.")
    if again or not settings.telegram:
        typer.echo("\nTo make a Telegram bot, send /newbot to https://t.me/BotFather and copy the token that it gives.")
        _ask("Bot token", "keeps the present one" if settings.telegram else "skips it, for the console", _take_token)
    typer.echo("\nAgents need an Anthropic or OpenAI key, or a local server such as Ollama at localhost:11434.")
    _ask("Model key or server address", "keeps the present team" if settings.config.agents else "skips it", _take_model)
    typer.echo()


def _ask(question: str, enter: str, take: Callable[[str], None]) -> None:
    while answer := _hidden(f"{question} (Enter {enter}): "):
        try:
            return take(answer)
        except CrewlineError as error:
            typer.echo(f"✗ {error}")
    return None


def _hidden(question: str) -> str:
    """The answer, without what is often copied along with it."""
    try:
        answer = getpass.getpass(question)
    except (EOFError, KeyboardInterrupt):
        raise typer.Abort from None
    except UnicodeError:
        return "?"
    return re.sub(r"^(export\s+)?[A-Z_]+(KEY|TOKEN|URL)\s*=", "", answer.strip()).strip(" \"'“”‘’`\u200b\ufeff")


def _trial(**values: str) -> Settings:
    """The settings as they would be with these values. What is wrong elsewhere must not stop the cure."""
    return load({**os.environ, **values}, faults=[])


def _keep(settings: Settings, name: str, value: str) -> None:
    save.save_variable(settings.home, name, value)
    typer.echo(f"  Saved as {name} in {settings.home / '.env'}.")
    if os.environ.get(name, "").strip() not in ("", value):
        typer.echo(f"  The environment has another {name}, which wins until you unset it.")


def _take_token(answer: str) -> None:
    if not (found := BOT_TOKEN.search(answer)):
        raise CrewlineError("That is not a bot token. Copy all of it from @BotFather, as in 123456789:AAE…")
    faults: list[str] = []
    settings = load({**os.environ, TOKEN: found[0]}, faults)
    if not settings.telegram:
        raise CrewlineError(faults[-1])
    for name in filter(None, (guide.identify(settings) for guide in frontend.guides())):
        typer.echo(f"✓ The bot is {name}.")
    _keep(settings, TOKEN, found[0])


def _take_model(answer: str) -> None:
    if ADDRESS.fullmatch(answer):
        return _take_server(answer if "://" in answer else f"http://{answer}")
    if BOT_TOKEN.fullmatch(answer):
        raise CrewlineError("That is a bot token. A model key starts with sk-.")
    if answer.startswith("sk-") and not answer.startswith("sk-or-"):
        maker = "anthropic" if answer.startswith("sk-ant-") else "openai"
    else:  # a key must not be sent to a guess
        maker = _typed("Whose key is that, anthropic or openai? (Enter for neither)").lower()
    if (variable := f"{maker.upper()}_API_KEY") not in DEFAULT_MODELS:
        raise CrewlineError("For any other service, give its address first, as in https://example.com/v1.")
    settings = _trial(**{variable: answer})
    team = {name: agent for name, agent in settings.config.agents.items() if _uses(agent, maker)}
    name, agent = next(iter(team.items()), ("lead", AgentConfig(model=DEFAULT_MODELS[variable])))
    endpoint = find_endpoint(name, agent, settings)
    try:
        if (models := catalog.offered(endpoint)) is None:
            catalog.try_model(name, agent, settings)
    except catalog.KeyRefused:
        raise CrewlineError(f"{endpoint.host} refused that key. Copy all of it, or make a new one.") from None
    typer.echo(f"✓ {endpoint.host} accepts the key.")
    _keep(settings, variable, answer)
    if not team:
        typer.echo(f'  No agent uses it yet: give one model = "{agent.model}" in crewline.toml.')
    elif models is not None and endpoint.model not in models:
        typer.echo(f"  {endpoint.model} is not among its models. `crewline doctor` tries it, and names others.")
    return None


def _uses(agent: AgentConfig, maker: str) -> bool:
    return (agent.model or "").startswith(f"{maker}:") and not agent.api_key_env


def _take_server(address: str) -> None:
    try:
        url = http_url(address).rstrip("/").removesuffix("/chat/completions").removesuffix("/models")
    except ValueError as error:
        raise CrewlineError(f"That {error}.") from None
    table, settings, key = {"base_url": url if urlsplit(url).path else f"{url}/v1"}, _trial(), ""
    names = _new_names(settings)

    def endpoint() -> Endpoint:
        return find_endpoint(names[0], AgentConfig.model_validate({"model": "openai-chat:any", **table}), settings)

    try:
        models = catalog.offered(endpoint())
    except catalog.KeyRefused:
        table["api_key_env"] = _unused("MODEL_SERVER_KEY", lambda name: name in settings.env)
        key = _hidden(f"The key for {urlsplit(url).hostname}: ")
        settings = _trial(**{table["api_key_env"]: key})
        try:
            models = catalog.offered(endpoint())
        except catalog.KeyRefused:
            raise CrewlineError(
                "The server refused that key. Give its address again, and then the right key."
            ) from None
    if models == []:
        raise CrewlineError(f"{endpoint().host} has no models yet. Load one, as with `ollama pull`, and try again.")
    typer.echo(f"✓ {endpoint().host} answers." if models else f"{endpoint().host} does not list its models.")
    table = {"model": f"openai-chat:{_choose(models or [])}", **table}
    catalog.try_model(names[0], AgentConfig.model_validate(table), settings)
    if key:
        _keep(settings, table["api_key_env"], key)
    free = {"price": {"input": 0, "output": 0}} if endpoint().loopback and not key else {}
    save.change_settings(settings.home, {("agents", name): {**table, **free} for name in names})
    typer.echo(f"  Saved in {settings.home / 'crewline.toml'}, as the model of {' and '.join(names)}.")


def _new_names(settings: Settings) -> list[str]:
    """One more agent for a team that is written down, and else the usual pair."""
    if settings.agents_from_file:
        return [_unused("local", lambda name: name in settings.config.agents)]
    return ["lead", "helper"]


def _unused(stem: str, taken: Callable[[str], bool]) -> str:
    return next(name for number in count(1) if not taken(name := f"{stem}{number if number > 1 else ''}"))


def _choose(models: list[str]) -> str:
    models = sorted(models, key=lambda model: "embed" in model.lower())  # those cannot chat
    numbered = {str(number): model for number, model in enumerate(models[:MAX_LISTED], 1)}
    for number, model in numbered.items():
        typer.echo(f"  {number}. {model}")
    while True:
        answer = _typed("Model, by number or name (Enter for 1)" if models else "The model's name")
        if not models and not answer:
            raise CrewlineError("No model was named. Check the address, which usually ends in /v1.")
        answer = numbered.get(answer or "1", answer)
        if not models or answer in models or f"{answer}:latest" in models:
            return answer
        typer.echo("✗ The server has no such model.")


def _typed(question: str) -> str:
    return str(typer.prompt(question, default="", show_default=False)).strip()
