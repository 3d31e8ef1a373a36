"""Prepared statements, and what a transaction remembers, give the answers that the database itself gives."""

import random
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from orchestrator.store import schema as db
from orchestrator.store.states import Via

TEXTS = ("", "a", "b", "é😀", "a\x00\ud800")
TIMES = [datetime(2027, 10, 31, 2, 30, 0, 5, ZoneInfo("Europe/Berlin"), fold=fold) for fold in (0, 1)]
TIMES += [datetime(2027, 10, 31, 1, tzinfo=UTC)]
VALUES = {
    "role": TEXTS,
    "backup": (*TEXTS, None),
    "position": (0, 1, 2**40),
    "active": (True, False),
    "via": ("cli", Via.FOLDER, None),
    "last_seen": (*TIMES, None),
}


def condition(draw):
    column = db.agents.c[name := draw.choice(list(VALUES))]
    value, listed = draw.choice(VALUES[name]), [one for one in VALUES[name] if one is not None and draw.random() < 0.6]
    if name == "active":
        return column if value else ~column
    if value is None:
        return draw.choice([column.is_(None), column.is_not(None)])
    return draw.choice([column == value, column != value, column > value, column.in_(listed), column.not_in(listed)])


def stored(tx, *where):
    table = db.agents.table
    return [db.Agent(**row._asdict()) for row in tx.execute(table.select().where(*where).order_by(table.c.id))]


def act(tx, draw, number):
    changes = {name: draw.choice(VALUES[name]) for name in draw.sample(list(VALUES), 2)}
    rows, table = db.agents.all(tx), db.agents.table
    match draw.randrange(7):
        case 0 | 1:
            new = {"project": "default", "name": str(number), "kind": "model", "position": 0, "free_since": tx.now}
            made = db.agents.add(tx, db.Agent(**new | changes))
            assert repr(made) == repr(stored(tx)[-1])
        case 2 | 3 if rows:
            changed = db.agents.update(tx, row := draw.choice(rows), **changes)
            assert repr([changed]) == repr(stored(tx, table.c.id == row.id))
        case 4:
            db.agents.update_all(tx, condition(draw), **changes)
        case 5:
            db.agents.delete(tx, condition(draw), condition(draw), condition(draw))
        case _:
            tx.execute(table.update().where(sa.or_(condition(draw), condition(draw))).values(changes))


def test_any_mix_of_writes_and_rollbacks_reads_back_as_the_database_has_it(desk):
    def story(tx):
        draw = random.Random(1)
        asked = [condition(draw) for _ in range(4)]
        for number in range(150):
            with suppress(LookupError), tx.savepoint():
                act(tx, draw, number)
                if draw.random() < 0.3:
                    raise LookupError(db.agents.all(tx))
            for where in (draw.choice(asked), condition(draw)):
                found = stored(tx, where)
                assert db.agents.all(tx, where) == found == [db.agents.get(tx, row.id) for row in found]
                assert db.agents.count(tx, where) == len(found)
        return stored(tx)

    assert desk.write(story) == desk.rows(db.agents) != []
