"""LangGraph: three nodes in a row, each checkpoint written before the next node starts."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypedDict

from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph

from benchmarks.engines import Engine, sqlite_path

NODES = ("claim", "work", "report")


class State(TypedDict):
    steps: int


async def step(state: State) -> State:
    return {"steps": state["steps"] + 1}


@asynccontextmanager
async def opened(url: str, in_flight: int) -> AsyncIterator[Engine]:
    builder = StateGraph(State).add_sequence([(name, step) for name in NODES]).add_edge(START, NODES[0])
    free: asyncio.Queue[Any] = asyncio.Queue()
    threads = []

    async def run_task(number: int) -> None:
        threads.append(thread := {"configurable": {"thread_id": str(number)}})
        graph = await free.get()
        await graph.ainvoke({"steps": 0}, thread, durability="sync")
        free.put_nowait(graph)

    async def stored() -> int:
        saved = [await savers[0].aget(thread) for thread in threads]
        return sum(checkpoint["channel_values"]["steps"] == len(NODES) for checkpoint in saved)

    async with AsyncExitStack() as stack:
        if path := sqlite_path(url):
            savers = [await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(path))] * in_flight
            await savers[0].conn.execute("PRAGMA synchronous=FULL")
        else:  # a saver runs one statement at a time, even over a pool, so each task in flight gets its own
            savers = [
                await stack.enter_async_context(AsyncPostgresSaver.from_conn_string(url)) for _ in range(in_flight)
            ]
        await savers[0].setup()
        for saver in savers:
            free.put_nowait(builder.compile(checkpointer=saver))
        yield Engine(run_task, stored)
