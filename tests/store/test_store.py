"""The writer thread, wake-ups and roles."""

import asyncio
import secrets
import subprocess
import sys
import threading
from contextlib import closing

import pytest
import sqlalchemy as sa

from orchestrator.settings.config import Config
from orchestrator.store import backends
from orchestrator.store import schema as db
from orchestrator.store import writer as store_module
from orchestrator.store.database import Database
from orchestrator.store.writer import Store
from tests.support.crew import eventually

ANOTHER_PROCESS = """
import sys
from orchestrator.store import schema as db
from orchestrator.store.database import Database
database = Database(sys.argv[1], None)
with database.role("chat") as lock:
    assert lock
    database.write(db.preferences.add, db.Preference(name="elsewhere", value=""))
    sys.stdin.read()
"""


@pytest.fixture
async def store(desk):
    async with Store(desk.database) as store:
        yield store


@pytest.fixture
def on_postgres(postgres):
    with closing(Database(postgres.create_database(), Config())) as database:
        yield database


def put(tx, name, value=""):
    return db.preferences.add(tx, db.Preference(name=name, value=value)).name


def names(tx):
    return [row.name for row in db.preferences.all(tx) if not row.name.startswith("switch:")]


async def in_one_batch(store, *operations):
    """Queue the operations while the writer is busy, so that it takes them together."""
    busy, go_on = threading.Event(), threading.Event()
    first = asyncio.create_task(store.write(lambda tx: (busy.set(), go_on.wait(30))))
    await asyncio.to_thread(busy.wait, 30)
    writes = [asyncio.create_task(store.write(operation)) for operation in operations]
    await asyncio.sleep(0)
    go_on.set()
    await first
    return writes


async def outcomes(writes):
    async with asyncio.timeout(30):
        return await asyncio.gather(*writes, return_exceptions=True)


async def test_a_failing_operation_is_undone_alone(store):
    seen = []
    writes = await in_one_batch(
        store,
        lambda tx: (seen.append(tx), put(tx, "a")),
        lambda tx: (put(tx, "b"), 1 / 0),
        lambda tx: (put(tx, "c"), put(tx, "a")),
        lambda tx: (put(tx, "d"), tx.execute(sa.text("SELECT nothing_at_all FROM tasks"))),
        lambda tx: (put(tx, "e"), next(iter(()))),
        lambda tx: (seen.append(tx), put(tx, "f")),
    )
    failed = [isinstance(outcome, Exception) for outcome in await outcomes(writes)]
    assert failed == [False, True, True, True, True, False]
    assert await store.read(names) == ["a", "f"]
    assert len(seen) == 2 and seen[0] is seen[1]


async def test_a_value_beyond_a_limit_of_postgres_is_no_outage(on_postgres):
    async with Store(on_postgres) as store:
        writes = await in_one_batch(store, lambda tx: put(tx, secrets.token_hex(10_000)), lambda tx: put(tx, "a"))
        too_long, fine = await outcomes(writes)
    assert (type(too_long), fine) == (sa.exc.OperationalError, "a")


async def test_a_result_is_released_only_after_commit(store):
    reached, go_on = threading.Event(), threading.Event()
    early, late = await in_one_batch(store, lambda tx: put(tx, "a"), lambda tx: (reached.set(), go_on.wait(30)))
    await asyncio.to_thread(reached.wait, 30)
    assert (await store.read(names), early.done()) == ([], False)
    go_on.set()
    assert (await early, store.database.read(names)) == ("a", ["a"])
    await late


async def test_a_commit_that_fails_reports_no_success_and_is_not_repeated(store):
    tries = []

    def lose_it(connection):
        raise sa.exc.OperationalError("COMMIT", None, OSError("The connection was lost."))

    for _ in range(2):  # between them at the latest, the writer commits its LISTEN, which would take the fault
        await store.write(names)
    sa.event.listen(store.database.backend.engine, "commit", lose_it, once=True)
    with pytest.raises(sa.exc.OperationalError):
        await store.write(lambda tx: tries.append(put(tx, "a")))
    await store.write(put, "b")
    assert (tries, await store.read(names)) == (["a"], ["b"])


async def test_a_full_disk_loses_no_write_that_was_reported(tmp_path):
    tries = []

    def fill(tx):
        tries.append(tx)
        if len(tries) == 1:
            tx.execute(sa.text("PRAGMA max_page_count = 1"))  # for this connection only
        with tx.savepoint():
            return put(tx, "big", "x" * 1_000_000)

    with closing(Database(f"sqlite:///{tmp_path}/crewline.db", Config())) as database:
        async with Store(database) as store:
            writes = await in_one_batch(store, lambda tx: put(tx, "a"), fill, lambda tx: put(tx, "b"))
            assert await outcomes(writes) == await store.read(names) == ["a", "big", "b"]
    assert len(tries) == 2


async def test_busy_threads_do_not_hold_up_a_read(store):
    go_on = threading.Event()
    slow = asyncio.gather(*(asyncio.to_thread(go_on.wait, 60) for _ in range(33)))
    try:
        assert await outcomes([store.read(names)]) == [[]]
    finally:
        go_on.set()
        await slow


async def test_a_closed_store_refuses_a_write(desk):
    async with Store(desk.database) as store:
        pass
    assert isinstance((await outcomes([store.write(put, "a")]))[0], RuntimeError)


async def test_another_process_wakes_a_watch_and_keeps_its_role_until_it_dies(store, desk, monkeypatch):
    def role_is_free():
        with desk.database.role("chat") as lock:
            return bool(lock)

    monkeypatch.setattr(store_module, "FALLBACK_POLL_SECONDS", 600)
    watch = store.watch(db.preferences)
    assert role_is_free()
    with subprocess.Popen([sys.executable, "-c", ANOTHER_PROCESS, desk.url], stdin=subprocess.PIPE) as other:
        async with asyncio.timeout(30):
            while not await store.read(names):
                await watch.wait(600)
        assert not role_is_free()
        other.kill()
    eventually(role_is_free)


def test_a_frozen_process_loses_its_role_and_its_turn_to_write(postgres, monkeypatch):
    def role_is_free():
        with database.role("chat") as lock:
            return bool(lock)

    with closing(Database(url := postgres.create_database(), Config())) as database:
        monkeypatch.setattr(backends, "FROZEN_SECONDS", 1)
        with closing(Database(url, Config())) as frozen, frozen.role("chat") as lock:
            lock.check()
            with pytest.raises(sa.exc.DBAPIError):
                frozen.write(lambda tx: (put(tx, "frozen"), database.write(put, "awake")))
            assert database.read(names) == ["awake"]
            eventually(role_is_free)
            with pytest.raises(sa.exc.DBAPIError):
                lock.check()


async def test_the_store_rides_out_a_postgres_restart(postgres, on_postgres, monkeypatch):
    restarts = []

    def cut_off(tx):
        put(tx, "during")
        if not restarts:
            restarts.append(postgres.restart())
        return put(tx, "after")

    monkeypatch.setattr(store_module, "FALLBACK_POLL_SECONDS", 600)
    async with Store(on_postgres) as store, asyncio.timeout(60):
        await store.write(put, "before")
        assert await store.write(cut_off) == "after"
        assert await store.read(names) == ["before", "during", "after"]
        watch = store.watch(db.preferences)
        for name in ("one", "two", "three"):  # more than the wake-ups that the reconnection leaves behind
            on_postgres.write(put, name)
            await watch.wait(600)


async def test_a_read_that_loses_its_connection_is_made_again(on_postgres):
    tries = []

    def query(tx):
        tries.append(tx.execute(sa.text("SELECT 1" if tries else "SELECT 0")).scalar())
        if len(tries) == 1:
            tx.execute(sa.text("SELECT pg_terminate_backend(pg_backend_pid())"))

    async with Store(on_postgres) as store:
        await store.read(query)
    assert tries == [0, 1]
