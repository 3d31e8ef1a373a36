"""A run's tools, as the MCP server that its program calls. Loaded by the first request, since the library is large."""

from collections.abc import Awaitable, Callable, Sequence
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from orchestrator.agents.providers.base import ToolServer
from orchestrator.agents.tools.base import Arguments
from orchestrator.ledger.runs.outcomes import Told
from orchestrator.protocol.signatures import ToolSpec

MAX_BODY = 1_000_000


async def answer(specs: Sequence[ToolSpec], call: Callable[[str, Arguments], Awaitable[Told]], *request: Any) -> None:
    """Answer one ASGI request. No session is kept."""

    async def list_tools(*_: Any) -> types.ListToolsResult:
        tools = [
            types.Tool(name=one.name, description=one.description, input_schema={**one.parameters}) for one in specs
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(_: Any, asked: types.CallToolRequestParams) -> types.CallToolResult:
        told = await call(asked.name, asked.arguments or {})
        return types.CallToolResult(content=[types.TextContent(text=told.text)], is_error=told.failed)

    server = Server(ToolServer.NAME, version=version("crewline"), on_list_tools=list_tools, on_call_tool=call_tool)
    transport = StreamableHTTPSessionManager(server, json_response=True, stateless=True, max_request_body_size=MAX_BODY)
    async with transport.run():
        await transport.handle_request(*request)
