"""`crewline schedule …`"""

from datetime import UTC, datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from orchestrator.chat.cards import schedule_card
from orchestrator.cli.output import AsJson, print_rows
from orchestrator.ledger.schedules import schedules
from orchestrator.ledger.team import days, places
from orchestrator.ledger.work import tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.times import parse_when
from orchestrator.service import home
from orchestrator.settings.config import Config
from orchestrator.store import schema as db
from orchestrator.store.tx import Tx

app = typer.Typer(help="Work with schedules.", no_args_is_help=True)
When = Annotated[str, typer.Argument(help='Cron, an interval or a time, such as "every weekday at 9am".')]
Number = Annotated[str, typer.Argument(help="The schedule's number.")]


@app.command()
def add(
    when: When,
    text: Annotated[list[str], typer.Argument(help="What to do. It may start with missed=skip and quiet=yes.")],
    to: Annotated[str | None, typer.Option(help="The agent; by default the lead.")] = None,
) -> None:
    """Give a task on a schedule."""

    def keep(tx: Tx) -> str:
        timing, new = parse_when(when, days.zone(tx), tx.now), tasks.NewTask(settings.redact(" ".join(text)), to)
        card = schedule_card.draw(tx, schedules.add(tx, home.place(tx, settings), timing, new), "added")
        return f"{card.title}\n{card.text}"

    with home.opened() as (settings, database):
        typer.echo(database.write(keep))


@app.command("list")
def list_schedules(as_json: AsJson = False) -> None:
    """List the schedules."""

    def rows(tx: Tx) -> list[dict[str, object]]:
        zone, c = days.zone(tx), db.firings.c
        return [
            {
                "id": one.id,
                "when": one.spec,
                "agent": one.agent,
                "paused": one.paused,
                "next": one.deadline and one.deadline.astimezone(zone).replace(microsecond=0),
                "misses": db.firings.count(tx, c.schedule_id == one.id, c.missed),
                "text": one.text,
            }
            for one in schedules.active(tx, settings.project)
        ]

    with home.opened() as (settings, database):
        print_rows(database.read(rows), "No schedules yet.", as_json=as_json)


@app.command()
def pause(number: Number) -> None:
    """Stop a schedule for now."""
    _act(number, "pause")


@app.command()
def resume(number: Number) -> None:
    """Let a paused schedule run again."""
    _act(number, "resume")


@app.command()
def run(number: Number) -> None:
    """Run a schedule now, once."""
    _act(number, "run")


@app.command()
def delete(number: Number) -> None:
    """Delete a schedule."""
    _act(number, "delete")


def _act(number: str, action: str) -> None:
    with home.opened() as (settings, database):
        sender = home.sender(database)
        typer.echo(
            database.write(lambda tx: schedule_card.act(tx, places.home(tx, settings.project), sender, number, action))
        )


@app.command()
def preview(
    when: When,
    tz: Annotated[str | None, typer.Option(help="The time zone; by default the configured one.")] = None,
    after: Annotated[str | None, typer.Option(help="An ISO time; by default now.")] = None,
    count: Annotated[int, typer.Option(min=1, max=1000)] = 3,
) -> None:
    """Print when a schedule would fire."""
    if tz:
        zone = ZoneInfo(Config.model_validate({"timezone": tz}).timezone)
    else:
        with home.opened() as (_, database):
            zone = database.read(days.zone)
    try:
        start = datetime.fromisoformat(after) if after else datetime.now(UTC).replace(microsecond=0)
        moment: datetime | None = (start if start.tzinfo else start.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise CrewlineError("--after must be an ISO time, such as 2027-03-28T00:00:00+01:00.") from None
    assert moment is not None
    schedule = parse_when(when, zone, moment)
    for _ in range(count):
        if (moment := schedule.after(moment, zone)) is None:
            return
        typer.echo(moment.astimezone(zone).isoformat())
