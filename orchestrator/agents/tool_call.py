"""Takes one tool call through the gate, runs it at most once where that matters, and saves its result."""

import asyncio
import json
import logging
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace

from orchestrator.agents import transcript
from orchestrator.agents.host import mirror, writers
from orchestrator.agents.providers.base import ToolResult
from orchestrator.agents.tools import registry
from orchestrator.agents.tools.base import Arguments, HeldRun, OutcomeUnknown, Shown, Tool, Use
from orchestrator.agents.tools.output import MAX_RESULT, fitted
from orchestrator.agents.transcript import Pending
from orchestrator.ledger.money import gate, payments
from orchestrator.ledger.money.gate import Action, Spend
from orchestrator.ledger.runs import approvals, outcomes, runs
from orchestrator.ledger.runs.outcomes import Go, Told, Waiting
from orchestrator.ledger.talk import turns
from orchestrator.protocol.amounts import parse_money
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.model_text import pruned
from orchestrator.protocol.text import clip, one_line
from orchestrator.settings.tools import ToolConfig, server_of, stand_in_name
from orchestrator.store.states import Payer, PaymentState
from orchestrator.store.tx import Tx

MAX_NESTING = 50
WRITE_ONE_FILE = ("write_file", "edit_file")

log = logging.getLogger(__name__)


class Postponed(Exception):
    """A call would take the run out of its worker's hands while its program is at work, so nothing was done."""


async def perform(held: HeldRun, pending: Pending, *, midway: bool = False) -> None:
    """Make a tool call. It gets a saved result, or is to be repeated: to wait, or to learn how a payment ended.

    `midway` means that the run's program is still at work, so a call that would make the run wait is Postponed.
    """
    admit = _admit_midway if midway else _admit
    try:
        tool, arguments = _read(held, pending)
        spend = await _spend(held, pending, tool, arguments)
        if not pending.started:
            await mirror.sync(held.store, held.settings, only=())
        prepared = await tool.prepare(held, arguments) if tool.prepare and not pending.started else None
        held.paying = spend is not None
        use = await held.store.write(admit, Use(held, pending.key, prepared=prepared), pending, tool, arguments, spend)
        if use:
            await _run(use, pending, tool, arguments)
    except CrewlineError as error:
        await held.store.write(_save, held, pending, Told(str(error), failed=True))
    finally:
        held.paying = False


def _read(held: HeldRun, pending: Pending) -> tuple[Tool, Arguments]:
    tool = held.tools.get(pending.call.name) or held.tools.get(stand_in_name(server_of(pending.call.name) or ""))
    if tool is None and pending.started:
        raise CrewlineError(outcomes.INTERRUPTED.text)
    if tool is None:
        known = ", ".join(name for name, one in held.tools.items() if one.listed) or "none"
        raise CrewlineError(f'There is no tool "{one_line(pending.call.name, 64)}" here. The tools are: {known}.')
    if pruned(pending.call.arguments, MAX_NESTING) != pending.call.arguments:
        raise CrewlineError(f"The arguments are nested more than {MAX_NESTING} deep. Send something flatter.")
    try:
        arguments = json.loads(pending.call.arguments or "{}")
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        raise CrewlineError("The arguments must be one JSON object.")
    return tool, tool.check(arguments)


def _rule(held: HeldRun, tool: Tool) -> ToolConfig:
    return held.settings.config.tools.get(tool.spec.name) or ToolConfig()


def _exactly(tool: Tool, arguments: Arguments) -> str:
    return f"{tool.spec.name} {json.dumps(arguments, ensure_ascii=False)}"


async def _spend(held: HeldRun, pending: Pending, tool: Tool, arguments: Arguments) -> Spend | None:
    rule = _rule(held, tool)
    if not tool.spends and rule.spending is None:
        return None
    own = await held.store.read(payments.currency_asked_in, held.run, pending.key)
    if tool.spends:
        return replace(tool.spends(arguments, own), always_ask=rule.approval)
    if rule.spending not in arguments:
        raise CrewlineError(f'This tool spends money, so it needs its amount in "{rule.spending}".')
    payee = str(arguments.get(rule.payee or "") or tool.spec.name)
    money = parse_money(arguments[rule.spending], own, _currency(rule, tool, arguments))
    purpose = f"a call of the tool {tool.spec.name}"
    return Spend(money.cents, payee, purpose, Payer.ASKER, _exactly(tool, arguments), rule.approval, money.currency)


def _currency(rule: ToolConfig, tool: Tool, arguments: Arguments) -> str:
    """The currency that a spending tool will use, or "" if it has no argument for one."""
    declared = tool.spec.parameters.get("properties") or {}
    name = rule.currency or next((one for one in (*arguments, *declared) if one.lower() == "currency"), None)
    if name is None:
        return ""
    shape = declared.get(name)
    given = arguments.get(name) or (shape.get("default") if isinstance(shape, dict) else None)
    if not given and rule.currency:
        raise CrewlineError(f'This tool spends money, so it needs its currency in "{name}".')
    return str(given or "")


def _action(held: HeldRun, tool: Tool, arguments: Arguments) -> Action | None:
    if _rule(held, tool).approval:
        return Action(f"Use the tool {tool.spec.name}", _exactly(tool, arguments))
    return tool.asks(held, arguments) if tool.asks else None


def _admit(tx: Tx, use: Use, pending: Pending, tool: Tool, arguments: Arguments, spend: Spend | None) -> Use | None:
    """Everything that comes before a tool runs. None if there is nothing left to run."""
    held = use.held
    held.require_current(tx)
    writes = tool.writes or not tool.repeatable
    run = gate.admit(tx, held.claim, writes=writes and not (pending.started or spend))  # a spend has its own check
    permit_key = f"permit:{pending.key}"
    verdict: Go | Told | Waiting = Go()
    if spend:
        verdict = gate.spend(tx, held.claim, pending.key, spend)
    elif pending.started:
        verdict = outcomes.INTERRUPTED
    elif action := _action(held, tool, arguments):
        verdict = gate.permit(tx, held.claim, permit_key, action, repeatable=tool.repeatable)
    elif approvals.of_request(tx, run, permit_key) or (tool.run and approvals.of_request(tx, run, pending.key)):
        # The rule that made it ask is gone, but the answer may have been no.
        verdict = Told("The settings changed since this was asked, so nothing was done.", failed=True)
    if isinstance(verdict, Go) and tool.act:
        verdict = tool.act(tx, use, arguments)
    if isinstance(verdict, Told):
        _save(tx, held, pending, verdict)
    if not isinstance(verdict, Go):
        return None
    if verdict.payment or not tool.repeatable:
        runs.save_step(tx, run, transcript.Kind.STARTED, {})
    return replace(use, payment=verdict.payment)


def _admit_midway(
    tx: Tx, use: Use, pending: Pending, tool: Tool, arguments: Arguments, spend: Spend | None
) -> Use | None:
    admitted = _admit(tx, use, pending, tool, arguments, spend)
    if runs.holding(tx, use.held.claim) is None:
        raise Postponed  # which rolls it all back
    return admitted


async def _run(use: Use, pending: Pending, tool: Tool, arguments: Arguments) -> None:
    assert tool.run is not None
    try:
        async with _followed(use, tool, arguments):
            outcome, output = PaymentState.PAID, await tool.run(use, arguments)
    except OutcomeUnknown as error:
        outcome, output = PaymentState.UNKNOWN, str(error)
    except CrewlineError as error:
        outcome, output = PaymentState.FAILED, str(error)
    except asyncio.CancelledError:
        if use.payment:
            await use.held.store.write(payments.finish, use.payment.id, PaymentState.UNKNOWN, "Crewline was stopped.")
        raise
    except Exception as error:
        log.exception("The tool %s failed.", tool.spec.name)
        outcome, output = PaymentState.UNKNOWN, f"The tool failed unexpectedly ({type(error).__name__})."
    text, picture = (output.text, output.picture) if isinstance(output, Shown) else (output, "")
    text = await fitted(use, text)
    if not use.payment:  # nothing may come between a payment and its record
        await mirror.sync(use.held.store, use.held.settings, _may_have_changed(use, tool, arguments))
    await use.held.store.write(_finish, use, pending, outcome, text, picture)


def _may_have_changed(use: Use, tool: Tool, arguments: Arguments) -> list[str] | None:
    """The files of the team's workspace that a call can have changed, or None for any."""
    settings = use.held.settings
    if tool.spec.name in WRITE_ONE_FILE and not settings.checkout:
        return [name] if (name := writers.inside(settings.workspace, arguments["path"])) else None
    return [] if tool in registry.READING else None


def _followed(use: Use, tool: Tool, arguments: Arguments) -> AbstractAsyncContextManager[None]:
    """Note which files a call changes. A check's shell counts, though it is safe to repeat."""
    held, name = use.held, tool.spec.name
    if use.payment or not (tool.writes or not tool.repeatable or name == "shell"):
        return nullcontext()
    return writers.step(held.store, held.settings, held.run, arguments["path"] if name in WRITE_ONE_FILE else None)


def _finish(tx: Tx, use: Use, pending: Pending, outcome: PaymentState, output: str, picture: str) -> None:
    if use.payment:
        payments.finish(tx, use.payment.id, outcome, output)
        if outcome is PaymentState.UNKNOWN:
            return
        output = payments.report(tx, use.payment, output)
    _save(tx, use.held, pending, Told(output, failed=outcome is not PaymentState.PAID), picture)


def _save(tx: Tx, held: HeldRun, pending: Pending, result: Told, picture: str = "") -> None:
    if run := runs.holding(tx, held.claim):
        text = clip(held.settings.redact(result.text), MAX_RESULT).encode(errors="replace").decode()
        transcript.save(tx, run, ToolResult(pending.call.id, text, result.failed, picture))
        runs.sign_of_life(tx, run)
        if not ((tool := held.tools.get(pending.call.name)) and tool.own_facts):
            turns.saw_outside(tx, run)
