"""The commands. Whatever is heavy is imported by the command that needs it."""

import asyncio
import logging
import os
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import typer

from orchestrator.cli.commands import (
    agent,
    browser,
    folder,
    install,
    log,
    money,
    network,
    notes,
    project,
    roster,
    schedule,
    skill,
    storage,
    task,
)
from orchestrator.ledger.team.authority import Rank
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import lower
from orchestrator.service import home, logs
from orchestrator.settings.load import Settings, load

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(task.app, name="task")
app.add_typer(schedule.app, name="schedule")
app.add_typer(skill.app, name="skill")
app.add_typer(notes.app, name="notes")
app.add_typer(money.app)
app.add_typer(agent.app)
app.add_typer(roster.app)
app.add_typer(project.app)
app.add_typer(log.app)
app.add_typer(folder.app, name="folder")
app.add_typer(network.app, name="network")
app.add_typer(storage.app)
app.add_typer(browser.app, name="browser")
app.add_typer(install.app, name="service")


@app.callback(invoke_without_command=True)
def start(
    context: typer.Context,
    project: Annotated[str, typer.Option(help="The project to act on, if you have several.")] = "",
) -> None:
    """Run a team of AI agents from a Telegram group. With no command: set up, then run or open the console."""
    if project:
        os.environ["CREWLINE_PROJECT"] = project
    if context.invoked_subcommand:
        return
    settings = load()
    if not settings.config.agents and home.at_terminal():
        from orchestrator.cli.commands.setup.interview import interview

        interview(again=False)
        settings = load()
    if not settings.config.agents:
        no_key = f"No model key is set. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, here or in {settings.home / '.env'}."
        if not home.at_terminal():
            raise CrewlineError(f"{no_key} The demo needs no key: `crewline demo`, or `make demo` in a checkout.")
        typer.echo(no_key)
        if typer.confirm("Run the demo, which needs no key?", default=True):
            demo()
            typer.echo(f"\n{no_key}")
    elif settings.telegram:
        run()
    else:
        typer.echo("No bot is set up, so this is the console. `crewline setup` connects Telegram.")
        console()


@app.command()
def run(debug: Annotated[bool, typer.Option("--debug", help="Log every request.")] = False) -> None:
    """Run the service, with or without Telegram."""
    from orchestrator.service import loops

    settings, frontends = _checked(logging.DEBUG if debug else logging.INFO), loops.installed_frontends()
    loops.keep_running(settings, lambda latest, database, guard: loops.serve(latest, database, frontends, guard=guard))


@app.command()
def worker(
    agent: Annotated[list[str] | None, typer.Option(help="Run only this agent. It can be repeated.")] = None,
    same_folder: Annotated[bool, typer.Option("--same-folder", help="The workspace is the service's own.")] = False,
) -> None:
    """Add capacity from any machine that reaches the service's Postgres."""
    from orchestrator.service import loops

    only = [lower(name) for name in agent or ()]
    settings = _checked(logging.INFO, only)
    loops.keep_running(settings, partial(loops.work, only=only, same_folder=same_folder))


@app.command()
def console() -> None:
    """The chat's commands and cards, in this terminal."""
    from orchestrator.cli.console import ConsoleFrontEnd
    from orchestrator.service import loops

    with home.opened(_checked(logging.WARNING)) as (settings, database):
        frontend = partial(ConsoleFrontEnd, home.sender(database))
        asyncio.run(loops.serve(settings, database, [frontend], interactive=True))


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True}, add_help_option=False)
def chat(context: typer.Context) -> None:
    """Rooms for agents: join, say, read, wait, who, log, leave, rooms, clean."""
    from orchestrator.cli.commands import chat

    raise typer.Exit(chat.run(context.args))


@app.command()
def demo(board: Annotated[bool, typer.Option("--board", help="Show the web board instead.")] = False) -> None:
    """Watch a takeover and all three spending tiers, with scripted agents and no keys."""
    if board:
        from orchestrator.cli.commands.demo.on_board import run_demo
    else:
        from orchestrator.cli.commands.demo.in_terminal import run_demo

    run_demo()


@app.command()
def setup() -> None:
    """Ask for the bot token and a model, try them, and save them."""
    from orchestrator.cli.commands.setup.interview import interview

    if not home.at_terminal():
        raise CrewlineError(
            "`crewline setup` asks questions, so it needs a terminal. Without one, set TELEGRAM_BOT_TOKEN and "
            "ANTHROPIC_API_KEY or OPENAI_API_KEY, and run `crewline run`."
        )
    interview(again=True)
    load()
    typer.echo("Run `crewline` to start, or restart it if it is running. `crewline doctor` checks everything.")


@app.command()
def pair() -> None:
    """Print a new pairing link. Whoever opens it becomes the owner, in place of any who paired before."""
    from orchestrator.chat.frontend import guides

    with home.opened() as (settings, database):
        if home.sender(database).rank < Rank.OWNER:
            raise CrewlineError(f"A pairing link makes an owner, so it needs a terminal or {home.OWNER_TOKEN}.")
        invitations = [text for guide in guides() if (text := guide.invite(settings, database))]
    if not invitations:
        raise CrewlineError("There is no bot to pair with. Run: crewline setup")
    typer.echo("\n".join([*invitations, "The bot answers while Crewline is running."]))


@app.command()
def board(sign_out: Annotated[bool, typer.Option("--sign-out", help="End every session and link.")] = False) -> None:
    """Print a link that signs you in to the web board. It works once."""
    from orchestrator.cli.owner import ask, remote_url, service_url
    from orchestrator.ledger.owner.credentials import sign_in

    if sign_out:
        typer.echo(ask(sign_in.end_board_sessions))
        return
    settings = load()
    if not (remote_url(settings) or settings.config.http.enabled):
        raise CrewlineError("The board is off, since http.enabled is false in crewline.toml.")
    typer.echo(service_url(settings) + ask(sign_in.make_board_link))
    typer.echo("It works once, within 10 minutes, while Crewline is running.", err=True)


@app.command()
def doctor() -> None:
    """Check the whole installation, and give the cure for whatever is wrong."""
    from orchestrator.cli.commands.doctor import run_doctor

    if not run_doctor():
        raise typer.Exit(1)


def _checked(log_level: int, only: Sequence[str] = ()) -> Settings:
    from orchestrator.service import preflight

    settings = load()
    logs.set_up(settings, log_level, as_service=log_level <= logging.INFO)
    preflight.check_settings(settings, only)
    return settings
