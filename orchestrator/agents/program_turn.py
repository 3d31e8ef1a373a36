"""One turn of a program, during which it calls the run's tools over MCP.

Each call is saved and made as a model's is. No process waits for anyone, so a call that would make the run wait, or
end it, stays pending: the program is told to end its turn, and the run loop then makes the call.
"""

import asyncio
import json
import secrets
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

from orchestrator.agents import tool_call, transcript
from orchestrator.agents.host import endpoint
from orchestrator.agents.model_call import Answer
from orchestrator.agents.providers.base import Reply, Request, Stop, ToolCall, ToolResult, ToolServer
from orchestrator.agents.providers.programs.preset import since_reply
from orchestrator.agents.tools.base import Arguments, HeldRun, Outdated
from orchestrator.agents.tools.permission import permission
from orchestrator.agents.transcript import Transcript
from orchestrator.ledger.money import budgets
from orchestrator.ledger.runs import runs
from orchestrator.ledger.runs.outcomes import Told
from orchestrator.ledger.team import tokens
from orchestrator.ledger.work import host_requests, tasks
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.store.tx import Tx

MAX_CALLS = 200  # in one turn
GRACE_SECONDS = 60.0  # for a program to end its turn once a call waits
END_TURN = "End your turn now, with no closing tag."
POSTPONED = Told(
    f"NOT done yet. This call is saved, and is made once your turn has ended, as it waits for someone or ends your "
    f"work. Do not repeat it. {END_TURN} You will be started again with its result, if there is more to do."
)
BEHIND = Told(f"Not made, since an earlier call waits. {END_TURN} Make this call when you go on.", failed=True)
TOO_MANY = Told(f"Not made: one turn has at most {MAX_CALLS} calls of Crewline's tools.", failed=True)
OVER = Told("This turn is over, so there is no result.", failed=True)
MADE_BEFORE = "You had made this very call, so it was not made again. If you mean a second one, repeat it. Its result:"


@dataclass(frozen=True)
class _Asked:
    call: ToolCall
    told: asyncio.Future[Told] = field(default_factory=asyncio.Future)


class Turn:
    def __init__(self, held: HeldRun, story: Transcript) -> None:
        self._held, self._story = held, story
        self._queue: asyncio.Queue[_Asked | None] = asyncio.Queue()  # None: the program has ended
        self._asked: list[_Asked] = []
        # Results that came while no program was there to be sure of them. It may well ask again.
        unheard = sum(isinstance(turn, ToolResult) for turn in since_reply(story.turns)[1])
        self._made: defaultdict[tuple[str, str], deque[ToolResult]] = defaultdict(deque)
        for call, result in story.finished[len(story.finished) - unheard :]:
            self._made[transcript.signature(call)].append(result)

    async def take(self, start: Callable[[Request], Coroutine[Any, Any, Answer]]) -> Answer | None:
        """Start the program, and serve it until it ends. None if it gave no answer, but the run can go on."""
        token = tokens.new()  # in no table: it is good for this port, which closes with the turn
        async with endpoint.serving(self._serve, token) as port:
            server = ToolServer(port, token, tuple(await self._held.store.read(host_requests.granted, self._held.run)))
            program = asyncio.create_task(start(replace(self._story.request, server=server)))
            program.add_done_callback(lambda _: self._queue.put_nowait(None))
            try:
                await self._make_calls(server)
            finally:
                program.cancel()
                await asyncio.gather(program, return_exceptions=True)
                for asked in self._asked:
                    asked.told.cancel()
        if program.cancelled() and self._held.stopping:
            return None
        if program.cancelled() or (server.waiting and isinstance(program.exception(), CrewlineError)):
            await self._held.store.write(self._note_silence)
            return None
        return program.result()

    async def _make_calls(self, server: ToolServer) -> None:
        """Make the calls one by one in the run's own task, so that a stop treats a payment as it does a model's."""
        end = None
        while not self._held.stopping:
            try:
                async with asyncio.timeout_at(end):
                    asked = await self._queue.get()
            except TimeoutError:
                return
            if asked is None:
                return
            told = BEHIND if server.waiting else await self._make(asked.call)
            if told is POSTPONED:
                server.waiting, end = True, asyncio.get_running_loop().time() + GRACE_SECONDS
            asked.told.set_result(told)

    async def _make(self, call: ToolCall) -> Told:
        held = self._held
        if alike := self._made.get(transcript.signature(call)):
            earlier = alike.popleft()
            return Told(f"{MADE_BEFORE}\n{earlier.text}", earlier.failed)
        story = self._story = await held.store.write(self._save, call)
        if story.repeats() < held.settings.config.tasks.max_repeats:  # or else the run loop ends the run
            with suppress(tool_call.Postponed, runs.Paused, Outdated):
                await tool_call.perform(held, story.pending[0], midway=True)
        story = self._story = await held.store.read(story.caught_up, held.run)
        return POSTPONED if story.pending else Told(story.finished[-1][1].text, story.finished[-1][1].failed)

    def _save(self, tx: Tx, call: ToolCall) -> Transcript:
        run = runs.held(tx, self._held.claim)
        transcript.save(tx, run, Reply("", (call,), Stop.MIDWAY))
        if run.holds_task:
            tasks.report_activity(tx, run, one_line(call.name, 60))
        return self._story.caught_up(tx, run)

    def _note_silence(self, tx: Tx) -> None:
        """Save and charge a turn that ended with no answer."""
        budgets.settle_unanswered(tx, self._held.claim)
        transcript.save(tx, runs.held(tx, self._held.claim), Reply(""))

    async def _serve(self, *request: Any) -> None:
        over_mcp = await asyncio.to_thread(import_module, "orchestrator.agents.tools.mcp.over_mcp")
        specs = [tool.spec for tool in self._held.tools.values() if tool.listed and tool is not permission]
        await over_mcp.answer(specs, self._ask, *request)

    async def _ask(self, name: str, arguments: Arguments) -> Told:
        """Queue a call. It is made even if the program hangs up."""
        if name == permission.spec.name:
            return Told(f'There is no tool "{name}" here.', failed=True)
        if len(self._asked) >= MAX_CALLS:
            return TOO_MANY
        redact = self._held.settings.redact  # unlike a model, a program can read secrets
        call = ToolCall(f"mcp_{secrets.token_hex(8)}", redact(name), redact(json.dumps(arguments, ensure_ascii=False)))
        self._asked.append(asked := _Asked(call))
        self._queue.put_nowait(asked)
        await asyncio.wait([asked.told])
        return OVER if asked.told.cancelled() else asked.told.result()
