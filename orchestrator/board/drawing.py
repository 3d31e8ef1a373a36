"""Turns what a page shows into HTML. Every value is escaped, and has its secrets taken out first."""

import re
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from orchestrator.board import prose
from orchestrator.chat.cards import browser, listings, spending
from orchestrator.ledger.owner.table import OnDisk
from orchestrator.ledger.owner.task_views import TaskView
from orchestrator.protocol.amounts import cost_text, money_text
from orchestrator.protocol.names import DEFAULT_PROJECT
from orchestrator.protocol.text import Redactor, clip, one_line
from orchestrator.settings.load import Settings
from orchestrator.store.states import TaskState, Wait

STATES = {
    TaskState.TASK: "Queued",
    TaskState.ACK: "Working",
    TaskState.BLOCKED: "Blocked",
    TaskState.DONE: "Done",
    TaskState.CANCELLED: "Cancelled",
}
CLEAR_WITHOUT_YEAR = timedelta(days=150)
MARKED = re.compile(r"([^\w\s\[“\"($]{1,3}) (.*)", re.DOTALL)
LABELLED = re.compile(r"([A-Z][a-z]+(?: [a-z\d]+){0,2}): (.+)")


def draw(template: str, shown: dict[str, Any], settings: Settings) -> bytes:
    """Render a page. Call it on a thread: a page may read the disk, and a long result takes a while."""
    read = {name: value(settings) if isinstance(value, OnDisk) else value for name, value in shown.items()}
    return _templates(settings.redact).get_template(f"{template}.html").render(read).encode(errors="replace")


def address(path: str, project: str, /, **query: object) -> str:
    wanted = {"project": None if project == DEFAULT_PROJECT else project, **query}
    asked = urlencode({name: value for name, value in wanted.items() if value})
    return f"/board/{path}?{asked}" if asked else f"/board/{path}"


def task_path(task: TaskView) -> str:
    """The path of a task's page: by its name, or by its number if a newer task may have taken the name."""
    return "tasks/" + quote(task.name if getattr(task, "is_newest", False) else f"#{task.id}", safe="")


@lru_cache(maxsize=1)
def _templates(redact: Redactor) -> Environment:
    def hidden(value: object) -> object:
        return redact(value) if isinstance(value, str) and not isinstance(value, Markup) else value

    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=hidden,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals |= {"url": _url, "STATES": STATES}
    templates.tests["unpaid"] = lambda total: spending.payments_text(total) == money_text(0, total.currency)
    templates.filters |= {
        "prose": lambda text: prose.as_html(redact(text)),
        "gist": lambda text: prose.gist(redact(text)),
        "clip": lambda text, limit: clip(redact(text), limit),
        "line": lambda text, limit=200: one_line(redact(text), limit),
        "marked": lambda title: found.groups() if (found := MARKED.fullmatch(title)) else ("", title),
        "labelled": lambda line: found.groups() if (found := LABELLED.fullmatch(line)) else ("", line),
        "money": money_text,
        "cost": _cost,
        "payments": spending.payments_text,
        "amounts": spending.amounts_text,
        "subscription": spending.subscription_text,
        "size": browser.size_text,
        "path": task_path,
        "wait": _wait,
        "when": _when,
    }
    return templates


@pass_context
def _url(context: Context, path: str = "", project: str = "", /, **query: object) -> str:
    return address(path, project or context["project"], **query)


@pass_context
def _when(context: Context, moment: datetime) -> str:
    """A time, as short as is clear. It is never relative, so a page does not change just because time passes."""
    now = context["now"]
    moment = moment.astimezone(now.tzinfo)
    if moment.date() == now.date():
        return f"{moment:%H:%M}"
    if abs(moment - now) < CLEAR_WITHOUT_YEAR:
        return f"{moment:%a} {moment.day} {moment:%b %H:%M}"
    return f"{moment.day} {moment:%b %Y %H:%M}"


def _cost(micros: int) -> str:
    """A model cost, rounded to cents unless it is less than one."""
    return cost_text(micros) if 0 < micros < 10_000 else money_text((micros + 5000) // 10_000, "USD")


@pass_context
def _wait(context: Context, task: TaskView) -> str:
    if task.waiting_on is Wait.OWNER and "retry_task" not in context["may"]:
        return "Waits on an owner"
    if task.waiting_on is Wait.HOLD:
        return "On hold"
    return f"Waits on {what}" if (what := listings.waits_on(task)) else ""
