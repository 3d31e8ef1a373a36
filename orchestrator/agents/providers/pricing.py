"""What a model call costs, in micro-dollars, and the most that it could cost."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from functools import partial

from orchestrator.agents.providers import search
from orchestrator.agents.providers.base import PICTURE_TOKENS, Reply, Request, ToolResult, Turn, Usage
from orchestrator.agents.providers.programs.command import render, tokens_in
from orchestrator.protocol.signatures import ToolSpec
from orchestrator.settings import prices
from orchestrator.settings.agents import AgentConfig, Price

# Tokens that a server adds to what it was sent: a preamble on tool use, and marks around each turn, call and tool.
REQUEST_OVERHEAD = 1000
PART_OVERHEAD = 100
SHORTEST_REPLY = 1024  # tokens; a call is not worth making with room for less
MINI_PICTURE_TOKENS = 37_000  # gpt-4o-mini counts a picture at 33 times the tokens of gpt-4o

Tariff = Callable[[Usage], Decimal]  # gives micro-dollars


class Pricing:
    def __init__(self, agent: AgentConfig) -> None:
        self._agent = agent
        self._tools: dict[str, tuple[ToolSpec, int]] = {}
        self._tariff = partial(_configured, agent.price) if agent.price else _listed(agent)
        self.known = self._tariff is not None or agent.preset == "claude-code"

    def cost(self, usage: Usage) -> int:
        """Micro-dollars, rounded up. Without a known price this is 0, and the caller must limit tokens instead."""
        if usage.cost is not None:
            return usage.cost
        if self._tariff is None:
            return 0
        # Some compatible servers leave the cached tokens out of the total.
        total = max(usage.input, usage.cache_read + usage.cache_write)
        return math.ceil(self._tariff(replace(usage, input=total))) + usage.searches * search.PRICE

    def worst_case(self, request: Request) -> Usage:
        """An upper bound on a call's tokens and cost. It counts on no cache, since any call can miss it."""
        if self._agent.command:
            return self._program_guess(request)
        tokens = self._input_bound(request)
        searches = search.MAX_USES if request.tools and prices.can_search(self._agent) else 0
        # After each search the model reads everything again, from the cache.
        again = sum(tokens + done * search.RESULT_TOKENS for done in range(searches))
        tokens += searches * search.RESULT_TOKENS
        plain = partial(
            Usage, tokens + again, request.max_tokens or self._agent.max_tokens, cache_read=again, searches=searches
        )
        return max(plain(), plain(cache_write=tokens), plain(cache_read=tokens + again), key=self.cost)

    def shortened(self, worst: Usage) -> Usage:
        """The same call with the shortest reply that is of use. A program cannot be held to one."""
        return worst if self._agent.command else replace(worst, output=min(worst.output, SHORTEST_REPLY))

    def _input_bound(self, request: Request) -> int:
        """What this model last counted, and a token for each byte that has been added, as none is shorter."""
        added = 0
        for turn in reversed(request.turns):
            if isinstance(turn, Reply) and turn.model == self._agent.model and (counted := _counted(turn)):
                return counted + added
            added += _turn_bound(turn)
            if isinstance(turn, ToolResult) and turn.picture:
                added += MINI_PICTURE_TOKENS if "gpt-4o-mini" in (self._agent.model or "") else PICTURE_TOKENS
        return REQUEST_OVERHEAD + _bound(request.system) + sum(map(self._tool_bound, request.tools)) + added

    def _tool_bound(self, tool: ToolSpec) -> int:
        if (known := self._tools.get(tool.name)) is None or known[0] != tool:
            size = _bound(tool.name, tool.description, json.dumps(dict(tool.parameters)))
            known = self._tools[tool.name] = tool, size
        return known[1]

    def _program_guess(self, request: Request) -> Usage:
        """Guess what a program will use: a preset's `max_cost`, or else the prompt and one long reply."""
        agent = self._agent
        usage = Usage(tokens_in(render(request.system, request.turns)), agent.max_tokens)
        names_its_cost = agent.preset == "claude-code" or (agent.preset == "acp" and agent.price is None)
        costly = names_its_cost or (agent.preset and self.cost(usage))
        return replace(usage, cost=agent.max_cost) if costly else usage


def _configured(price: Price, usage: Usage) -> Decimal:
    # Dollars per million tokens are micro-dollars per token.
    return (
        (usage.input - usage.cache_read - usage.cache_write) * price.input
        + usage.cache_read * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_write * (price.input if price.cache_write is None else price.cache_write)
        + usage.output * price.output
    )


def _listed(agent: AgentConfig) -> Tariff | None:
    if (seller := prices.seller(agent)) is None:
        return None
    import genai_prices

    def tariff(usage: Usage) -> Decimal:
        tokens = genai_prices.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
        )
        price: Decimal = genai_prices.calc_price(tokens, (agent.model or "").partition(":")[2], **seller).total_price
        return price * 1_000_000

    return tariff


def _counted(reply: Reply) -> int | None:
    """The tokens of a reply and all before it, by its usage. One that searched has counted its history many times."""
    if (usage := reply.usage) is None or not usage.input or usage.searches:
        return None
    cached = usage.cache_read + usage.cache_write
    read = usage.input if usage.input >= cached else usage.input + cached
    return read + usage.output + PART_OVERHEAD * (1 + len(reply.calls))


def _turn_bound(turn: Turn) -> int:
    if not isinstance(turn, Reply):
        return _bound(turn.text)
    rebuilt = _bound(turn.text) + sum(_bound(call.id, call.id, call.name, call.arguments) for call in turn.calls)
    if turn.native is None:
        return rebuilt
    # Replayed reasoning is billed by its hidden length, which was part of that reply's output.
    if turn.usage is None:
        return rebuilt + _bound(json.dumps(turn.native))
    return rebuilt + turn.usage.output + turn.usage.searches * search.RESULT_TOKENS


def _bound(*texts: str) -> int:
    return PART_OVERHEAD + sum(len(text.encode(errors="surrogatepass")) for text in texts)
