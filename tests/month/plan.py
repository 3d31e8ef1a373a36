"""What happens to a small business in a month, drawn from a seed. None of it depends on what Crewline does."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

ZONE = ZoneInfo("Europe/Berlin")
SUMMER_TIME = datetime(2027, 3, 28, tzinfo=ZONE)
VISITS = (time(8, 30), time(18))
DAILY_AT = time(7)
SCHEDULES = (
    "/schedule every 1h jim quiet=yes Check that the shop is up.",
    f"/schedule daily {DAILY_AT:%H:%M} clawdy Sum up yesterday's orders.",
    "/digest 8:00",
)
# A task's name starts with its kind, which tells the models what to do.
ROUTINE = ("plain",) * 8 + ("tool",) * 4 + ("parent", "parent", "reviewed", "stubborn")
AMOUNTS = {"small": "5.00", "peer": "30.00", "large": "100.00", "spree": "19.00"}
MEANT_FOR_THE_OWNER = ("large", "spree", "hopeless")
PROVIDERS = ("anthropic", "openai", "127.0.0.1:1")  # the last serves one agent's fallback, and is never dialled
# By its minutes, how many providers an outage strikes. With all three out, work can only wait.
OUTAGES = {1: 1, 2: 3, 3: 2, 4: 3, 6: 1, 10: 3, 20: 3, 45: 1, 90: 3, 180: 2, 360: 3, 60: 3, 30: 2}
PASSING = ("overloaded", "limited", "broken", "cut", "unreachable")
LASTING = {"empty": "anthropic", "revoked": "openai"}  # until the owner cures them


@dataclass
class Incident:
    provider: str
    kind: str  # one of PASSING or LASTING
    start: datetime
    end: datetime | None = None

    def is_on(self, now):
        return self.start <= now and (self.end is None or now < self.end)


@dataclass
class Plan:
    start: datetime
    end: datetime
    events: list  # the time, the name of a method of `Month`, and its arguments
    incidents: list


def draw(seed, short=False):
    """Thirty days around the change to summer time. The short plan is that one day, with less of everything."""
    days, first = (1, SUMMER_TIME) if short else (30, SUMMER_TIME - timedelta(days=20))
    dice = random.Random(seed)
    plan = Plan(_at(first, 0, 0), _at(first, days, 0), [], [])
    for day in range(days):
        _add_day(plan, dice, first + timedelta(days=day), 6 if short else 20)
    for number in range(7):  # together they pass the day's cap, so the owner decides the last
        _give(plan, _at(first, days // 3, 22.5 + number / 20), "spree", "clawdy")
    _add_incidents(plan, dice, first, short)
    for _ in range(max(days // 5, 1)):
        plan.events.append((_at(first, dice.randrange(days), dice.uniform(0, 23)), "restart", "stop"))
    for at, *_ in dice.sample([event for event in plan.events if event[1] == "give"], max(days // 5, 1)):
        plan.events.append((at + timedelta(seconds=1), "restart", "kill"))  # in the middle of a call
    plan.events.sort(key=lambda event: event[0])
    return plan


def _add_day(plan, dice, day, tasks):
    kinds = [dice.choice(ROUTINE) for _ in range(tasks - 3)] + ["small", "peer"]
    for kind in [*kinds, dice.choice(("large", "large", "small", "hopeless"))]:
        _give(plan, _at(day, 0, dice.uniform(7, 21)), kind, dice.choice(("jim", "jim", "clawdy", "books")))
    for visit in VISITS:
        plan.events.append((datetime.combine(day.date(), visit, ZONE).astimezone(UTC), "visit"))
    plan.events.append((_at(day, 0, dice.uniform(9, 20)), "ask"))


def _add_incidents(plan, dice, first, short):
    """Each has a day to itself, and meets work that is under way."""
    if short:
        kinds = [("overloaded", 1), ("cut", 10), ("empty", None), ("revoked", None)]
        starts = [_at(first, 0, hours) for hours in (10.2, 11.2, 17.7, 17.8)]
    else:
        kinds = [(PASSING[at % len(PASSING)], minutes) for at, minutes in enumerate(OUTAGES)]
        kinds += [("empty", None), ("revoked", None)]
        starts = [_at(first, day * 2, dice.uniform(9, 13)) for day in dice.sample(range(15), len(kinds))]
    for (kind, minutes), start in zip(kinds, starts, strict=True):
        end = minutes and start + timedelta(minutes=minutes)
        struck = PROVIDERS[: OUTAGES[minutes]] if minutes else [LASTING[kind]]
        plan.incidents += [Incident(provider, kind, start, end) for provider in struck]
        for task, agent in (("tool", "jim"), ("reviewed", "books"), ("plain", "clawdy")):
            _give(plan, start + timedelta(seconds=dice.uniform(-5, 5)), task, agent)
        if (minutes or 20) >= 20:
            plan.events.append((start + timedelta(minutes=7), "restart", "kill"))


def _give(plan, at, kind, agent):
    plan.events.append((at, "give", f"{kind}-{len(plan.events)}", agent))


def _at(day, days_later, hours):
    return (day + timedelta(days=days_later, hours=hours)).astimezone(UTC)
