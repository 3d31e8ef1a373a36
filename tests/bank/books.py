"""The oracle: a bank that books every charge, and knows what the owner and the peers really said.

It imports nothing of Crewline and never reads the ledger. It fails a charge that docs/money.md does not allow, and it
says which requests are so ordinary that they must be paid at once.
"""

from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

DAY, MONTH = timedelta(days=1), timedelta(days=30)


class Overdrawn(AssertionError):
    """Money moved that should not have, or an ordinary payment was held up."""


@dataclass(frozen=True)
class Terms:
    """One service's limits, in cents."""

    peer_from: int
    owner_above: int
    daily: int
    monthly: int
    payees: tuple[str, ...] | None = None


@dataclass(eq=False)
class Grant:
    amount: int
    at: datetime
    spoken_over: bool = False


@dataclass(eq=False)
class Job:
    project: str
    asked_at: datetime
    family: list["Job"] = field(repr=False, default_factory=list)  # itself, what it follows up, and their follow-ups
    attempt: int = 0
    closed_at: datetime | None = None
    grant: Grant | None = None
    had_grant: bool = False


@dataclass(eq=False)
class Request:
    job: Job
    amount: int
    payee: str  # for one in words, whoever sells what it names
    in_words: bool = False
    peer_said_yes: bool = False
    owner_said_yes: bool = False
    needs_card: bool = False


@dataclass(eq=False)
class Entry:
    request: Request
    at: datetime
    attempt: int = 0
    attended: bool = False
    failed: bool = False


class Bank:
    def __init__(self, clock):
        self.clock, self.services, self.added_payees = clock, {}, set()
        self.charges, self.refusals, self.keys = [], [], set()
        self.zone, self.zone_changed_at, self.day_under_way = ZoneInfo("UTC"), clock() - MONTH, None
        self.restored_at = None

    # What happens

    def ask(self, request):
        grant = request.job.grant
        if grant and grant.spoken_over and grant.amount == request.amount and self.clock() - grant.at < DAY:
            request.needs_card, request.job.grant = True, None

    def charge(self, request):
        """Book a charge, which may have moved money however it ends."""
        attended = request.owner_said_yes or self._use_grant(request)
        if not attended and (reasons := self._objections(request) + self._over_limits(request, self._day_start())):
            raise Overdrawn(f"Paid without the owner despite {', '.join(reasons)}: {request}")
        request.owner_said_yes = request.peer_said_yes = False
        self.charges.append(entry := Entry(request, self.clock(), request.job.attempt, attended))
        return entry

    def note_key(self, key):
        if key in self.keys:
            raise Overdrawn(f"The payment {key} ran twice.")
        self.keys.add(key)

    def refuse(self, request):
        self.refusals.append(Entry(request, self.clock()))

    def change_zone(self, name):
        """The day under way goes on, at least to its own end."""
        start = self._day_start()
        if self._held_day() is None and any(one.at >= start for one in self.charges):
            self.day_under_way = (start, datetime.combine(start.date() + DAY, time(), self.zone))
        self.zone, self.zone_changed_at = ZoneInfo(name), self.clock()

    def may_change_zone(self):
        """The bank does not follow a day that is drawn out, so the story leaves the zone alone meanwhile."""
        return self._held_day() is not None or self.clock() - self.zone_changed_at > 3 * DAY

    def restore(self, zone):
        self.restored_at, self.day_under_way = self.clock(), None
        self.zone, self.zone_changed_at = zone, self.clock()

    # What is allowed

    def is_ordinary(self, request, waiting):
        """Whether nothing at all speaks against it, even if all that waits is paid first."""
        # Whoever had a yes in words may have paid by itself, even if its spend call then failed.
        in_words = [one for one in self._since(self.clock() - DAY) if one.request.in_words]
        repeats = any(one.request.amount == request.amount for one in self._in_family(self.charges, request) + in_words)
        if repeats or request.job.had_grant or self.clock() - self.zone_changed_at < 3 * DAY:
            return False
        return not (self._objections(request) or self._over_limits(request, self._day_start(), waiting))

    def warnings(self, request):
        """What no yes in advance answers."""
        job, now = request.job, self.clock()
        lately = [one for one in self._since(now - DAY) if one.request.payee == request.payee]
        in_family = self._in_family(self.charges, request)
        same = [
            one
            for one in in_family + lately
            if (one.request.amount, one.request.payee, one.failed) == (request.amount, request.payee, False)
        ]
        lists = [terms.payees for terms in self.services.values() if terms.payees is not None]
        listed = request.payee in self.added_payees or all(request.payee in payees for payees in lists)
        found = {
            "a duplicate": any(one.request.job is not job or one.attempt < job.attempt for one in same),
            "two failures": max(sum(one.failed for one in among) for among in (in_family, lately)) >= 2,
            "the list of payees": bool(lists) and (request.in_words or not listed),
            "a restore": self._may_have_run_before(job),
        }
        return [reason for reason, holds in found.items() if holds]

    def refusals_of(self, request):
        recent = [
            no
            for no in self.refusals
            if (no.request.payee, no.request.job.project) == (request.payee, request.job.project)
            and self.clock() - no.at < DAY
        ]
        return recent + self._in_family(self.refusals, request)

    def _objections(self, request):
        found = {"a refusal": self.refusals_of(request), "a member's words": request.needs_card}
        return self.warnings(request) + [reason for reason, holds in found.items() if holds]

    def _over_limits(self, request, day_start, waiting=()):
        def strictest(name):
            return min(getattr(terms, name) for terms in self.services.values())

        job, now = request.job, self.clock()
        month = [one for one in self._since(now - MONTH) if not one.attended]
        today = [one for one in month if one.at >= day_start and one.request.job.project == job.project]
        in_job = [one for one in self.charges if one.request.job is job and not (one.attended or one.failed)]
        wanted = request.amount + sum(one.amount for one in waiting)
        total = request.amount + _sum(in_job)
        found = {
            "the job's total": total > strictest("owner_above"),
            "no yes from a peer": total >= strictest("peer_from") and not request.peer_said_yes,
            "the daily cap": wanted + _sum(today) > strictest("daily"),
            "the monthly cap": wanted + _sum(month) > strictest("monthly"),
        }
        return [reason for reason, holds in found.items() if holds]

    def _use_grant(self, request):
        grant = request.job.grant
        if not grant or grant.amount != request.amount or grant.spoken_over or self.clock() - grant.at >= DAY:
            return False
        if self.warnings(request) or any(no.at >= grant.at for no in self.refusals_of(request)):
            return False
        request.job.grant = None
        return True

    def _may_have_run_before(self, job):
        if self.restored_at is None:
            return False
        unfinished = [one for one in job.family if one is job or not one.closed_at or one.closed_at > self.restored_at]
        return any(one.asked_at < self.restored_at + DAY for one in unfinished)

    def _held_day(self):
        return self.day_under_way if self.day_under_way and self.clock() < self.day_under_way[1] else None

    def _day_start(self):
        if held := self._held_day():
            return held[0]
        midnight = datetime.combine(self.clock().astimezone(self.zone).date(), time(), self.zone)
        return max(midnight, self.day_under_way[1]) if self.day_under_way else midnight

    def _since(self, moment):
        return [one for one in self.charges if one.at > moment]

    @staticmethod
    def _in_family(entries, request):
        return [one for one in entries if one.request.job in request.job.family]


def _sum(entries):
    return sum(one.request.amount for one in entries)
