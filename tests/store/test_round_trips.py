"""What a task costs on Postgres, counted on the wire."""

import asyncio

import pytest

from benchmarks.engines import crewline
from orchestrator.store import writer
from tests.servers.relay import Relay


@pytest.fixture
def relay(postgres, blank_postgres, monkeypatch):
    monkeypatch.setattr(writer, "FRESH_SECONDS", 600)  # or a slow machine would count more
    with Relay(postgres.create_database(like=blank_postgres)) as relay:
        yield relay


async def test_a_task_alone_takes_twelve_on_the_writer(relay):
    counts = []
    async with crewline.opened(relay.url, 1) as engine:
        for number in range(6):
            before = relay.round_trips(only_writer=True)
            await engine.run_task(number)
            await asyncio.sleep(0.05)  # for whatever follows the result
            counts.append(relay.round_trips(only_writer=True) - before)
    assert 0 < sorted(counts[1:])[2] <= 12


async def test_with_32_in_flight_a_task_takes_three(relay):
    async def client(first, count):
        for number in range(count):
            await engine.run_task(first + number)

    async with crewline.opened(relay.url, 32) as engine:
        await client(0, 2)
        before = relay.round_trips(only_writer=True)
        await asyncio.gather(*(client(100 * number, 4) for number in range(1, 33)))
        assert 0 < relay.round_trips(only_writer=True) - before <= 3 * 128


def test_from_telegram_to_the_delivered_result_takes_sixty_on_all_connections(relay, crew):
    crew.env["CREWLINE_DATABASE_URL"], counts = relay.url, []
    crew.script("jim", lambda _: "[DONE] It is 42.")
    crew.serve()
    for number in range(6):
        before = relay.round_trips()
        crew.owner.say(f"@jim [TASK:sum{number}] Add it up.")
        crew.tg.wait_for(f"sum{number} is DONE")
        counts.append(relay.round_trips() - before)
        crew.tg.wait_for(f"sum{number} · DONE")
    assert 0 < sorted(counts[1:])[2] <= 60
