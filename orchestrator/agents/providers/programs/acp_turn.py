"""What a program has reported during one turn of the Agent Client Protocol: its reply, its steps and its usage."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

from acp import schema

from orchestrator.agents.providers.base import Usage
from orchestrator.agents.providers.programs import acp_request
from orchestrator.agents.providers.programs.command import tokens_in
from orchestrator.agents.providers.raw import Json, count

COUNTS = ("inputTokens", "outputTokens", "cachedReadTokens", "cachedWriteTokens")  # in the order of Usage
MOST_COST = 10**12  # micro-dollars; a figure beyond this is no price
ANNOUNCING_SECONDS = 5.0  # the wait for the input of a call that has been announced without it
KEPT_CALLS = 100  # that have been announced and have not ended


class Turn:
    def __init__(self, prompt: str, before: Json) -> None:
        """`before` has the session's `totals` at the end of its last turn."""
        self.text = ""  # the last message, as the ones before it are remarks on the way
        self.activity = ""
        self.refusal = ""  # why a request was refused without a card
        self.cost = 0  # the micro-dollars that it has reported for this turn
        self.totals: Json = {}  # for the whole session, where the program reports them
        self._before, self._read = before, tokens_in(prompt)
        self._message: str | None = None  # the id of the one that is being written, or "" if it has none
        self._calls: dict[str, Json] = {}
        self._stepped = asyncio.Event()
        self._tokens: list[int] = []
        self._has_worked = False

    def update(self, update: Json) -> bool:
        """Take in a `session/update`, and say whether it is new work. Raises ValueError if it is malformed."""
        kind = update["sessionUpdate"]
        if kind == "agent_message_chunk":
            self._write(schema.AgentMessageChunk.model_validate(update))
        elif kind in ("tool_call", "tool_call_update"):
            self._step(schema.ToolCallUpdate.model_validate(update))
            self._message = None if kind == "tool_call" else self._message
        elif kind == "usage_update":
            self._measure(schema.UsageUpdate.model_validate(update), update)
        is_work = kind in ("agent_message_chunk", "agent_thought_chunk", "tool_call")
        self._has_worked |= is_work
        return is_work

    def count(self, answer: object) -> None:
        """Take the tokens from the answer to the prompt, where programs put them though the protocol does not."""
        gemini = [count(answer, "_meta", "quota", "token_count", f"{kind}_tokens") for kind in ("input", "output")]
        usual = _tokens(answer, "usage")
        self._tokens = usual if any(usual) else gemini

    async def request(self, asked: schema.ToolCallUpdate) -> tuple[str, Json]:
        """The tool and the input that a card shows."""
        fields = _fields(asked)
        with suppress(TimeoutError):
            async with asyncio.timeout(ANNOUNCING_SECONDS):
                while acp_request.is_early(self._calls.get(asked.tool_call_id, {}), fields):
                    self._stepped.clear()
                    await self._stepped.wait()
        return acp_request.shown(self._calls.get(asked.tool_call_id, {}), fields)

    def usage(self, *, failed: bool = False) -> Usage | None:
        """Its own figures, or else an estimate from the text. None if it failed at work without naming a cost."""
        if failed and not self.cost:
            return None if self._has_worked else Usage()
        before = self._before.get("totals") or [0] * len(COUNTS)
        since = [now - then for now, then in zip(self.totals.get("totals", ()), before, strict=False)]
        tokens = since if any(since) and min(since) >= 0 else self._tokens
        usage = Usage(*tokens) if any(tokens) else Usage(self._read, tokens_in(self.text))
        return replace(usage, cost=self.cost or None)  # 0 is what programs say of a model whose price they lack

    def _write(self, chunk: schema.AgentMessageChunk) -> None:
        if isinstance(chunk.content, schema.TextContentBlock) and chunk.content.text:
            if (message := chunk.message_id or "") != self._message:
                self.text, self._message = "", message
            self.text += chunk.content.text

    def _step(self, news: schema.ToolCallUpdate) -> None:
        call = self._calls.pop(news.tool_call_id, {}) | _fields(news)
        if news.status not in ("completed", "failed"):
            self._calls[news.tool_call_id], self.activity = call, call.get("title", self.activity)
        if len(self._calls) > KEPT_CALLS:
            del self._calls[next(iter(self._calls))]
        self._stepped.set()

    def _measure(self, usage: schema.UsageUpdate, sent: Json) -> None:
        self._read = max(self._read, count(sent, "used"))  # how full its context is, so the least that it has read
        if usage.cumulative_usage:
            self.totals["totals"] = _tokens(sent, "cumulativeUsage")
        if usage.cost and usage.cost.currency.upper() == "USD":
            total = round(Decimal(str(usage.cost.amount)).scaleb(6))
            if not 0 <= total <= MOST_COST:
                raise ValueError
            if total:  # one that has fallen was counted again from nothing
                last = (self._before | self.totals).get("total", 0)
                self.cost += total - last if total >= last else total
                self.totals["total"] = total


def _fields(call: schema.ToolCallUpdate) -> Json:
    return call.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"raw_output"})


def _tokens(holder: object, key: str) -> list[int]:
    """In the order of Usage. opencode leaves the cache out of its input and thoughts out of its output."""
    given, output, read, written = (count(holder, key, name) for name in COUNTS)
    left_out = max(count(holder, key, "totalTokens") - given - output, 0)
    thoughts = min(count(holder, key, "thoughtTokens"), left_out)
    return [given + left_out - thoughts, output + thoughts, read, written]
