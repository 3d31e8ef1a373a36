"""What was spent, and what could be. Currencies are listed side by side, and never added up."""

from orchestrator.chat.card import Button, Card
from orchestrator.chat.cards.chart import spend_chart
from orchestrator.ledger.money import limits, reports, tiers
from orchestrator.ledger.owner import money
from orchestrator.ledger.owner.table import Asker
from orchestrator.protocol.amounts import cost_text, money_text
from orchestrator.protocol.text import one_line
from orchestrator.store.tx import Tx

SHOWN = 7
SEND_AUDIT = "audit:csv"


def card(tx: Tx, asker: Asker, days: int) -> Card:
    report, own = money.show_spending(tx, asker, days), tx.config.money.currency
    used, cap = tiers.unattended_today(tx, asker.project), limits.in_force(tx, asker.project).daily
    lines = [
        f"Total: {sum_text(report.total)}",
        f"Approved without you today: {money_text(used, own)} of {money_text(cap, own)}",
    ]
    if (monthly := limits.in_force(tx, asker.project).monthly) is not None:
        used = tiers.unattended_this_month(tx)
        lines.append(f"In 30 days, in all projects: {money_text(used, own)} of {money_text(monthly, own)}")
    by_day = [(f"{day:%a %d %b}", total) for day, total in reversed(report.by_day.items())]
    payees = sorted(report.month_by_payee.items(), key=_dearest)
    groups = {
        "Still to pay (/approvals)": report.to_pay,
        "By day": _lines(by_day),
        "By agent": _lines(sorted(report.by_agent.items(), key=_dearest)),
        "By task": _lines(sorted(report.by_task.items(), key=_dearest)),
        "This month by payee": [f"{one_line(name, 60)}: {payments_text(total)}" for name, total in payees],
    }
    for heading, listed in groups.items():
        if listed:
            lines += ["", heading, *listed[:SHOWN]]
        if len(listed) > SHOWN:
            lines.append(f"… and {len(listed) - SHOWN} more")
    lines += ["", money.show_worst_case(tx, asker).text]
    chart = spend_chart([(day, total.payments, total.cost) for day, total in report.by_day.items()], own)
    title = "Spending today" if days == 1 else f"Spending, last {days} days"
    return Card(title, "\n".join(lines), photo=chart, buttons=((Button("Audit trail as CSV", SEND_AUDIT),),))


def sum_text(total: reports.Sum) -> str:
    return f"payments {payments_text(total)}, models {models_text(total)}"


def payments_text(total: reports.Sum) -> str:
    paid = {total.currency: total.payments} if total.payments or not total.in_other_currencies else {}
    text = amounts_text(paid | total.in_other_currencies)
    if total.unclear:
        text += f" + {total.unclear} of an unclear amount"
    apart = {"still to pay": total.to_pay, "in failed attempts": total.failed}
    return text + "".join(f" ({amounts_text(amounts)} {what})" for what, amounts in apart.items() if amounts)


def models_text(total: reports.Sum) -> str:
    estimated = f" ({cost_text(total.estimated)} of it estimated)" if total.estimated else ""
    unpriced = f" + {total.unpriced:,} tokens with no known price" if total.unpriced else ""
    return f"{cost_text(total.cost)}{estimated}{unpriced}{subscription_text(total.covered)}"


def subscription_text(covered: int) -> str:
    return f" (apart from about {cost_text(covered)} on a subscription)" if covered else ""


def amounts_text(by_currency: dict[str, int]) -> str:
    return " + ".join(money_text(cents, currency) for currency, cents in by_currency.items())


def _lines(entries: list[tuple[str, reports.Sum]]) -> list[str]:
    return [f"{name}: {sum_text(total)}" for name, total in entries if total != reports.Sum(total.currency)]


def _dearest(entry: tuple[str, reports.Sum]) -> tuple[bool, int]:
    """The order of a list. Another currency cannot be compared, so it comes first rather than be cut off."""
    total = entry[1]
    cents = total.payments + total.to_pay.get(total.currency, 0)
    return not total.in_other_currencies, -(cents * 10_000 + total.cost)
