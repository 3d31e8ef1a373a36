"""The questions of the first run. Each answer is tried at once, and saved as soon as it works."""

import os
import re

import typer

from orchestrator.chat import frontend
from orchestrator.cli.commands.setup import model_question, program_offer, search
from orchestrator.cli.commands.setup.questions import BOT_TOKEN, ask, keep, optional, settings_with, typed
from orchestrator.protocol.amounts import money_text
from orchestrator.protocol.currencies import USD
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import listed
from orchestrator.settings import proxies, save
from orchestrator.settings.load import Settings, load
from orchestrator.settings.services import SERVICES

TOKEN = "TELEGRAM_BOT_TOKEN"
# The monthly limits that are suggested, as days at the daily limit.
DAYS_OF_PAYMENTS, DAYS_OF_MODELS = 3, 10
MICROS_A_CENT = 10_000


def interview(*, again: bool) -> None:
    """Ask for what is missing, or with `again` for everything."""
    proxies.check()
    settings = settings_with()
    typer.echo(f"Setting up Crewline in {settings.home}. Tokens and keys stay hidden as you type or paste them.")
    if again or not settings.telegram:
        typer.echo("\nTo make a Telegram bot, send /newbot to https://t.me/BotFather and copy the token that it gives.")
        ask("Bot token", "keeps the present one" if settings.telegram else "skips it, for the console", _take_token)
    typer.echo(f"\nAgents need a model. Crewline knows {listed(service.name for service in SERVICES.values())}.")
    typer.echo("Paste a key, or type one of those names or a server's address. That stays hidden too.")
    if programs := program_offer.installed(settings):
        typer.echo(
            f"You need none for {listed(known.title for known in programs)}: the offer comes after this question."
        )
    enter = "keeps the present team" if settings.config.agents else "skips it"
    ask("Model key or server address", enter, model_question.take)
    model_question.write_team_down(settings_with())
    with optional():
        for known, path in programs.items():
            program_offer.offer(known, path)
        if (settings := settings_with()).config.agents:
            _ask_limits(settings)
            search.ask()
    typer.echo()


def _take_token(answer: str) -> None:
    if not (found := BOT_TOKEN.search(answer)):
        raise CrewlineError("That is not a bot token. Copy all of it from @BotFather, as in 123456789:AAE…")
    faults: list[str] = []
    settings = load({**os.environ, TOKEN: found[0]}, faults)
    if not settings.telegram:
        raise CrewlineError(faults[-1])
    for name in filter(None, (guide.identify(settings) for guide in frontend.guides())):
        typer.echo(f"✓ The bot is {name}.")
    keep(settings, TOKEN, found[0])


def _ask_limits(settings: Settings) -> None:
    money, budget = settings.config.money, settings.config.budget
    typer.echo('\nTwo limits hold over any 30 days; past them, you are asked. Give an amount, or "none".')
    cents = money.daily_unattended * DAYS_OF_PAYMENTS if money.monthly_unattended is None else money.monthly_unattended
    _ask_limit(settings, ("money", "monthly_unattended"), "Payments without your approval", cents, money.currency)
    micros = budget.daily * DAYS_OF_MODELS if budget.monthly is None else budget.monthly
    _ask_limit(settings, ("budget", "monthly"), "Cost of the models", micros // MICROS_A_CENT, USD)
    typer.echo(f"  Saved in {settings.home / 'crewline.toml'}.")


def _ask_limit(settings: Settings, key: tuple[str, ...], question: str, suggested: int, currency: str) -> None:
    while True:
        answer = typed(f"{question} (Enter for {money_text(suggested, currency)})")
        if not answer:
            value: object = suggested / 100 if suggested % 100 else suggested // 100
        else:
            value = int(answer) if re.fullmatch("[0-9]{1,12}", answer) else answer
        try:
            return save.change_settings(settings.home, {key: None if answer.lower() == "none" else value})
        except CrewlineError as error:
            if not answer:  # no answer would do better
                raise
            typer.echo(f"✗ {str(error).removeprefix(save.NOT_CHANGED)}")
