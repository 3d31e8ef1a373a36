"""The bridge's two queues, as views of the message log.

A message gets its stamp when the bridge first sees it. Stamps are milliseconds that always rise; `id` is the stamp and
`ts` is exactly a thousandth of it, so a client can use either as its cursor.
"""

from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Any

from orchestrator.gateways.operations.base import look_in
from orchestrator.gateways.pair.agents import pair
from orchestrator.ledger.journal import mail
from orchestrator.ledger.outside import incoming
from orchestrator.ledger.outside.presence import Caller
from orchestrator.ledger.team import state
from orchestrator.ledger.upkeep import health
from orchestrator.protocol.text import one_line
from orchestrator.store import schema as db
from orchestrator.store.schema import Agent
from orchestrator.store.states import Via
from orchestrator.store.tx import Tx

A, B = 0, 1
PAGE = 1000
AN_ID_FROM = 10**11  # as seconds that is the year 5138, and as milliseconds 1973
CLOCK_SKEW = timedelta(seconds=5)
ROUNDING = Decimal("0.01")  # of a millisecond, which a float may have lost on its way through a client
GIVEN = state.Key("bridge:given", 0)  # by reader: the newest stamp that it has had
CLEARED = state.Key("bridge:cleared", 0)  # the stamp up to which the queues are empty
SCANNED = state.Key("bridge:scanned", 0)  # the id up to which mail is stamped


def send(tx: Tx, side: int, text: str, label: str) -> dict[str, Any]:
    agents = pair(tx)
    said = incoming.Speech(text, agents[1 - side].name, label=one_line(label, 100) or "unknown")
    heard = incoming.hear(tx, Caller(agents[side].project, agents[side].name, Via.BRIDGE), said)
    _stamp_mail(tx, agents)
    answer = {"ok": True, "id": mail.stamp(tx, db.messages.get(tx, heard.message.id))}
    return answer | ({"warning": " ".join(heard.problems)} if heard.problems else {})


def read(tx: Tx, side: int, after: str) -> dict[str, Any]:
    agents = pair(tx)
    reader, c = agents[side], db.messages.c
    look_in(tx, Caller(reader.project, reader.name, Via.BRIDGE))
    _stamp_mail(tx, agents)
    cursor, given, warning = _milliseconds(after), GIVEN.of(reader.name).get(tx), None
    if cursor > max(mail.stamp_at(tx.now + CLOCK_SKEW), mail.LAST_STAMP.get(tx)):  # it would hear nothing until then
        cursor = given
        warning = (
            f"{reader.name} polls the bridge with a cursor in the future, so it gets each new message only once. "
            "Its cursor must be the ts of the last message that it read."
        )
    health.report(tx, f"bridge:{reader.name}", warning)
    new = (c.stamp > max(cursor, CLEARED.get(tx)), c.project == reader.project, ~c.internal)
    addressed = (mail.reaching(reader), *mail.open_to_bridge(tx, reader, agents[1 - side]))
    found = db.messages.all(tx, *new, *addressed, order=(c.stamp,), limit=PAGE + 1)
    records = [
        {"id": one.stamp, "ts": (one.stamp or 0) / 1000, "from": one.label or one.sender, "text": one.text}
        for one in found[:PAGE]
    ]
    if records and (newest := found[len(records) - 1].stamp or 0) > given:
        GIVEN.of(reader.name).put(tx, newest)
    answer = {"messages": records, "count": len(records)} | ({"more": True} if len(found) > PAGE else {})
    return answer | ({"warning": warning} if warning else {})


def clear(tx: Tx) -> dict[str, Any]:
    _stamp_mail(tx, pair(tx))
    CLEARED.put(tx, mail.LAST_STAMP.get(tx))
    return {"ok": True, "cleared": True}


def _stamp_mail(tx: Tx, agents: tuple[Agent, Agent]) -> None:
    newest, scanned = mail.newest_id(tx), SCANNED.get(tx)
    if newest in (0, scanned):
        return
    for side, agent in enumerate(agents):
        cursor = scanned
        while found := mail.after(tx, agent, cursor, *mail.open_to_bridge(tx, agent, agents[1 - side])):
            cursor = found[-1].id
            for message in found:
                mail.stamp(tx, message)
    SCANNED.put(tx, newest)


def _milliseconds(after: str) -> int:
    with suppress(ArithmeticError, ValueError):
        if (number := Decimal(after[:40])).is_finite() and number > 0:
            number = min(number, Decimal(2**62))
            return int((number if number >= AN_ID_FROM else number * 1000) + ROUNDING)
    return 0
