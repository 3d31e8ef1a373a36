"""A page reads no more of a long history than of a short one. This counts SQLite's instructions, and not time."""

from contextlib import closing

from benchmarks import pages
from orchestrator.board import cards
from orchestrator.ledger.owner.overviews import tasks
from orchestrator.settings.load import load
from orchestrator.store.database import Database
from orchestrator.store.mapping import lookup
from tests.support.desk import copy_of_sqlite


def instructions(tx, name, settings):
    counted, sqlite = [], tx.connection.connection.dbapi_connection
    sqlite.set_progress_handler(lambda: counted.append(1), 1)
    assert b"<h1" in pages.draw(tx, name, settings)
    sqlite.set_progress_handler(None, 0)
    return len(counted)


def test_ten_times_the_history_costs_no_page_more(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tasks, "SEARCHED", 50)
    monkeypatch.setattr(cards, "LOOKED_THROUGH", 50)
    monkeypatch.setattr(lookup, "LARGEST_GROUP", 20)  # or the short history's payments would all come from memory
    settings, cost = load({"CREWLINE_HOME": str(tmp_path)}), {}
    for count in (300, 3000):
        with closing(Database(copy_of_sqlite(tmp_path_factory), pages.CONFIG)) as database:
            pages.fill(database, count, a_day=5)
            cost[count] = {name: database.read(instructions, name, settings) for name in pages.PAGES}
    assert {
        name: (small, cost[3000][name]) for name, small in cost[300].items() if cost[3000][name] > small * 1.05
    } == {}
