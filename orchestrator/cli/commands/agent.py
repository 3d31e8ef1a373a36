"""The commands of an outside agent: the operations under `crewline agent`, and `crewline mcp`."""

import asyncio
import inspect
import logging
from typing import Annotated, Any

import typer

from orchestrator.cli import client
from orchestrator.cli.commands import roster
from orchestrator.cli.output import to_json
from orchestrator.gateways.operations import OPERATIONS
from orchestrator.gateways.operations.base import Arguments, Operation
from orchestrator.gateways.operations.waiting import perform
from orchestrator.service import home, logs
from orchestrator.service.supervision import a_signal, supervise
from orchestrator.settings.load import load
from orchestrator.store.writer import Store

app = typer.Typer()
agent = typer.Typer(
    help="Invite and manage agents, or act as one. An agent's commands print JSON.", no_args_is_help=True
)
agent.add_typer(roster.for_one_agent)
app.add_typer(agent, name="agent")

COMMANDS = {
    "heartbeat": "heartbeat",
    "send": "send_message",
    "read": "read_messages",
    "create": "create_task",
    "tasks": "list_tasks",
    "show": "show_task",
    "claim": "claim_task",
    "renew": "renew_task",
    "checkpoint": "save_checkpoint",
    "finish": "finish_task",
    "block": "block_task",
    "spend": "request_spend",
    "verdict": "await_verdict",
    "leave": "leave_team",
}
NOT_YET, REFUSED = 3, 4  # exit codes; Typer takes 2 for a usage error


def _add(name: str, operation: Operation) -> None:
    """Make an operation a command. What it needs are the arguments, and the rest are options."""

    def command(idempotency_key: str = "", **given: Any) -> None:
        answer = client.connect().call(operation.name, idempotency_key, **given)
        typer.echo(to_json(answer))
        raise typer.Exit(_exit_code(operation, answer))

    signature = inspect.signature(operation.function)
    key = inspect.Parameter("idempotency_key", inspect.Parameter.KEYWORD_ONLY, default="", annotation=str)
    parameters = [*list(signature.parameters.values())[2:], *([key] if operation.method == "POST" else [])]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    agent.command(name, help=" ".join((operation.function.__doc__ or "").split()))(command)


def _exit_code(operation: Operation, answer: Any) -> int:
    """Choose the exit code, so that `crewline agent spend … && pay` is safe."""
    if "request" in answer:
        return {"approved": 0, "pending": NOT_YET}.get(answer["state"], REFUSED)
    return NOT_YET if operation.name == "claim_task" and answer["task"] is None else 0


for _name, _operation in COMMANDS.items():
    _add(_name, OPERATIONS[_operation])


@app.command()
def mcp(
    http: Annotated[
        bool, typer.Option("--http", help="Serve HTTP, as `crewline run` does, but run no agents.")
    ] = False,
) -> None:
    """Offer an agent's operations as MCP tools, over standard input and output."""
    if http:
        return _serve_http()
    from orchestrator.gateways.mcp_server import serve_stdio

    connected = client.connect()

    async def remotely(operation: Operation, arguments: Arguments, key: str) -> Any:
        return await asyncio.to_thread(connected.call, operation.name, key, **arguments)

    async def locally(here: client.Local) -> None:
        async def run(operation: Operation, arguments: Arguments, key: str) -> Any:
            return await perform(store, await asyncio.to_thread(here.prepare, operation.name, key, arguments))

        async with Store(here.database) as store:
            await serve_stdio(run)

    return asyncio.run(locally(connected) if isinstance(connected, client.Local) else serve_stdio(remotely))


def _serve_http() -> None:
    from orchestrator.gateways import http

    async def serve() -> None:
        async with Store(database) as store:
            await supervise({"signal": a_signal(), "HTTP": http.run(settings, store)})

    logs.set_up(settings := load(), logging.INFO)
    with home.opened(settings) as (_, database):
        database.write(home.enrol, settings)
        typer.echo(f"MCP is at {settings.config.http.address(settings.port)}/mcp", err=True)
        asyncio.run(serve())
