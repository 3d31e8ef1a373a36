"""The `spend` tool, which runs the owner's payment command once the gate has said yes."""

import json

from orchestrator.agents.host import agent_code
from orchestrator.agents.host.process import run_process
from orchestrator.agents.tools.base import Arguments, OutcomeUnknown, Use, tool
from orchestrator.ledger.money.gate import Spend
from orchestrator.ledger.runs import runs
from orchestrator.protocol.amounts import decimal_text, parse_money
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.protocol.times import duration_text

MAX_OUTPUT_BYTES = 20_000
SHELL_SIGNAL_BASE = 128  # a shell script exits with 128 + N when its child is killed by signal N


def _request(arguments: Arguments, own_currency: str) -> Spend:
    """The spend that a call asks for. Card and command get the same single line, so what is approved is paid."""
    payee, purpose = (one_line(arguments[name], len(arguments[name]) + 1) for name in ("payee", "purpose"))
    if not payee or not purpose:
        raise CrewlineError("A spend needs a payee and a purpose.")
    money = parse_money(arguments["amount"], own_currency, arguments.get("currency", ""))
    return Spend(money.cents, payee, purpose, currency=money.currency)


@tool(repeatable=False, spends=_request)
async def spend(use: Use, amount: str, payee: str, purpose: str, currency: str = "") -> str:
    """Pay someone. The amount is a decimal string, such as "19.99". Give `currency`, such as "EUR", only if it is not
    the owner's. Larger amounts wait for another agent's or the owner's approval. The result says whether it was
    paid."""
    settings, money = use.held.settings, use.held.settings.config.money
    assert use.payment is not None and money.command is not None
    approved = _request(
        {"amount": amount, "currency": currency, "payee": payee, "purpose": purpose}, use.payment.currency
    )
    order = {
        "id": use.payment.key,
        "amount": decimal_text(use.payment.amount, use.payment.currency),
        "currency": use.payment.currency,
        "payee": approved.payee,
        "purpose": approved.purpose,
        "task": (await use.held.store.read(runs.task_of, use.held.run)).name,
    }
    agent_code.check_payment_command(settings)  # a link may have changed since the start
    try:
        finished = await run_process(
            money.command,
            stdin=json.dumps(order).encode() + b"\n",
            cwd=settings.home,
            env=settings.child_env(money.env),
            timeout=money.timeout.total_seconds(),
            limit=MAX_OUTPUT_BYTES,
        )
    except OSError as error:
        raise CrewlineError(f"money.command could not be started ({error.strerror}): {money.command[0]}") from None
    if finished.code is None:
        raise OutcomeUnknown(f"The payment command did not finish within {duration_text(money.timeout)}.")
    if finished.code < 0 or SHELL_SIGNAL_BASE < finished.code <= SHELL_SIGNAL_BASE + 64:
        raise OutcomeUnknown("The payment command was ended by a signal.")
    if finished.code:
        said = (finished.stderr or finished.stdout).strip()
        raise CrewlineError(f"The payment command exited with {finished.code}. {settings.redact(said)[-1000:]}".strip())
    return finished.stdout.strip()
