"""The commands for seeing and deciding what is spent."""

import sys
from dataclasses import asdict, replace
from enum import StrEnum, auto
from typing import Annotated

import typer

from orchestrator.chat.cards import audit_file, spending
from orchestrator.cli.output import AsJson, print_table, to_json
from orchestrator.cli.owner import ask
from orchestrator.ledger.money import reports
from orchestrator.ledger.owner import money
from orchestrator.ledger.team import tokens
from orchestrator.protocol.amounts import cost_decimal, decimal_text
from orchestrator.protocol.errors import CrewlineError
from orchestrator.service import home

app = typer.Typer()
Request = Annotated[str, typer.Argument(help="The request's id, from `crewline approvals`.")]


class Format(StrEnum):
    JSONL = auto()
    CSV = auto()


@app.command("approvals")
def list_approvals(as_json: AsJson = False) -> None:
    """List the requests that wait for a decision, or to be paid by hand."""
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


@app.command()
def paid(request: Request) -> None:
    """Say that you have paid an approved request by hand. Needs a terminal, or CREWLINE_OWNER_TOKEN."""
    _report(ask(money.mark_paid, request))


@app.command("not-paying")
def not_paying(request: Request) -> None:
    """Say that you will not pay a request that was left to you. Needs a terminal, or CREWLINE_OWNER_TOKEN."""
    _report(ask(money.mark_not_paying, request))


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
def spend(
    days: Annotated[int, typer.Option(min=1, max=reports.MAX_DAYS)] = 7,
    by_payee: Annotated[bool, typer.Option("--by-payee", help="Add this month's payments by payee.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show payments and model cost by day, agent and task, and the worst case."""
    report = ask(money.show_spending, days)
    groups = {
        "day": {str(day): one for day, one in report.by_day.items()},
        "agent": report.by_agent,
        "task": report.by_task,
    }
    worst = ask(money.show_worst_case)
    if as_json:
        listed = {
            f"by_{by}": [{by: name, **_figures(one)} for name, one in group.items()] for by, group in groups.items()
        }
        payees = [{"payee": name, **_figures(one)} for name, one in report.month_by_payee.items()]
        more = {
            "currency": report.total.currency,
            "month_by_payee": payees,
            "to_pay": report.to_pay,
            "worst_case": worst.text,
        }
        typer.echo(to_json({"total": _figures(report.total), **listed, **more}, indent=2))
        return
    for by, group in groups.items():
        rows = [(name, spending.payments_text(one), _cost(one), one.unpriced) for name, one in group.items()]
        print_table((by, "payments", "model cost", "tokens with no known price"), rows, f"Nothing by {by}.")
        typer.echo()
    if by_payee:
        month = [(name, spending.payments_text(one)) for name, one in report.month_by_payee.items()]
        print_table(("payee", "this month"), month, "Nothing by payee this month.")
        typer.echo()
    typer.echo("\n".join([*(f"Still to pay: {one}" for one in report.to_pay), worst.text]))


def _cost(total: reports.Sum) -> str:
    return spending.models_text(replace(total, unpriced=0))


def _figures(total: reports.Sum) -> dict[str, object]:
    """A sum for programs. Whatever is usually absent has a key only when there is some."""
    payments, cost = decimal_text(total.payments, total.currency), cost_decimal(total.cost)
    figures: dict[str, object] = {"payments": payments, "model_cost": cost, "unpriced_tokens": total.unpriced}
    apart = {"in_other_currencies": total.in_other_currencies, "to_pay": total.to_pay, "failed": total.failed}
    for key, amounts in apart.items():
        if amounts:
            figures[key] = {currency: decimal_text(cents, currency) for currency, cents in amounts.items()}
    if total.unclear:
        figures["unclear_payments"] = total.unclear
    if total.covered:
        figures["on_subscription"] = cost_decimal(total.covered)
    if total.estimated:
        figures["estimated_model_cost"] = cost_decimal(total.estimated)
    return figures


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
    sys.stdout.write(audit_file.as_csv(entries))
