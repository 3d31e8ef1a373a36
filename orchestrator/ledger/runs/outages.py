"""Which providers are out, when each may be tried again, and the one message that the owner gets about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from pathlib import PurePath
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from orchestrator.ledger.journal import events, outbox
from orchestrator.ledger.runs import runs
from orchestrator.ledger.runs.runs import Claim
from orchestrator.ledger.team import days, places
from orchestrator.protocol.causes import Cause
from orchestrator.store import schema as db
from orchestrator.store.schema import Outage
from orchestrator.store.states import EventKind, Priority
from orchestrator.store.tx import Tx

if TYPE_CHECKING:
    from orchestrator.settings.agents import AgentConfig

OPEN = db.outages.c.ended_at.is_(None)
LONGEST_PAUSE = timedelta(seconds=50)  # so that the next probe has its answer within the minute
LONGEST_ASKED = timedelta(days=1)
LONGEST_LIMIT = timedelta(days=8)  # subscriptions have limits by the week
TELL_AFTER = timedelta(minutes=5)
RELAPSE = timedelta(minutes=10)  # the same trouble within this time is the same outage, and rings no more
STALE = timedelta(hours=2)  # nothing has tried the provider for this long, so its state is unknown
HEADLINES = {
    Cause.UNREACHABLE: "cannot be reached",
    Cause.BUSY: "is unavailable",
    Cause.UNCLEAR: "is unavailable",
    Cause.KEY: "refuses the key",
    Cause.CREDIT: "is out of credit",
    Cause.MODEL: "cannot be used",
    Cause.LIMIT: "has reached its usage limit",
}


@dataclass(frozen=True)
class Route:
    """A model, with the account that it is called on."""

    address: str  # with no password, or the maker's name
    key: str  # the variable that holds it
    model: str

    @property
    def account(self) -> str:
        return f"{self.address} {self.key}"


@dataclass(frozen=True)
class Failure:
    cause: Cause
    text: str
    retry_after: float | None = None


def routes_of(name: str, lineup: Sequence["AgentConfig"]) -> list[Route]:
    """What an agent depends on: each of its models, or the login of its preset's program."""
    if not ((agent := lineup[0]).command and agent.preset):
        return [route_of(one) for one in lineup if one.model]
    program = PurePath(agent.command[0]).name
    is_yours = program in ("claude", "codex") and not (agent.sandbox or agent.env)
    return [Route(program, "your login" if is_yours else f"the login of {name}", "")]


def route_of(agent: "AgentConfig") -> Route:
    return _route(agent.model or "", agent.base_url, agent.api_key_env)


@lru_cache(256)
def _route(model: str, base_url: str | None, key: str | None) -> Route:
    dialect, _, name = model.partition(":")
    address = maker = dialect.removesuffix("-chat")
    if base_url:
        parts = urlsplit(base_url)
        address = parts.netloc.rpartition("@")[2].lower() + parts.path.rstrip("/")
    return Route(address, key or f"{maker.upper()}_API_KEY", name)


def covers(outage: Outage, route: Route) -> bool:
    return (outage.address, outage.key) == (route.address, route.key) and outage.model in ("", route.model)


def on(tx: Tx, route: Route) -> list[Outage]:
    return [outage for outage in db.outages.all(tx, OPEN) if covers(outage, route)]


def is_healthy(tx: Tx, route: Route) -> bool:
    return all(_is_stale(tx, outage) for outage in on(tx, route))


def may_probe(tx: Tx, outage: Outage) -> bool:
    """Whether a call may try the provider again now. One tries at a time, for as long as its run is held."""
    if outage.failed_at <= tx.now < outage.not_before:  # a clock that went back cannot tell
        return False
    return outage.probe_run is None or runs.holding(tx, Claim(outage.probe_run, outage.probe_fence)) is None


def probed_by(tx: Tx, claim: Claim) -> list[Outage]:
    return [one for one in db.outages.all(tx, OPEN) if (one.probe_run, one.probe_fence) == (claim.run_id, claim.fence)]


def record(tx: Tx, route: Route, failure: Failure) -> None:
    """Note a failed call, in the outage that it belongs to or in a new one."""
    cause = failure.cause
    known = next((one for one in on(tx, route) if _is_like(one, cause)), None)
    outage = db.outages.update(tx, known or _begin(tx, route, failure), cause=cause, text=failure.text)
    longest = LONGEST_LIMIT if cause is Cause.LIMIT else LONGEST_ASKED
    asked = timedelta(seconds=min(failure.retry_after or 0, longest.total_seconds()))
    outage = db.outages.update(tx, outage, failed_at=tx.now, not_before=max(outage.not_before, tx.now + asked))
    tell_if_due(tx, outage)


def back_off(tx: Tx, outage: Outage) -> None:
    """Lengthen the pause before the next probe, since one has failed."""
    pause = min(timedelta(seconds=2 ** min(outage.probes + 1, 10)), LONGEST_PAUSE)
    not_before = tx.now + pause
    if outage.failed_at <= tx.now:  # another call may have been asked to wait longer meanwhile
        not_before = max(not_before, outage.not_before)
    db.outages.update(tx, outage, probes=outage.probes + 1, probe_run=None, failed_at=tx.now, not_before=not_before)


def is_forgotten(tx: Tx, outage: Outage) -> bool:
    """Whether an outage is so old that a new failure is another one. One that the owner has heard of never is."""
    return _is_stale(tx, outage) and not outage.told


def tell_if_due(tx: Tx, outage: Outage) -> Outage:
    if outage.told or (outage.cause.passes and tx.now < outage.since + TELL_AFTER):
        return outage
    title, text = _notice(tx, outage)
    place, key = places.place(tx), _merge_key(outage)
    events.record(tx, place, EventKind.OUTAGE, title, outage.text)
    outbox.add_note(tx, place.id, Priority.URGENT, title, text=text, kind=EventKind.OUTAGE, merge_key=key)
    return db.outages.update(tx, outage, told=True)


def end(tx: Tx, outage: Outage, how: str = "works again") -> None:
    if not outage.told:
        db.outages.delete(tx, db.outages.c.id == outage.id)
        return
    db.outages.update(tx, outage, ended_at=tx.now, deadline=None, probe_run=None)
    title = f"✅ {_subject(outage)} {how}"
    start, finish = days.local_time(tx, outage.since), days.local_time(tx, tx.now)
    text = f"The outage is over, and work goes on. It lasted from {start} to {finish}."
    events.record(tx, places.place(tx), EventKind.RECOVERED, title, text)
    _edit(tx, outage, title, text, Priority.ROUTINE)


def summaries(tx: Tx) -> list[str]:
    """A line for each provider that is out, as far as is known."""
    return [
        f"{headline(outage)}, since {days.local_time(tx, outage.since)}{_until(tx, outage)}. {outage.text}"
        for outage in db.outages.all(tx, OPEN)
        if not is_forgotten(tx, outage)
    ]


def _is_like(outage: Outage, cause: Cause) -> bool:
    """Whether a failure belongs to this outage. All the passing ways to fail are one cause to the owner."""
    return outage.cause is cause or (outage.cause.passes and cause.passes)


def _is_stale(tx: Tx, outage: Outage) -> bool:
    return tx.now > outage.not_before + STALE


def _begin(tx: Tx, route: Route, failure: Failure) -> Outage:
    first_probe = tx.now + timedelta(seconds=1)
    for earlier in db.outages.all(tx, db.outages.c.ended_at > tx.now - RELAPSE):
        if covers(earlier, route) and _is_like(earlier, failure.cause):
            again = db.outages.update(tx, earlier, ended_at=None, probes=0, not_before=first_probe, text=failure.text)
            _edit(tx, again, *_notice(tx, again), Priority.URGENT)
            return again
    outage = Outage(
        address=route.address,
        key=route.key,
        model="" if failure.cause.stops_every_model else route.model,
        cause=failure.cause,
        text=failure.text,
        since=tx.now,
        failed_at=tx.now,
        not_before=first_probe,
    )
    return db.outages.add(tx, outage)


def _notice(tx: Tx, outage: Outage) -> tuple[str, str]:
    if outage.cause is Cause.LIMIT:
        advice = f"Work moves to a backup if it has one, and otherwise waits{_until(tx, outage)}."
        advice += " If you buy more before that, send /retry with a waiting task's name."
    elif outage.cause.passes:
        advice = "This usually passes. Work uses a fallback or a backup if it has one, and otherwise waits."
    else:
        advice = "Only you can cure this. Work uses a fallback or a backup if it has one, and otherwise waits."
    if outage.cause is Cause.KEY:
        advice += " A new key in .env needs no restart."
    ending = "It goes on by itself, and this message then says so."
    since = days.local_time(tx, outage.since)
    return f"⚠️ {headline(outage)}", f"Since {since}: {outage.text}\n\n{advice} {ending}"


def _until(tx: Tx, outage: Outage) -> str:
    is_known = outage.cause is Cause.LIMIT and outage.not_before > tx.now
    return f" until {days.local_time(tx, outage.not_before)}" if is_known else ""


def _edit(tx: Tx, outage: Outage, title: str, text: str, priority: Priority) -> None:
    outbox.edit_all(tx, _merge_key(outage), title=title, text=text, priority=int(priority))


def _merge_key(outage: Outage) -> str:
    return f"outage:{outage.id}"


def headline(outage: Outage) -> str:
    return f"{_subject(outage)} {HEADLINES[outage.cause]}"


def _subject(outage: Outage) -> str:
    host = outage.address.partition("/")[0]  # a path may hold an account's id
    if outage.cause is Cause.LIMIT:
        return f"{host}, with {outage.key},"
    return f"{outage.model} at {host}" if outage.model else f"The provider {host}"
