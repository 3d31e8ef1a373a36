"""`crewline doctor`: every check runs, whatever the ones before it found."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

import typer
from sqlalchemy import make_url

from orchestrator.agents import checkouts
from orchestrator.agents.host import agent_code, sandbox
from orchestrator.agents.providers import catalog, connect, ollama
from orchestrator.agents.providers.endpoint import find_endpoint
from orchestrator.agents.tools.web import playwright
from orchestrator.chat import frontend
from orchestrator.chat.frontend import Finding, Grade, Result
from orchestrator.cli.commands.setup import browser, search
from orchestrator.gateways import discord
from orchestrator.ledger.journal import outbox
from orchestrator.ledger.money import worst_case
from orchestrator.ledger.owner import skills
from orchestrator.ledger.schedules import schedules
from orchestrator.ledger.team import days, roster, state
from orchestrator.ledger.upkeep import stray_projects
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import DEFAULT_PROJECT
from orchestrator.protocol.text import one_line
from orchestrator.service import home, preflight
from orchestrator.settings.load import Settings, load
from orchestrator.settings.prices import can_search
from orchestrator.settings.skills import library
from orchestrator.store import schema as db
from orchestrator.store.database import Database, cause
from orchestrator.store.repos.copies import Source

MEGABYTE = 1024 * 1024
DISK_FAILS_BELOW, DISK_WARNS_BELOW = 100 * MEGABYTE, 1000 * MEGABYTE
SCRIPTS = (".py", ".sh", ".js", ".rb", ".pl")
COLOURS = {Grade.OK: "green", Grade.WARN: "yellow", Grade.FAIL: "red"}


def run_doctor() -> bool:
    """Print the findings as they come. True if none is a failure."""
    faults: list[str] = []
    settings, failures = load(faults=faults), 0
    for finding in _findings(settings, faults):
        grade = typer.style(finding.grade.ljust(4), fg=COLOURS[finding.grade])
        typer.echo(f"{grade}  {finding.subject:<14}  {one_line(settings.redact(finding.text), 1000)}")
        failures += finding.grade is Grade.FAIL
    typer.echo(f"\n{failures} {'check' if failures == 1 else 'checks'} failed." if failures else "\nNo check failed.")
    return not failures


def _findings(settings: Settings, faults: list[str]) -> Iterator[Finding]:
    yield from (Finding("settings", Grade.FAIL, fault) for fault in faults)
    if not faults:
        yield _graded("settings", partial(_settings, settings))
    with ExitStack() as stack:
        database: Database | None = None
        try:
            _, database = stack.enter_context(home.opened(settings))
        except CrewlineError as error:
            yield Finding("database", Grade.FAIL, str(error))
        else:
            yield (opened := _graded("database", partial(_database, settings, database)))
            database = None if opened.grade is Grade.FAIL else database
        for guide in frontend.guides():
            yield from _contained("chat", partial(guide.examine, settings, database))
        if not settings.config.agents and not faults:
            yield Finding("agents", Grade.FAIL, f"{roster.NO_AGENTS} Or run: crewline setup")
        for name in settings.config.agents:
            yield _graded(f"agent {name}", partial(_agent, settings, name))
        if not any(fault.startswith("crewline.toml") for fault in faults):  # else these would judge the defaults
            yield _graded("payments", partial(_payments, settings))
            if database and settings.config.agents:
                yield _graded("schedules", partial(_schedules, database))
            if database:
                yield from _contained("worst case", partial(_limits, database))
            yield _graded("time zone", partial(_time_zone, settings, database))
        if database and "DISCORD_BOT_TOKEN" in settings.env:
            yield _graded("Discord", partial(_discord, settings, database))
        yield _graded("sandbox", partial(_sandbox, settings))
        for name in settings.config.repos:
            yield _graded(f"repo {name}", partial(_repo, settings, name))
        yield from _skills(settings)
        yield from _web(settings)
        yield _graded("disk", partial(_disk, settings))


def _contained(subject: str, check: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
    """What a check finds. One that breaks off is a failure, and stops no other."""
    try:
        yield from check()
    except Exception as error:
        broken = f"The check broke off ({type(error).__name__}: {cause(error)}). Check its settings and permissions."
        yield Finding(subject, Grade.FAIL, str(error) if isinstance(error, CrewlineError) else broken)


def _graded(subject: str, check: Callable[[], Result]) -> Finding:
    [finding] = _contained(subject, lambda: [Finding(subject, *check())])
    return finding


def _settings(settings: Settings) -> Result:
    preflight.check_parts(settings)
    if (file := settings.home / ".env").exists() and file.stat().st_mode & 0o077:
        return Grade.WARN, f"Other users may be able to read your secrets. Run: chmod 600 {file}"
    return Grade.OK, f"Read from {settings.home} and the environment."


def _database(settings: Settings, database: Database) -> Result:
    database.write(state.text("doctor").put, None)  # changes nothing, but needs the right to write
    if stuck := database.read(outbox.troubled):
        return Grade.WARN, f"Undelivered messages: {len(stuck)} ({stuck[-1].error}). Check that the bot may write."
    url = make_url(settings.database_url)
    return Grade.OK, f"{url.database}{f' at {url.host}' if url.host else ''} is up to date and can be written."


def _agent(settings: Settings, name: str) -> Result:
    agent = settings.config.agents[name]
    connect.check(name, agent, settings)
    if agent.model:
        works, endpoint = catalog.try_model(name, agent, settings), find_endpoint(name, agent, settings)
        size = ollama.context_size(endpoint) if agent.base_url and not agent.api_key_env else None
        if size and size < agent.context_tokens + agent.max_tokens:
            fitting = " and ".join(f"{key} = {value}" for key, value in ollama.limits(size).items())
            return Grade.WARN, f"{works} But its context is only {size:,} tokens. {ollama.CURE} Or set {fitting}."
        return Grade.OK, works
    return Grade.OK, f"{agent.command[0]} is installed. It was not run." if agent.command else "It joins from outside."


def _payments(settings: Settings) -> Result:
    money = settings.config.money
    if not money.command:
        return Grade.OK, "No money.command is set, so an approved spend comes to you to pay by hand."
    agent_code.check_payment_command(settings)
    program, *arguments = money.command
    wanted = str(settings.home / program) if "/" in program else program
    if not shutil.which(wanted, path=settings.env.get("PATH", os.defpath)):
        return Grade.FAIL, f"{wanted} is missing or not executable. Correct money.command, or chmod +x the file."
    if arguments and arguments[0].endswith(SCRIPTS) and not (script := settings.home / arguments[0]).exists():
        return Grade.FAIL, f"{script} is missing. Correct money.command, whose paths start from {settings.home}."
    if unset := [name for name in money.env if name not in settings.env]:
        return Grade.FAIL, f"money.env names what is not set. Add {', '.join(unset)} to {settings.home / '.env'}."
    return Grade.OK, f"{program} is installed. It was not run."


def _schedules(database: Database) -> Result:
    found = database.read(lambda tx: [schedules.orphans(tx, project.name) for project in db.projects.all(tx)])
    if not (orphaned := [group for project in found for group in project.items()]):
        return Grade.OK, "None is without its agent."
    grade = Grade.WARN if all(schedule.paused for _, group in orphaned for schedule in group) else Grade.FAIL
    return grade, " ".join(schedules.orphans_text(*group) for group in orphaned)


def _limits(database: Database) -> Iterator[Finding]:
    worst, warnings = database.read(worst_case.of), database.read(stray_projects.warnings)
    yield from (Finding("projects", Grade.WARN, warning) for warning in warnings)
    advice = f" To cap a month, set {' and '.join(worst.unset)} in crewline.toml." if worst.unset else ""
    yield Finding("worst case", Grade.OK, worst.text + advice)


def _time_zone(settings: Settings, database: Database | None) -> Result:
    zone = database.read(days.zone) if database else ZoneInfo(settings.config.timezone)
    now = datetime.now(UTC).astimezone(zone)
    return Grade.OK, f"{zone.key}, where it is {now:%a %H:%M}. If that is wrong, send /timezone and yours in the chat."


def _discord(settings: Settings, database: Database) -> Result:
    discord.check(settings)
    from orchestrator.gateways.discord import client

    channels = list(database.read(client.cursors))
    asyncio.run(client.examine(settings, channels))
    if not channels:
        return Grade.OK, "The token works. No channel yet."
    return Grade.OK, f"The bot can read and write in {', '.join(channels)}."


def _sandbox(settings: Settings) -> Result:
    needing = [name for name, agent in settings.config.agents.items() if agent.sandbox]
    if not needing and not settings.config.shell.sandbox:
        return Grade.OK, "shell.sandbox is false, so each shell command asks the owner."
    if sandbox.available():
        return Grade.OK, "bubblewrap works."
    cure = sandbox.cure()
    if needing:
        return Grade.FAIL, f"There is none, but agents.{needing[0]}.sandbox needs one. {cure}"
    return Grade.WARN, f"There is none, so each shell command asks the owner. {cure}"


def _repo(settings: Settings, name: str) -> Result:
    checkouts.require_out_of_reach(source := Source(settings, name))
    where = f"Tasks start from {source.target()} in {source.address}"
    return Grade.OK, f"{where}. " + ("Nothing was pushed as a trial." if source.remote() else "It has no remote.")


def _skills(settings: Settings) -> Iterator[Finding]:
    if (root := library.root(settings)).exists() and not (root.is_dir() and os.access(root, os.R_OK | os.X_OK)):
        yield Finding("skills", Grade.FAIL, f"{root} is no folder that Crewline may read. Check its owner and rights.")
    elif found := skills.views(settings):
        yield from (Finding("skills", Grade.WARN, f"{one.name}: {one.remark}") for one in found if one.remark)
        ready = sum(not (one.fault or one.lacks) for one in found)
        yield Finding("skills", Grade.OK, f"{ready} of {len(found)} have all that they ask for. None was run.")


def _web(settings: Settings) -> Iterator[Finding]:
    if settings.config.search.service or any(map(can_search, settings.config.agents.values())):
        yield _graded("search", partial(search.examine, settings))
    for name, server in settings.config.mcp.items():
        if playwright.is_started_by(server.command):
            yield _graded("browser", partial(browser.examine, settings, name))


def _disk(settings: Settings) -> Result:
    folders: tuple[Path, ...] = (settings.home, settings.of(DEFAULT_PROJECT).workspace)
    for folder in folders:
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            return Grade.FAIL, f"{folder} cannot be written ({error.strerror}). Check its owner and CREWLINE_HOME."
    free = min(shutil.disk_usage(folder).free for folder in folders)
    text = f"{free // MEGABYTE:,} MB are free."
    if free >= DISK_WARNS_BELOW:
        return Grade.OK, text
    return Grade.FAIL if free < DISK_FAILS_BELOW else Grade.WARN, f"{text} Make room, starting in {settings.workspace}."
