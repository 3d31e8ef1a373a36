"""How set-up asks, tries an answer and keeps it."""

import getpass
import os
import re
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from itertools import count

import typer

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings import save
from orchestrator.settings.fields import http_url
from orchestrator.settings.load import Settings, load

BOT_TOKEN = re.compile(r"\d{5,}:[\w-]{20,}", re.ASCII)


def ask(question: str, enter: str, take: Callable[[str], None]) -> None:
    """Ask until `take` accepts an answer, or there is none."""
    while answer := hidden(f"{question} (Enter {enter}): "):
        try:
            return take(answer)
        except CrewlineError as error:
            typer.echo(f"✗ {error}")
    return None


def hidden(question: str) -> str:
    """The answer, without what is often copied along with it."""
    try:
        answer = getpass.getpass(question)
    except (EOFError, KeyboardInterrupt):
        raise typer.Abort from None
    except UnicodeError:
        return "?"
    return re.sub(r"^(export\s+)?[A-Z_]+(KEY|TOKEN|URL)\s*=", "", answer.strip()).strip(" \"'“”‘’`\u200b\ufeff")


def settings_with(**values: str) -> Settings:
    """The settings as they would be with these values. What is wrong elsewhere must not stop the cure."""
    return load({**os.environ, **values}, faults=[])


def keep(settings: Settings, name: str, value: str) -> None:
    save.save_variable(settings.home, name, value)
    typer.echo(f"  Saved as {name} in {settings.home / '.env'}.")
    if os.environ.get(name, "").strip() not in ("", value):
        typer.echo(f"  The environment has another {name}, which wins until you unset it.")


def typed(question: str) -> str:
    return str(typer.prompt(question, default="", show_default=False)).strip()


def as_url(address: str) -> str:
    """An address that was typed, with http:// before it unless it has a scheme."""
    try:
        return http_url(address if "://" in address else f"http://{address}")
    except ValueError as error:
        raise CrewlineError(f"That {error}.") from None


def unused(stem: str, taken: Container[str]) -> str:
    """The first of `stem`, `stem2`, `stem3`… that is free."""
    return next(name for number in count(1) if (name := f"{stem}{number if number > 1 else ''}") not in taken)


@contextmanager
def optional() -> Iterator[None]:
    """Questions that need no answer. Once the input ends, the rest of them are left out, and change nothing."""
    try:
        yield
    except typer.Abort as abort:
        if not isinstance(abort.__context__, EOFError):
            raise
        typer.echo("\nThe input has ended, so the rest stays as it is. `crewline setup` asks again.")
