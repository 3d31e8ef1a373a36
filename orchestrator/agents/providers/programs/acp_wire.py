"""Carries the SDK's messages over a dialogue, which has the limits and the process group that the SDK's pipes lack."""

import asyncio
import json

import acp

from orchestrator.agents.host.process_stream import Dialogue
from orchestrator.agents.providers.raw import Json


class Wire:
    def __init__(self, dialogue: Dialogue) -> None:
        self._dialogue = dialogue
        self._inbox: asyncio.Queue[Json | None] = asyncio.Queue()

    async def pass_on(self, message: Json) -> None:
        """Give the SDK an answer or a request. Raises ValueError for what a program has no reason to send."""
        method = message.get("method")
        if message["jsonrpc"] != "2.0" or not isinstance(method, str | None):
            raise ValueError
        if method and "id" not in message:
            return  # news that Crewline has no use for
        if not isinstance(error := message.get("error") or {}, dict):
            message["error"] = {"message": str(error)}  # or the SDK would lose it
        self._inbox.put_nowait(message)
        if method not in (None, acp.CLIENT_METHODS["session_request_permission"]):
            raise ValueError  # the SDK refuses it

    async def send(self, message: Json) -> None:
        self._dialogue.say(json.dumps(message, ensure_ascii=False) + "\n")

    async def receive(self) -> Json | None:
        return await self._inbox.get()

    async def close(self) -> None:
        self._inbox.put_nowait(None)
