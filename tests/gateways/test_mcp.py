"""The real MCP client against `crewline mcp` and /mcp."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from orchestrator.gateways import mcp_server
from tests.support import forks


@asynccontextmanager
async def connected(crew, ann, way):
    if way == "http":
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {ann.token}"}, timeout=90)
        async with http, mcp.Client(streamable_http_client(f"{ann.url}/mcp", http_client=http)) as client:
            yield client
        return
    where = {"CREWLINE_URL": ann.url} if way == "stdio to a URL" else {"CREWLINE_HOME": str(crew.home)}
    env = {"HOME": crew.env["HOME"], "CREWLINE_TOKEN": ann.token, **where}
    async with mcp.Client(mcp.StdioServerParameters(command=forks.CREWLINE, args=["mcp"], env=env)) as client:
        yield client


@pytest.mark.parametrize("way", ["stdio", "stdio to a URL", "http"])
async def test_a_client_claims_asks_for_100_dollars_waits_for_the_tap_and_finishes(crew, way):
    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    ann = crew.invite("ann")
    crew.serve().owner.say("@ann [TASK:server] Renew the server.")
    ann.ask("/v1/tasks")
    async with connected(crew, ann, way) as client:
        assert {"claim_task", "request_spend"} <= {tool.name for tool in (await client.list_tools()).tools}
        assert (await call("claim_task", wait=50))["task"]["name"] == "server"
        assert (await client.call_tool("request_spend", {"amount": "-5", "payee": "a", "purpose": "b"})).is_error
        asking = asyncio.create_task(
            call("request_spend", amount=100, payee="Example Hosting", purpose="a year", wait=50)
        )
        card = await asyncio.to_thread(crew.tg.wait_for, "Spend $100.00", "Payer: ann", button="Approve")
        assert not asking.done()
        crew.owner.tap(card, "Approve")
        assert (await asking)["state"] == "approved"
        await call("finish_task", task="server", result="Renewed for a year.")
    crew.tg.wait_for("server is DONE (ann)")
    assert crew.payments == []


async def test_the_longest_wait_ends_before_a_client_gives_up(crew, monkeypatch):
    assert mcp_server.LONGEST_WAIT < 60
    monkeypatch.setattr(mcp_server, "LONGEST_WAIT", 0.01)
    ann = crew.invite("ann")
    crew.serve()
    ann.ask("/v1/tasks")
    async with connected(crew, ann, "http") as client, asyncio.timeout(45):
        assert (await client.call_tool("claim_task", {"wait": 60})).structured_content["task"] is None
        assert (await client.call_tool("claim_task", {"wait": 61})).is_error


def test_without_a_token_there_is_no_mcp_and_the_invitation_says_how_to_join(crew):
    invitation = crew.cli("agent", "invite", "ann").stdout
    assert f"claude mcp add --transport http crewline http://127.0.0.1:{crew.port}/mcp" in invitation
    assert "codex mcp add crewline" in invitation and "request_spend" in invitation
    crew.start()
    assert crew.caller("guess").post("/mcp", json={}).status_code == 401
    assert 'The name "jim" is taken' in crew.cli("agent", "invite", "jim").stderr
