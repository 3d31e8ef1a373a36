"""The owner's calls from a command: straight to the database, or over HTTP with CREWLINE_URL and the owner token."""

import inspect
import os
from functools import cache
from typing import Any, ParamSpec, TypeVar, cast

import typer
from pydantic import TypeAdapter

from orchestrator.cli.remote import Remote
from orchestrator.gateways.operations.owner import route
from orchestrator.ledger.owner.table import Asker, Effect, OnDisk, Operation
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.ledger.upkeep import shared_rules
from orchestrator.protocol.errors import CrewlineError
from orchestrator.service import home
from orchestrator.settings.load import Settings, load
from orchestrator.store.tx import Tx

P = ParamSpec("P")
T = TypeVar("T")
SHOW_THE_ROSTER = ("list_agents", "list_projects")  # these only look, but at what the settings say now
BRAKES = ("pause", "read_only")
NAME_NOBODY = ("add_task", "add_schedule", "delete_note")  # like a look, these work with an outdated owner token


def ask(operation: Operation[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    given = inspect.signature(operation.function).bind(None, None, *args, **kwargs).arguments
    settings, given = load(), dict(list(given.items())[2:])
    if url := remote_url(settings):
        entry, token = route(operation), os.environ[home.OWNER_TOKEN].strip()
        answer = Remote(url, token).send(entry, "", given | {"project": settings.project})
        return cast(T, TypeAdapter(operation.result).validate_python(answer))
    if "CREWLINE_URL" in settings.env:
        _warn_once(f"Without {home.OWNER_TOKEN}, this acts on {settings.home} and not on CREWLINE_URL.")
    cleaned: dict[str, Any] = {  # a check must run as it was written
        name: settings.redact(value) if isinstance(value, str) and name != "check" else value
        for name, value in given.items()
    }

    def act(tx: Tx) -> T:
        _mind_half_an_address(tx, settings, operation)
        return cast(Operation[..., T], operation)(tx, Asker(_sender(tx, operation), settings.project), **cleaned)

    with home.opened(settings) as (_, database):
        if operation.effect is not Effect.LOOK or operation.name in SHOW_THE_ROSTER:
            database.write(home.enrol, settings)
        return database.read(act) if operation.effect is Effect.LOOK else database.write(act)


def ask_disk(operation: Operation[P, OnDisk[T]], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Ask for what is read from the disk. Over HTTP the service has done that."""
    found: OnDisk[T] | T = ask(operation, *args, **kwargs)
    return found(load()) if isinstance(found, OnDisk) else found


def remote_url(settings: Settings) -> str | None:
    return settings.env.get("CREWLINE_URL") if os.environ.get(home.OWNER_TOKEN, "").strip() else None


def service_url(settings: Settings) -> str:
    """The address of the Crewline that the owner's commands act on."""
    return (remote_url(settings) or settings.config.http.address(settings.port)).rstrip("/")


def _mind_half_an_address(tx: Tx, settings: Settings, operation: Operation[..., Any]) -> None:
    """With only one of the two variables a command acts here. Where there is no team, a pause would stop nothing."""
    if settings.agents_from_file or shared_rules.RULES.get(tx) is not None:  # which a service publishes as it starts
        return
    if "CREWLINE_URL" in settings.env and operation.name in BRAKES:
        raise CrewlineError("Crewline has never run there, so nothing was stopped. Set both variables.")
    if "CREWLINE_URL" not in settings.env and os.environ.get(home.OWNER_TOKEN, "").strip():
        _warn_once(f"Without CREWLINE_URL, this acts on {settings.home}, where Crewline has never run.")


@cache
def _warn_once(text: str) -> None:
    typer.echo(text, err=True)


def _sender(tx: Tx, operation: Operation[..., Any]) -> Sender:
    try:
        return home.sender_in(tx)
    except CrewlineError as error:
        if operation.effect is Effect.LOOK or operation.name in NAME_NOBODY:
            return Sender("a script", Rank.SCRIPT, str(error))
        raise
