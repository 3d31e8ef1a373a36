"""Runs a check command. It is a shell call like any other, with its sandbox and approval, that no model has to make."""

import json
from dataclasses import replace

from orchestrator.agents import tool_call, transcript
from orchestrator.agents.providers.base import Reply, ToolCall
from orchestrator.agents.tools.base import HeldRun
from orchestrator.agents.tools.registry import is_granted
from orchestrator.agents.tools.shell import shell
from orchestrator.agents.transcript import Pending, Transcript
from orchestrator.ledger.runs import runs
from orchestrator.ledger.work import checks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store.tx import Tx

MAX_FINDINGS = 1500


async def work(held: HeldRun) -> None:
    owners = await held.store.read(checks.is_owners, held.run)
    if not owners and not is_granted(held.settings.config, held.run.agent, shell.spec.name):
        raise CrewlineError(f"{held.run.agent} named the check command, but has no shell.")
    held.tools = {shell.spec.name: replace(shell, repeatable=True, asks=None if owners else shell.asks)}
    while not held.stopping and (pending := await held.store.write(_next, held)):
        await tool_call.perform(held, pending)


def _next(tx: Tx, held: HeldRun) -> Pending | None:
    run = runs.proceed(tx, held.claim)
    if not runs.steps_of(tx, run.id):
        transcript.save(tx, run, Reply("", (ToolCall("check", shell.spec.name, json.dumps({"command": run.prompt})),)))
    story = Transcript().caught_up(tx, run)
    if story.pending:
        return story.pending[0]
    _, result = story.finished[-1]
    checks.conclude(tx, run, passed=not result.failed, findings=result.text[-MAX_FINDINGS:])
    return None
