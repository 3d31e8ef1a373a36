"""The writer thread, wake-ups and roles."""

import asyncio
import os
import secrets
import select
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from datetime import timedelta

import pytest
import sqlalchemy as sa

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.config import Config
from orchestrator.store import backends
from orchestrator.store import schema as db
from orchestrator.store import writer as store_module
from orchestrator.store.database import Away, Database
from orchestrator.store.writer import Store
from tests.support.crew import eventually, reserved_port

ANOTHER_PROCESS = """
import sys
from orchestrator.store import schema as db
from orchestrator.store.database import Database
database = Database(sys.argv[1], None)
with database.role("chat") as lock:
    assert lock
    database.write(db.preferences.add, db.Preference(name="elsewhere", value="ours"))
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


def put(tx, name, value="ours"):
    return db.preferences.add(tx, db.Preference(name=name, value=value)).name


def names(tx):
    return [row.name for row in db.preferences.all(tx) if row.value.startswith("ours")]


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
    assert seen[-2] is seen[-1]


async def test_the_owners_write_passes_those_of_agents_and_waits_for_one_at_most(store, monkeypatch):
    async def as_agent(operation):
        store_module.IN_BACKGROUND.set(True)
        return await store.write(operation)

    monkeypatch.setattr(store_module, "BATCH_SECONDS", -1)
    busy, go_on = threading.Event(), threading.Event()
    writes = [asyncio.create_task(as_agent(lambda _: (busy.set(), go_on.wait(30))))]
    writes += [asyncio.create_task(as_agent(lambda tx, name=name: put(tx, name))) for name in "abc"]
    await asyncio.to_thread(busy.wait, 30)
    writes.append(asyncio.create_task(store.write(put, "pause")))
    await asyncio.sleep(0)
    go_on.set()
    assert (await outcomes(writes))[1:] == ["a", "b", "c", "pause"]
    assert await store.read(names) == ["pause", "a", "b", "c"]


async def test_a_write_joins_the_batch_that_is_waiting_for_its_turn(store, monkeypatch):
    def slowly(*given, **more):
        waiting.set()
        assert turn.wait(30)
        return begin(*given, **more)

    waiting, turn, begin = threading.Event(), threading.Event(), store.database.backend.begin
    monkeypatch.setattr(store.database.backend, "begin", slowly)
    early = asyncio.create_task(store.write(lambda tx: tx))
    assert await asyncio.to_thread(waiting.wait, 30)
    late = asyncio.create_task(store.write(lambda tx: tx))
    await asyncio.sleep(0)
    turn.set()
    assert await early is await late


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


@pytest.mark.parametrize("worked", [True, False])
async def test_a_commit_that_gets_no_answer_takes_effect_exactly_once(store, monkeypatch, worked):
    backend, tries = store.database.backend, []

    def lose_the_answer(*arguments, announce):
        if len(tries) == 1 and not lost:
            lost.append(commit(*arguments, announce=announce) if worked else None)
            raise sa.exc.OperationalError("COMMIT", None, OSError("The connection was lost."))
        return commit(*arguments, announce=announce)

    def pay(tx):
        tries.append(tx)
        return put(tx, f"payment {len(tries)}")

    await store.write(put, "a")
    commit, lost = backend.commit, []
    monkeypatch.setattr(backend, "commit", lose_the_answer)
    paid = await store.write(pay)
    assert lost and paid == ("payment 1" if worked else "payment 2")
    assert await store.read(names) == ["a", paid]


async def test_a_write_outwaits_any_outage_unless_it_is_withdrawn_or_crewline_stops(store, monkeypatch):
    def begin(connection, *, write):
        if away:
            refused.append(write)
            raise sa.exc.OperationalError("BEGIN", None, OSError("Connection refused."))
        return real(connection, write=write)

    real, away, refused = store.database.backend.begin, True, []
    monkeypatch.setattr(store_module, "RETRY_SECONDS", (0.001,))
    monkeypatch.setattr(store.database.backend, "begin", begin)
    withdrawn, kept = (asyncio.create_task(store.write(put, name)) for name in ("withdrawn", "kept"))
    read = asyncio.create_task(store.read(lambda _: "read"))
    await asyncio.to_thread(eventually, lambda: min(refused.count(True), refused.count(False)) > 20)
    withdrawn.cancel()
    away = False
    assert await outcomes([kept, read]) == ["kept", "read"] and await store.read(names) == ["kept"]
    away = True
    store.give_up_in(0)
    assert isinstance((await outcomes([store.write(put, "late")]))[0], sa.exc.OperationalError)


async def test_a_full_disk_loses_no_write_that_was_reported(tmp_path):
    tries = []

    def fill(tx):
        tries.append(tx)
        if len(tries) == 1:
            tx.execute(sa.text("PRAGMA max_page_count = 1"))  # for this connection only
        with tx.savepoint():
            return put(tx, "big", "ours" * 250_000)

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


def test_a_notification_counts_that_came_in_with_the_end_of_a_pipeline(on_postgres):
    with on_postgres.backend.engine.connect() as ours:
        assert [on_postgres.backend.changed_elsewhere(ours) for _ in range(2)] == [True, False]
        on_postgres.write(put, "elsewhere")
        libpq = ours.connection.driver_connection.pgconn
        assert select.select([libpq.socket], [], [], 30)[0]
        libpq.consume_input()
        assert on_postgres.backend.changed_elsewhere(ours)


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


def test_a_process_that_freezes_while_it_sends_its_writes_loses_its_turn(postgres, monkeypatch):
    class Freezing(list):
        def __iter__(self):
            yield from self[:-1]
            if not others:
                others.append(threading.Thread(target=database.write, args=(put, "awake")))
                others[0].start()
                others[0].join(30)
            yield self[-1]

    for name in ("FROZEN_SECONDS", "STALLED_SECONDS"):
        monkeypatch.setattr(backends, name, 1)
    url, others = postgres.create_database(), []
    with closing(Database(url, Config())) as database, closing(Database(url, Config())) as frozen:
        send = frozen.backend.send
        monkeypatch.setattr(frozen.backend, "send", lambda connection, all_of: send(connection, Freezing(all_of)))
        with pytest.raises(sa.exc.DBAPIError) as lost:
            frozen.write(put, "frozen")
        assert backends.is_outage(lost.value)
        assert database.read(names) == ["awake"]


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


@pytest.mark.parametrize("hours", [1, -1])
async def test_a_gap_in_the_clock_is_reported_once_and_before_any_other_write(desk, hours):
    happened = []
    async with Store(desk.database, lambda _, gap: happened.append(round(gap / timedelta(hours=1)))) as store:
        await store.write(lambda _: happened.append("before"))
        desk.now += timedelta(hours=hours)
        for _ in range(2):
            await store.write(lambda _: happened.append("after"))
    assert happened[:3] == ["before", hours, "after"] and happened.count(hours) == 1


def test_only_a_database_that_may_come_back_counts_as_away(postgres, tmp_path):
    def fault(url):
        with pytest.raises(CrewlineError, match="cannot be opened") as raised:
            Database(url, Config())
        return raised.type

    url = postgres.create_database()
    with ExitStack() as stack:
        assert fault(url.replace(str(postgres.port), str(reserved_port(stack)))) is Away
    for wrong in (f"{url}_missing", url.replace("crewline@", "nobody@"), f"sqlite:///{tmp_path}/no/such/folder.db"):
        assert fault(wrong) is CrewlineError


@pytest.mark.skipif(
    not shutil.which("pgbouncer") and os.environ.get("CREWLINE_TEST_PGBOUNCER") != "required",
    reason="PgBouncer is not installed",
)
@pytest.mark.parametrize(("mode", "round_robin"), [("transaction", 0), ("transaction", 1), ("session", 0)])
def test_a_pooler_is_refused_unless_it_keeps_sessions(postgres, tmp_path, mode, round_robin):
    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with ExitStack() as stack:
        port = reserved_port(stack)
        (settings := tmp_path / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=crewline\n[pgbouncer]\nauth_type = any\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\npool_mode = {mode}\n"
            f"server_round_robin = {round_robin}\n"
        )
        unprivileged = ["--user", "nobody"] if os.geteuid() == 0 else []
        pooler = stack.enter_context(subprocess.Popen(["pgbouncer", *unprivileged, settings]))
        stack.callback(pooler.kill)
        eventually(listens)
        url = postgres.create_database().replace(str(postgres.port), str(port))
        if mode == "session":
            with closing(Database(url, Config())) as database:
                assert database.write(put, "a") == "a"
        else:
            with pytest.raises(CrewlineError, match="pool_mode = session"):
                Database(url, Config())
