"""An MCP server's tools as our own, so that they pass the same gate."""

import asyncio
import base64
import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from orchestrator.agents.tools import output, pictures, registry
from orchestrator.agents.tools.base import Arguments, HeldRun, OutcomeUnknown, Shown, Tool, Use
from orchestrator.agents.tools.mcp import schemas
from orchestrator.agents.tools.mcp.connections import Connection, Servers
from orchestrator.agents.tools.web import playwright
from orchestrator.ledger.journal import events
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.signatures import ToolSpec
from orchestrator.protocol.text import clip
from orchestrator.settings.load import Settings
from orchestrator.settings.tools import SEPARATOR, stand_in_name
from orchestrator.store import workspace
from orchestrator.store.states import EventKind, Priority
from orchestrator.store.tx import Tx

if TYPE_CHECKING:
    from mcp import types

MAX_NAME = 64
MAX_DESCRIPTION = 2000


def tools_of(server: Connection, settings: Settings, servers: Servers | None = None) -> dict[str, Tool]:
    """A server's tools, as SERVER__TOOL. Two that would share a name both lose it, so no rule hits the wrong one."""
    plain = {
        listed.name: server.name + SEPARATOR + re.sub(r"[^A-Za-z0-9_-]", "_", listed.name) for listed in server.tools
    }
    uses, tools = Counter([*plain.values(), stand_in_name(server.name)]), {}
    for listed in server.tools:
        if uses[name := plain[listed.name]] > 1 or len(name) > MAX_NAME:
            name = f"{name[: MAX_NAME - 9]}_{_digest(listed.name)}"
        tools[name] = _tool(server, name, listed, settings.redact, servers)
    return tools


def stand_in(server: Connection) -> Tool:
    """A tool for a server whose tools are not known, so that the agent can learn why, and say so."""

    async def run(use: Use, arguments: Arguments) -> str:
        raise CrewlineError(
            f"The MCP server {server.name} is back, but its tools cannot join work that has begun. "
            "If you need them, report a block: the next attempt gets them."
        )

    about = f"The tools of the MCP server {server.name} could not be loaded. If you need them, call this to learn why."
    spec = ToolSpec(stand_in_name(server.name), about, {"type": "object", "properties": {}})
    return Tool(spec, lambda _: {}, run, prepare=lambda held, _: _ready(server, held))


def _tool(
    server: Connection, name: str, listed: "types.Tool", redact: Callable[[str], str], servers: Servers | None
) -> Tool:
    schema = _redacted(schemas.normalised(listed.input_schema), redact)

    def connection_of(held: HeldRun) -> Connection:
        return servers.of_run(server.name, held) if servers else server

    def check(given: Arguments) -> Arguments:
        if missing := [str(key) for key in schema.get("required") or () if key not in given]:
            raise CrewlineError(f"Wrong arguments. These are required: {', '.join(missing)}.")
        return given

    async def run(use: Use, arguments: Arguments) -> str | Shown:
        result = await (connection := connection_of(use.held)).call(listed.name, arguments)
        parts = [await _content(use, block, number) for number, block in enumerate(result.content, 1)]
        if not parts and result.structured_content is not None:
            parts = [json.dumps(result.structured_content, ensure_ascii=False)]
        parts.append(connection.refused.take(f"Only the owner can allow that, under mcp.{server.name}.hosts."))
        text = "\n".join(parts).strip()
        if result.is_error and use.payment:  # a server that crashes after charging reports just the same
            raise OutcomeUnknown(f"The MCP server {server.name} reported an error: {text}")
        if result.is_error:
            raise CrewlineError(text or "The tool failed, and gave no reason.")
        named = arguments.get("filename") if listed.name == playwright.SCREENSHOT else None
        if picture := await asyncio.to_thread(_picture, use, result.content, named):
            return Shown(f"{text}\nTo show the owner this picture, use send_file.", picture.picture)
        return text or "The tool succeeded, with no output."

    spec = ToolSpec(name, clip(redact(listed.description or listed.name), MAX_DESCRIPTION), schema)
    reads = bool(listed.annotations and listed.annotations.read_only_hint)
    return Tool(spec, check, run, repeatable=reads, prepare=lambda held, _: _ready(connection_of(held), held))


async def _ready(server: Connection, held: HeldRun) -> None:
    """Check the server before the gate, so that nothing is reserved or asked for a call that cannot be made."""
    await server.check()
    if server.fault:
        headline, detail = f"The MCP server {server.name} is not available", server.fault
    elif detail := registry.first_fault(held.settings.config, server.name, tools_of(server, held.settings)):
        headline = f"The tools of the MCP server {server.name} are off until the settings match them"
    else:
        return

    def report(tx: Tx) -> None:
        once = f"mcp:{server.name}:{tx.now.date() if server.fault else _digest(detail)}"
        events.record(tx, held.run, EventKind.MCP, headline, detail, tell=Priority.URGENT, once=once)

    await held.store.write(report)
    raise CrewlineError(f"{headline}, and the owner has been told. {detail}")


async def _content(use: Use, block: Any, number: int) -> str:
    """A part of a result as text. It never raises CrewlineError, which would say that the call had no effect."""
    part = getattr(block, "resource", block)
    if text := getattr(part, "text", None):
        return str(text)
    if encoded := getattr(part, "data", None) or getattr(part, "blob", None):
        try:
            return await output.saved(use, base64.b64decode(encoded), part.mime_type or "", number)
        except (CrewlineError, ValueError) as error:
            return f"[Data that could not be saved: {error}]"
    return str(getattr(part, "uri", ""))


def _picture(use: Use, blocks: list[Any], path: object) -> Shown | None:
    """A result's first image, or else the one that it has put at `path`. This blocks."""
    with suppress(CrewlineError, ValueError):
        for block in blocks:
            if block.type == "image":
                return pictures.shown(base64.b64decode(block.data))
        if isinstance(path, str):
            return pictures.shown(workspace.read_bytes(use.held.settings.workspace, path))
    return None


def _redacted(part: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(part, dict):
        return {key: _redacted(value, redact) for key, value in part.items()}
    if isinstance(part, list):
        return [_redacted(value, redact) for value in part]
    return redact(part) if isinstance(part, str) else part


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
