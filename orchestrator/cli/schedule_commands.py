"""`crewline schedule …`"""

from datetime import UTC, datetime
from typing import Annotated

import typer

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.times import parse_when
from orchestrator.settings.config import Config
from orchestrator.settings.load import load

app = typer.Typer(help="Work with schedules.", no_args_is_help=True)


@app.command()
def preview(
    when: Annotated[str, typer.Argument(help='Cron, an interval or a time, such as "every weekday at 9am".')],
    tz: Annotated[str | None, typer.Option(help="The time zone; by default the configured one.")] = None,
    after: Annotated[str | None, typer.Option(help="An ISO time; by default now.")] = None,
    count: Annotated[int, typer.Option(min=1, max=1000)] = 3,
) -> None:
    """Print when a schedule would fire."""
    zone = (Config.model_validate({"timezone": tz}) if tz else load().config).zone
    try:
        start = datetime.fromisoformat(after) if after else datetime.now(UTC).replace(microsecond=0)
    except ValueError:
        raise CrewlineError("--after must be an ISO time, such as 2027-03-28T00:00:00+01:00.") from None
    moment: datetime | None = (start if start.tzinfo else start.replace(tzinfo=zone)).astimezone(UTC)
    assert moment is not None
    schedule = parse_when(when, zone, moment)
    for _ in range(count):
        if (moment := schedule.after(moment, zone)) is None:
            return
        typer.echo(moment.astimezone(zone).isoformat())
