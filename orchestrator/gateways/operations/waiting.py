"""Runs a call on the service's store, and sleeps between tries for as long as it asked to wait."""

import asyncio
import time
from dataclasses import replace
from typing import Any

from orchestrator.gateways.operations.base import Invocation, act
from orchestrator.store import schema as db
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

AFTER_A_FALSE_ALARM = 0.2  # seconds; a try writes, and so may wake this very loop


async def perform(store: Store, call: Invocation) -> Any:
    if call.operation.only_reads:
        return await store.read(act, call)
    waiting, seconds = call.operation.waiting, call.arguments.get("wait", 0)
    end = time.monotonic() + seconds
    watch = store.watch(db.messages, db.runs, db.tasks, db.approvals, db.projects, db.tokens)
    answer = await store.write(act, call, last=not seconds)
    if waiting is None or waiting.is_over(answer) or not seconds:
        return answer
    if waiting.through:
        operation, arguments = waiting.through(answer)
        follow_up = replace(call, operation=operation, arguments={**arguments, "wait": seconds}, key="")
        return await perform(store, follow_up)

    def is_worth_a_look(tx: Tx) -> bool:
        return waiting.is_worth_a_look(tx, call.identify(tx), call.arguments)

    while (left := end - time.monotonic()) > 0:
        if not await store.read(is_worth_a_look):
            await watch.wait(left)
        elif waiting.is_over(answer := await store.write(act, call, last=False)):
            break
        else:
            await asyncio.sleep(AFTER_A_FALSE_ALARM)
    return answer
