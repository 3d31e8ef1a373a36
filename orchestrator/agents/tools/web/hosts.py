"""The `ask_for_hosts` tool, and what an agent is told of a host that its sandbox refused."""

from orchestrator.agents.host.proxy import Refused
from orchestrator.agents.tools.base import HeldRun, Use, ledger_tool
from orchestrator.ledger.runs.outcomes import Told, Waiting
from orchestrator.ledger.work import host_requests
from orchestrator.store.tx import Tx


@ledger_tool
def ask_for_hosts(tx: Tx, use: Use, hosts: tuple[str, ...]) -> Told | Waiting:
    """Ask the owner to let your sandbox reach hosts that it refused, for this task. Name all that you will need."""
    return host_requests.ask(tx, use.held.claim, use.key, hosts)


def refusals(held: HeldRun, refused: Refused) -> str:
    """Nothing, or lines to end a result with."""
    if ask_for_hosts.spec.name in held.tools:
        cure = f"If you need that, call {ask_for_hosts.spec.name}."
    else:
        cure = f"The owner can allow that with /agent allow {held.run.agent} HOST."
    return f"\n{said}" if (said := refused.take(cure)) else ""
