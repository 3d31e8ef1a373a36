"""Deciding requests, and seeing and limiting what is spent. A `request` is the id on its card."""

from dataclasses import dataclass

from orchestrator.ledger.journal import events, outbox
from orchestrator.ledger.money import budgets, payments, reports, worst_case
from orchestrator.ledger.owner import changes, requests, work
from orchestrator.ledger.owner.requests import RequestView
from orchestrator.ledger.owner.table import Asker, Effect, operation
from orchestrator.ledger.runs import approvals
from orchestrator.ledger.team import days, preferences
from orchestrator.ledger.team.authority import Rank
from orchestrator.ledger.work import decisions, questions, tasks
from orchestrator.protocol import tags
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.times import parse_duration
from orchestrator.settings.config import BudgetConfig, Config
from orchestrator.store.states import ApprovalKind, EventKind
from orchestrator.store.tx import Tx


@dataclass(frozen=True)
class Decision:
    request: RequestView
    decided: bool  # by this call; only the first decision counts


@operation(Effect.LOOK, "/approvals", Rank.CAPTION)
def list_approvals(tx: Tx, asker: Asker) -> list[RequestView]:
    """List the requests that wait for a decision or to be paid by hand, in the words of their cards."""
    waiting = [*approvals.pending(tx, asker.project), *outbox.to_pay(tx, asker.project)]
    return [requests.view(tx, one) for one in waiting]


@operation(Effect.WIDEN, "/approvals/approve")
def approve(tx: Tx, asker: Asker, request: str, answer: str = "") -> Decision:
    """Say yes to a request. `answer` is one of its choices, if it has any."""
    return _decide(tx, asker, request, True, answer)


@operation(Effect.STEER, "/approvals/deny")
def deny(tx: Tx, asker: Asker, request: str, reason: str = "") -> Decision:
    """Say no to a request. The reason is passed on to the agent."""
    return _decide(tx, asker, request, False, reason)


@operation(Effect.STEER, "/approvals/answer")
def answer_question(tx: Tx, asker: Asker, name: str, text: str) -> Decision:
    """Answer a question that waits for the owner. `name` is the name of the task that asks. This approves nothing."""
    question, voice = questions.to_owner(tx, asker.project, name), asker.sender.voice
    work.note_speaker(tx, asker, question.root_id)
    by = f"{voice}, for {asker.name}" if voice else asker.name
    question, decided = decisions.decide(tx, question.key, by, yes=True, answer=text)
    return Decision(requests.view(tx, question), decided)


@operation(Effect.WIDEN, "/approvals/authorize")
def authorize(tx: Tx, asker: Asker, tag: str, task: str = "", request: str = "", unseen: bool = False) -> str:
    """Act on an AUTHORIZED tag, of which `tag` is the part after the first colon, for a task or a request."""
    about = approvals.by_key(tx, request) if request else tasks.find(tx, asker.project, task) if task else None
    written = tags.Tag(tags.Kind.AUTHORIZED, tag)
    authorization = tags.read_authorization(written, days.zone(tx), tx.config.money.currency)
    return decisions.authorize(tx, asker.project, authorization, asker.name, about, unseen=unseen)


@operation(Effect.WIDEN, "/approvals/paid")
def mark_paid(tx: Tx, asker: Asker, request: str) -> Decision:
    """Say that you have paid an approved request by hand."""
    return _settle_by_hand(tx, asker, request, paid=True)


@operation(Effect.STEER, "/approvals/not-paying")
def mark_not_paying(tx: Tx, asker: Asker, request: str) -> Decision:
    """Say that you will not pay an approved request that was left to you. It then counts towards no cap."""
    return _settle_by_hand(tx, asker, request, paid=False)


@operation(Effect.LOOK, "/spending/worst-case", Rank.CAPTION)
def show_worst_case(tx: Tx, asker: Asker) -> worst_case.WorstCase:
    """Work out the most that all projects can spend in 30 days without an owner."""
    return worst_case.of(tx)


@operation(Effect.LOOK, "/spending", Rank.CAPTION)
def show_spending(tx: Tx, asker: Asker, days: int = 7) -> reports.Spending:
    """Sum up payments, in cents, and model cost, in millionths of a dollar, by day, agent, task and payee."""
    reports.check_days(days)
    return reports.spending(tx, asker.project, days)


@operation(Effect.LOOK, "/audit", Rank.SCRIPT)
def audit(
    tx: Tx, asker: Asker, since: str = "", pending: bool = False, limit: int = 0, before: str = ""
) -> list[reports.AuditEntry]:
    """List who asked, who decided and what ran. `since` is how far back to go, such as "7d". `limit` keeps only so many
    of the newest, and `before` only those older than the request of that id."""
    age = parse_duration(since) if since else None
    return reports.audit(tx, asker.project, age, pending_only=pending, limit=limit, before=before)


@operation(Effect.LOOK, "/budgets", Rank.CAPTION)
def show_budgets(tx: Tx, asker: Asker) -> dict[str, int | None]:
    """Show the model budgets, in millionths of a dollar or in tokens."""
    own = {name: preferences.budget(tx, asker.project, name) for name in preferences.PROJECT_BUDGETS}
    return {**own, "monthly": preferences.monthly_budget(tx)}


@operation(Effect.WIDEN, "/budgets")
def set_budget(tx: Tx, asker: Asker, name: str, amount: str) -> dict[str, int | None]:
    """Change a budget for model calls. `name` is "daily", "task" or "monthly", and `amount` is dollars. For models
    with no price there are "daily_tokens" and "task_tokens"."""
    if name not in BudgetConfig.model_fields or not amount:
        raise CrewlineError(
            f"Name one of {', '.join(BudgetConfig.model_fields)} and an amount, as in: /budget daily 20"
        )
    value = amount.replace(",", "") if name.endswith("tokens") else amount
    checked = Config.model_validate({"budget": {name: value}}).budget
    if name == "monthly":
        preferences.set_monthly_budget(tx, getattr(checked, name))
    else:
        preferences.set_budget(tx, asker.project, name, getattr(checked, name))
    events.record(tx, asker.place(tx), EventKind.BUDGET, f"{asker.name} sets the budget {name} to {amount}")
    budgets.reconsider(tx)
    return show_budgets(tx, asker)


def _settle_by_hand(tx: Tx, asker: Asker, key: str, *, paid: bool) -> Decision:
    approval = approvals.by_key(tx, key)
    decided = payments.settle_by_hand(tx, approval, asker.name, paid=paid)
    return Decision(requests.view(tx, approval), decided)


def _decide(tx: Tx, asker: Asker, key: str, yes: bool, answer: str) -> Decision:
    approval, decided = decisions.decide(tx, key, asker.name, yes=yes, answer=answer)
    if decided and yes and approval.kind is ApprovalKind.CHANGE:
        approval = changes.carry_out(tx, asker, approval)
    return Decision(requests.view(tx, approval), decided)
