"""`crewline schedule …`"""

from datetime import UTC, datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from orchestrator.chat.cards import schedule_card
from orchestrator.cli.output import AsJson, print_rows
from orchestrator.cli.owner import ask
from orchestrator.ledger.owner import control, scheduling
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.times import parse_when
from orchestrator.settings.config import Config

app = typer.Typer(help="Work with schedules.", no_args_is_help=True)
When = Annotated[str, typer.Argument(help='Cron, an interval or a time, such as "every weekday at 9am".')]
Number = Annotated[str, typer.Argument(help="The schedule's number.")]
Page = Annotated[str | None, typer.Option(help='Give the task only when this page has changed; "off" ends that.')]
Spend = Annotated[bool | None, typer.Option(help="Whether a watch's jobs may pay within the tiers.")]


@app.command()
def add(
    when: When,
    text: Annotated[list[str], typer.Argument(help="What to do. It may start with missed=skip and quiet=yes.")],
    to: Annotated[str | None, typer.Option(help="The agent; by default the lead.")] = None,
    watch: Page = None,
    spend: Spend = None,
) -> None:
    """Give a task on a schedule."""
    _print_card(ask(scheduling.add_schedule, when, " ".join(text), to, watch=watch, spend=spend), "added")


@app.command()
def remind(
    when: Annotated[str, typer.Argument(help='A time, such as "Friday" or "every Monday at 9am".')],
    text: Annotated[list[str], typer.Argument(help="What to remind you of.")],
) -> None:
    """Have a reminder sent to the chat."""
    _print_card(ask(scheduling.remind, when, " ".join(text)), "added")


@app.command()
def change(
    number: Number,
    when: Annotated[str | None, typer.Option(help='New times. A time alone, such as "9:30", keeps the days.')] = None,
    text: Annotated[str | None, typer.Option(help="A new text.")] = None,
    quiet: Annotated[bool | None, typer.Option(help="Whether it is silent when it has nothing to report.")] = None,
    watch: Page = None,
    spend: Spend = None,
) -> None:
    """Move or reword a schedule or a reminder."""
    _print_card(ask(scheduling.change_schedule, number, when, text, quiet, watch=watch, spend=spend), "changed")


def _print_card(schedule: scheduling.ScheduleView, remark: str) -> None:
    card = schedule_card.draw(schedule, remark)
    typer.echo(f"{card.title}\n{card.text}")


@app.command("list")
def list_schedules(as_json: AsJson = False) -> None:
    """List the schedules and reminders."""
    found = ask(scheduling.list_schedules)
    rows = [
        {"id": one.id, "when": one.when, "agent": one.agent, "paused": one.paused}
        | {"next": next(iter(one.upcoming), None), "misses": one.misses, "text": one.text, "reminder": one.reminder}
        | ({"watch": one.watch, "spend": one.spend} if any(other.watch for other in found) else {})
        for one in found
    ]
    print_rows(rows, "No schedules yet.", as_json=as_json)


@app.command()
def pause(number: Number) -> None:
    """Stop a schedule for now."""
    typer.echo(f"{schedule_card.name(ask(scheduling.change_schedule, number, paused=True))} is paused.")


@app.command()
def resume(number: Number) -> None:
    """Let a paused schedule run again."""
    typer.echo(f"{schedule_card.name(ask(scheduling.change_schedule, number, paused=False))} is resumed.")


@app.command()
def run(number: Number) -> None:
    """Run a schedule now, once."""
    task = ask(scheduling.run_schedule, number)
    typer.echo(f"{task.assignee} has {task.name}." if task else scheduling.LOOKS_NOW)


@app.command()
def delete(number: Number) -> None:
    """Delete a schedule."""
    typer.echo(f"{schedule_card.name(ask(scheduling.change_schedule, number, delete=True))} is deleted.")


@app.command()
def preview(
    when: When,
    tz: Annotated[str | None, typer.Option(help="The time zone; by default the configured one.")] = None,
    after: Annotated[str | None, typer.Option(help="An ISO time; by default now.")] = None,
    count: Annotated[int, typer.Option(min=1, max=1000)] = 3,
) -> None:
    """Print when a schedule would fire."""
    zone = ZoneInfo(Config.model_validate({"timezone": tz}).timezone if tz else ask(control.show_preferences).timezone)
    try:
        start = datetime.fromisoformat(after) if after else datetime.now(UTC).replace(microsecond=0)
        moment = (start if start.tzinfo else start.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise CrewlineError("--after must be an ISO time, such as 2027-03-28T00:00:00+01:00.") from None
    schedule = parse_when(when, zone, moment)
    for _ in range(count):
        if (due := schedule.after(moment, zone)) is None:
            return
        typer.echo(due.astimezone(zone).isoformat())
        moment = due
