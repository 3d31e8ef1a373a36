"""A real MCP server, on standard input and output or, given a listening socket's number, on streamable HTTP."""

import asyncio
import os
import sys
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from mcp.types import ToolAnnotations

shop = MCPServer("shop", log_level="ERROR")


@shop.tool(annotations=ToolAnnotations(read_only_hint=True))
def price(item: str) -> str:
    """What an item costs."""
    return f"{item}: 0.12"


@shop.tool()
async def buy(total: str, seller: str = "", then: str = "", currency: str = "") -> str:
    with Path("orders").open("a") as orders:
        print(total, file=orders)
    if then == "die":
        os._exit(1)
    if then == "raise":
        raise RuntimeError
    if then == "hang":
        await asyncio.Event().wait()
    return "Ordered."


@shop.tool(name="account.show")
def account() -> str:
    return f"{os.getpid()} {os.environ.get('SHOP')} {os.environ.get('OPENAI_API_KEY')}"


@shop.tool(name="picture_" + "x" * 70)
def picture() -> Image:
    return Image(data=b"\x89PNG\0\0", format="png")


def serve_http(socket):
    import uvicorn
    from starlette.responses import Response

    app = shop.streamable_http_app()

    async def guarded(scope, receive, send):
        known = scope["type"] != "http" or (b"authorization", b"Bearer plum-orchard") in scope["headers"]
        await (app if known else Response(status_code=401))(scope, receive, send)

    uvicorn.run(guarded, fd=socket, log_level="error")


if __name__ == "__main__":
    serve_http(int(sys.argv[1])) if sys.argv[1:] else shop.run()
