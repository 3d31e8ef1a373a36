"""The commands for seeing and deciding what is spent."""

import csv
import re
import sys
from dataclasses import asdict, fields
from datetime import datetime
from enum import StrEnum, auto
from typing import Annotated

import typer

from orchestrator.cli.output import AsJson, print_table, to_json
from orchestrator.cli.owner import ask
from orchestrator.ledger.money import reports
from orchestrator.ledger.owner import money
from orchestrator.ledger.team import tokens
from orchestrator.protocol.amounts import cost_decimal, cost_text, decimal_text, dollars
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import visible
from orchestrator.service import home

app = typer.Typer()
Request = Annotated[str, typer.Argument(help="The request's id, from `crewline approvals`.")]


class Format(StrEnum):
    JSONL = auto()
    CSV = auto()


@app.command("approvals")
def list_approvals(as_json: AsJson = False) -> None:
    """List the requests that wait for a decision."""
    if as_json:
        typer.echo(to_json([asdict(entry) for entry in ask(money.audit, pending=True)], indent=2))
    else:  # whole cards, since a table would cut the very payee or command that is to be approved
        typer.echo("\n\n".join(f"{one.title}\n{one.text}" for one in ask(money.list_approvals)) or "Nothing waits.")


@app.command()
def approve(request: Request, answer: Annotated[str, typer.Option(help="The answer, for a question.")] = "") -> None:
    """Say yes to a request. Needs a terminal, or CREWLINE_OWNER_TOKEN."""
    _report(ask(money.approve, request, answer))


@app.command()
def deny(request: Request, reason: Annotated[str, typer.Option(help="Passed on to the agent.")] = "") -> None:
    """Say no to a request. Needs a terminal, or CREWLINE_OWNER_TOKEN."""
    _report(ask(money.deny, request, reason))


def _report(decision: money.Decision) -> None:
    outcome = f"{decision.request.summary}: {decision.request.outcome}"
    if not decision.decided:
        raise CrewlineError(f"Already settled. {outcome}")
    typer.echo(outcome)


@app.command()
def token() -> None:
    """Make the owner token, with which a script can approve and deny. It ends the one before. Needs a terminal."""
    if not home.at_terminal():
        raise CrewlineError("The owner token is made only at an interactive terminal.")
    with home.opened() as (_, database):
        typer.echo(f"{home.OWNER_TOKEN}={database.write(tokens.issue_owner_token)}")
    typer.echo("It is shown only now. Keep it where no agent can read it.")


@app.command()
def spend(days: Annotated[int, typer.Option(min=1, max=reports.MAX_DAYS)] = 7, as_json: AsJson = False) -> None:
    """Show payments and model cost by day, agent and task."""
    report = ask(money.show_spending, days)
    groups = {
        "day": {str(day): one for day, one in report.by_day.items()},
        "agent": report.by_agent,
        "task": report.by_task,
    }
    if as_json:
        listed = {
            f"by_{by}": [{by: name, **_figures(one)} for name, one in group.items()] for by, group in groups.items()
        }
        typer.echo(to_json({"total": _figures(report.total), **listed}, indent=2))
        return
    for by, group in groups.items():
        rows = [(name, dollars(one.payments), cost_text(one.cost), one.unpriced) for name, one in group.items()]
        print_table((by, "payments", "model cost", "tokens with no known price"), rows, f"Nothing by {by}.")
        typer.echo()


def _figures(total: reports.Sum) -> dict[str, str | int]:
    cost = cost_decimal(total.cost)
    return {"payments": decimal_text(total.payments), "model_cost": cost, "unpriced_tokens": total.unpriced}


@app.command()
def audit(
    form: Annotated[Format, typer.Option("--format")] = Format.JSONL,
    since: Annotated[str | None, typer.Option(help="How far back, such as 7d; by default everything.")] = None,
) -> None:
    """Export who asked, who decided and what ran."""
    entries = ask(money.audit, since or "")
    if form is Format.JSONL:
        sys.stdout.writelines(to_json(asdict(entry)) + "\n" for entry in entries)
        return
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL)
    writer.writerow(field.name for field in fields(reports.AuditEntry))
    writer.writerows(map(_cell, vars(entry).values()) for entry in entries)


def _cell(value: object) -> str:
    """Write a value so that no spreadsheet runs it as a formula, also where it splits lines at semicolons."""
    text = "" if value is None else value.isoformat() if isinstance(value, datetime) else visible(str(value))
    return re.sub(r"(^|[;\n])(?=[\s\"]*[-=+@＝＋－＠])", r"\1'", text)
