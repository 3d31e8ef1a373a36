import os
import re
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator.agents.tools.mcp import connections, server_tools
from orchestrator.store import schema as db
from orchestrator.store.states import PaymentState, RunKind

SHOP = [sys.executable, str(Path(__file__).parents[2] / "servers/shop.py")]
JIM = {"tools": ["shop"]}
BUYING = {"shop__buy": {"spending": "total", "payee": "seller"}}
VARIABLES = {"SHOP": "plum-orchard", "OPENAI_API_KEY": "model-key"}


def orders(bench):
    return (bench.home / "orders").read_text().split() if (bench.home / "orders").exists() else []


@pytest.fixture(scope="module")
def shop_url(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        folder, fd = tmp_path_factory.mktemp("shop"), listener.fileno()
        with subprocess.Popen([*SHOP, str(fd)], pass_fds=[fd], cwd=folder, env={}) as server:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            server.kill()


@pytest.fixture
def over_http(bench, shop_url):
    def start(jim=JIM, variables=VARIABLES, timeout=60, **config):
        shop = {"url": shop_url, "headers": {"Authorization": "Bearer ${SHOP}"}, "timeout": timeout}
        return bench.start(jim=jim, variables=variables, mcp={"shop": shop}, **config)

    return start


async def test_a_program_gets_its_own_secret_and_is_started_again_after_dying(bench):
    await bench.start(jim=JIM, variables=VARIABLES, mcp={"shop": {"command": SHOP, "env": ["SHOP"]}})
    first, *secrets = (await bench.ok("shop__account_show")).split()
    assert secrets == ["[secret]", "None"]
    assert "may have had its effect" in await bench.error("shop__buy", total="1", then="die")
    second = (await bench.ok("shop__account_show")).split()[0]
    assert second != first and orders(bench) == ["1"]
    await bench.servers.close()
    with pytest.raises(ProcessLookupError):
        os.kill(int(second), 0)


async def test_spending_passes_the_gate_and_a_dropped_call_is_never_repeated(bench):
    desk = (await bench.start(jim=JIM, mcp={"shop": {"command": SHOP}}, tools=BUYING)).desk
    assert "Paid $5.00" in await bench.ok("shop__buy", total="5", seller="Acme")
    assert await bench.use("shop__buy", total="80", seller="Bolt Co", then="die") is None
    assert orders(bench) == ["5"]
    desk.tap(desk.message("$80.00", "Bolt Co", "shop__buy"), "Approve")
    assert await bench.resume() is None and await bench.perform() is None
    assert desk.message("Did the payment of $80.00 go through?") and orders(bench) == ["5", "80"]


async def test_a_spending_tools_currency_is_the_owners_to_decide(bench, over_http):
    await over_http(tools=BUYING)
    assert "Paid $2.00" in await bench.ok("shop__buy", total="2", currency="usd")
    assert await bench.use("shop__buy", total="2", currency="BTC") is None
    assert bench.desk.message("Spend 2 BTC?", "your limits are in USD")


async def test_tools_over_http(bench, over_http):
    await over_http(tools={"shop__buy": {"approval": True}})
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in bench.held.tools)
    assert await bench.ok("shop__price", item="bolts") == "bolts: 0.12"
    assert "required: item" in await bench.error("shop__price")
    assert "valid string" in await bench.error("shop__price", item=[])
    saved = await bench.ok(next(name for name in bench.held.tools if "picture" in name))
    assert (bench.workspace / re.search(r"tool-output/\S+png", saved)[0]).read_bytes() == b"\x89PNG\0\0"
    chat = await bench.tools_for(replace(bench.held.run, kind=RunKind.CHAT))
    assert [name for name in chat if "shop" in name] == ["shop__price"]
    assert await bench.use("shop__buy", total="5") is None
    bench.desk.tap(bench.desk.message('shop__buy {"total": "5"}'), "Approve")
    assert (await bench.resume()).text == "Ordered."


@pytest.mark.parametrize(("then", "timeout"), [("hang", 0.2), ("raise", 60)])
async def test_a_spending_call_that_times_out_or_fails_keeps_its_reservation(bench, over_http, then, timeout):
    await over_http(tools=BUYING, timeout=timeout)
    assert await bench.use("shop__buy", total="5", then=then) is None
    assert [payment.state for payment in bench.desk.rows(db.payments)] == [PaymentState.UNKNOWN]


@pytest.mark.parametrize(
    ("config", "cure"),
    [
        ({"tools": {"shop__buyy": {"spending": "total"}}}, "did you mean shop__buy?"),
        ({"tools": {"shop__buy": {"payee": "to"}}}, "its arguments are: total, seller, then, currency"),
        ({"jim": {"tools": ["shop__byu"]}}, "did you mean shop__buy?"),
    ],
)
async def test_a_name_that_the_server_does_not_have_turns_it_off(bench, over_http, config, cure):
    await over_http(**config)
    for _ in range(2):
        assert "are off" in await bench.error("shop__buy", total="500")
    assert len(bench.desk.messages("MCP server shop are off", cure)) == 1


async def test_one_tool_of_a_server_can_be_granted(bench, over_http):
    await over_http(jim={"tools": ["shop__price"]})
    assert "There is no tool" in await bench.error("shop__buy", total="5")
    assert await bench.ok("shop__price", item="nuts")


async def test_a_wrong_token_is_a_tool_error(bench, over_http):
    await over_http(variables={"SHOP": "wrong-token"})
    assert "not available" in await bench.error("shop__unavailable")


async def test_a_dead_server_stops_nothing_and_is_found_again(bench):
    program = bench.home / "server"
    await bench.start(
        jim=JIM, variables=VARIABLES, mcp={"shop": {"command": ["./server"], "env": ["SHOP"]}}, tools=BUYING
    )
    assert "No such file" in await bench.error("shop__buy", total="80")
    program.write_text('#!/bin/sh\necho "bad key $SHOP" >&2')
    program.chmod(0o755)
    assert "bad key [secret]" in await bench.error("shop__unavailable")
    assert len(bench.desk.messages("MCP server shop is not available")) == 1 and bench.desk.rows(db.approvals) == []
    program.write_text(f"#!/bin/sh\nexec {' '.join(SHOP)}")
    assert "is back" in await bench.error("shop__unavailable")
    assert "shop__buy" in await bench.tools_for(bench.held.run)


async def test_a_server_that_never_answers(bench, monkeypatch):
    monkeypatch.setattr(connections, "CONNECT_SECONDS", 0.1)
    await bench.start(jim=JIM, mcp={"shop": {"command": ["sh", "-c", "cat > /dev/null"]}})
    assert "no answer within" in await bench.error("shop__unavailable")


async def test_names_that_would_clash_and_schemas_that_providers_refuse(bench):
    from mcp.types import Tool

    settings = bench.settings(jim=JIM, variables=VARIABLES, mcp={"shop": {"command": SHOP, "env": ["SHOP"]}})
    server, schema = connections.Connection("shop", settings), {"anyOf": [], "title": "plum-orchard"}
    server.tools = [Tool(name=name, description="plum-orchard", input_schema=schema) for name in ("a.b", "a_b")]
    tools = server_tools.tools_of(server, settings)
    assert len(tools) == 2 and "shop__a_b" not in tools
    for tool in tools.values():
        assert tool.spec.description == "[secret]"
        assert tool.spec.parameters == {"type": "object", "properties": {}, "title": "[secret]"}
