"""The operations as MCP tools."""

import json
from collections.abc import Awaitable, Callable
from functools import cache
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from orchestrator.gateways.operations import OPERATIONS, PROTOCOL
from orchestrator.gateways.operations.base import MAX_WAIT, Arguments, Operation
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.signatures import describe
from orchestrator.protocol.text import one_line

Run = Callable[[Operation, Arguments, str], Awaitable[Any]]  # the last argument is an idempotency key

KEY = "idempotency_key"
KEY_SCHEMA = {"type": "string", "description": "A call with the same key acts only once."}
LEFT_OUT = ("poll_messages", "mark_read", "clean_rooms")  # for programs; a model has no use for them
LONGEST_WAIT = 50  # seconds; clients give up on a call after 60, so the answer has to come before that
KEYED = ("send_message", "create_task", "request_spend")  # the others are refused, or change nothing, when repeated


@cache
def _tools() -> dict[str, tuple[types.Tool, Callable[[Arguments], Arguments]]]:
    tools = {}
    for name, operation in OPERATIONS.items():
        if name not in LEFT_OUT:
            spec, check = describe(operation.function, skip=2)
            schema = dict(spec.parameters)
            if name in KEYED:
                schema["properties"][KEY] = KEY_SCHEMA
            hints = types.ToolAnnotations(read_only_hint=operation.method == "GET")
            tool = types.Tool(name=name, description=spec.description, input_schema=schema, annotations=hints)
            tools[name] = tool, check
    return tools


def _server(run: Run) -> Server[Any]:
    async def list_tools(*_: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool for tool, _ in _tools().values()])

    async def call_tool(_: Any, asked: types.CallToolRequestParams) -> types.CallToolResult:
        given = dict(asked.arguments or {})
        key = str(given.pop(KEY, None) or "")
        try:
            if asked.name not in _tools():
                raise CrewlineError(f'There is no tool "{one_line(asked.name, 64)}".')
            arguments = _tools()[asked.name][1](given)
            if LONGEST_WAIT < arguments.get("wait", 0) <= MAX_WAIT:
                arguments["wait"] = LONGEST_WAIT
            answer = await run(OPERATIONS[asked.name], arguments, key)
        except CrewlineError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        text = types.TextContent(text=json.dumps(answer, ensure_ascii=False))
        return types.CallToolResult(content=[text], structured_content=answer)

    return Server(
        "crewline", version=version("crewline"), instructions=PROTOCOL, on_list_tools=list_tools, on_call_tool=call_tool
    )


async def serve_stdio(run: Run) -> None:
    server = _server(run)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


async def answer_http(run: Run, scope: Scope, receive: Receive, send: Send, max_body: int) -> None:
    """Answer one MCP request. Each has its own token and no session, so any Crewline on the database can."""
    transport = StreamableHTTPSessionManager(
        _server(run), json_response=True, stateless=True, max_request_body_size=max_body, json_cancel_on_disconnect=True
    )
    async with transport.run():
        await transport.handle_request(scope, receive, send)
