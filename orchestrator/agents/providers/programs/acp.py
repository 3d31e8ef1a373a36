"""Any program that speaks the Agent Client Protocol, through the official SDK. Only an agent that needs it loads it."""

import asyncio
import re
from contextlib import suppress
from importlib.metadata import version
from typing import Any, cast

import acp
from acp import schema

from orchestrator.agents.providers.base import Request
from orchestrator.agents.providers.programs import permissions
from orchestrator.agents.providers.programs.acp_turn import Turn
from orchestrator.agents.providers.programs.acp_wire import Wire
from orchestrator.agents.providers.programs.command import LIMIT, render
from orchestrator.agents.providers.programs.preset import UNKNOWN_LIMIT_SECONDS, Ending, Start
from orchestrator.agents.providers.programs.program import SHOWN, Program
from orchestrator.agents.providers.raw import Json

GREETING_SECONDS = 120.0  # a program that has not answered by then is waiting for a person, in some other mode
PARTING_SECONDS = 2.0  # for a cancelled turn to end its commands, and for a program to save its session and leave
CANCEL_SECONDS = 10.0  # for a turn that has passed its cost, or that waits for a card, to end with its figures
NEEDS_LOGIN, OUT_OF_QUOTA = acp.RequestError.auth_required().code, acp.RequestError.quota_exceeded().code
STOP_AT_A_REFUSAL = ("OpenCode",)  # and count the cost of their last call only if they are left to stop by themselves
STOPS = {
    "refusal": "says that its model refused",
    "max_tokens": "reached its model's length limit",
    "max_turn_requests": "reached its own limit on model calls",
    "cancelled": "gave up its turn unasked",
}


class Acp(Start):
    label = "acp"
    own_folder = ""
    own_flags = ()
    gone = re.compile("(?!)")  # a lost session is replaced within the same start
    session_id = re.compile(".{1,1000}")

    def __init__(self, program: Program, request: Request, resumed: Json) -> None:
        super().__init__(program, request, resumed)
        self._turn: Turn | None = None  # from the prompt on; what comes before that is the session's past
        self._hello: schema.InitializeResponse | None = None
        self._cancelled = False
        self._overdue: asyncio.TimerHandle | None = None  # stops a program that goes on when it is told to end its turn

    def arguments(self) -> list[str]:
        return self.program.arguments

    async def talk(self, prompt: str) -> Ending:
        self._wire = Wire(self.dialogue)
        self._agent = acp.connect_to_agent(cast(acp.Client, self), self._wire, use_unstable_protocol=True)
        following, leading = asyncio.create_task(self.follow()), asyncio.create_task(self._lead(prompt))
        try:
            await asyncio.wait([following, leading], return_when=asyncio.FIRST_COMPLETED)
            if following.done() and following.result()[0] is not None:
                await self._wire.close()  # it may have left straight after its answer
                await leading
            elif leading.done():
                leading.result()
                self.dialogue.hang_up()
                await asyncio.wait([following], timeout=PARTING_SECONDS)
                self.dialogue.stop_listening()
            code, stray = await following
        finally:
            try:
                if self._turn and not leading.done() and not self.dialogue.exited.is_set():
                    await self._cancel()
                    await asyncio.wait([leading], timeout=PARTING_SECONDS)
            finally:
                following.cancel()
                leading.cancel()
                if self._overdue:
                    self._overdue.cancel()
                await self._agent.close()
        if self._turn:
            self._account(self._turn)
        if self._hello is None and not self.error and (stray or code is None):
            self.cause = f"does not speak the Agent Client Protocol (check its flags in {self.program.setting}.command)"
        return (0 if self.ended else code), stray

    async def hear(self, event: Json) -> None:
        if event.get("method") != acp.CLIENT_METHODS["session_update"]:
            if self._turn and "result" in event:
                self._turn.count(event["result"])
            await self._wire.pass_on(event)
        elif (turn := self._turn) and event["params"]["sessionId"] == self.native["session"]:
            went_on = turn.update(event["params"]["update"])
            self.activity = turn.activity
            if len(turn.text) > LIMIT:
                self.cause = f"floods its output, and was stopped at a reply of {LIMIT:,} characters"
                self.dialogue.stop_listening()
            elif (turn.cost > self.program.agent.max_cost and not self._cancelled) or (self.calls and went_on):
                await self._cancel()

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        """Answer a permission request, for the SDK. Crewline offers nothing else, such as files or a terminal."""
        offered, chosen = {option.kind: option.option_id for option in reversed(options)}, None
        if self._turn and (request := await self._turn.request(tool_call)) and not self._cancelled:
            verdict = await self._decide(*request, once="allow_once" in offered)
            if isinstance(verdict, permissions.Allowed):
                chosen = offered["allow_once"]
            elif verdict.ends_turn and not self._stops_at_a_refusal():
                await self._cancel()
            else:
                chosen, self._turn.refusal = offered.get("reject_once"), "" if verdict.ends_turn else verdict.message
        if chosen is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen))

    async def _decide(self, name: str, shown: Json, *, once: bool) -> permissions.Allowed | permissions.Refused:
        """Decide a request. A yes for ever, or to a blank, would pass what the owner has not seen."""
        if not once:
            return permissions.Refused("Denied without asking the owner: it offers no way to allow this only once.")
        if not shown:
            return permissions.Refused("Denied without asking the owner: it does not say what it would do.")
        return await permissions.decide(self, name, shown)

    async def _lead(self, prompt: str) -> None:
        """Crewline's side of the turn. However it ends, that is left in the fields that `run` reads."""
        try:
            async with asyncio.timeout(GREETING_SECONDS):
                client = schema.Implementation(name="crewline", version=version("crewline"))
                hello = self._hello = await self._agent.initialize(acp.PROTOCOL_VERSION, client_info=client)
            if hello.protocol_version != acp.PROTOCOL_VERSION:
                self.cause = f"speaks version {hello.protocol_version} of the protocol, not {acp.PROTOCOL_VERSION}"
                return
            if not await self._open(hello.agent_capabilities or schema.AgentCapabilities()):
                prompt = render(self.request.system, self.request.turns)
            self._turn, self.working = Turn(prompt, self.resumed), True
            block = schema.TextContentBlock(type="text", text=prompt)
            answer = await self._agent.prompt(self.native["session"], [block])
            self._finish(self._turn, answer.stop_reason)
        except acp.RequestError as error:
            self._fail(error)
        except ValueError as error:
            self.cause, self.ended = "gave an answer that breaks the Agent Client Protocol", True
            self.error = " ".join(str(error).partition(" [type=")[0].split())[:SHOWN]  # its start names the field
        except (ConnectionError, TimeoutError):
            return  # `run` says how the program ended

    async def _open(self, can: schema.AgentCapabilities) -> bool:
        """Take up the earlier session, and say whether that worked. Otherwise begin a new one."""
        options: Json = {"cwd": str(self.program.workspace.resolve()), "mcp_servers": self._servers(can)}
        # Claude Code's adapter would load the workspace's settings and hooks, which any agent can write.
        options["claudeCode"] = {"options": {"settingSources": ["user"]}}
        can_resume = can.session_capabilities and can.session_capabilities.resume is not None
        if self.resumed and (can_resume or can.load_session):
            with suppress(acp.RequestError):
                take_up = self._agent.resume_session if can_resume else self._agent.load_session
                await take_up(session_id=self.resumed["session"], **options)
                self.native = dict(self.resumed)
                return True
        self.resumed = {}
        self.native = {"session": (await self._agent.new_session(**options)).session_id}
        return False

    def _servers(self, can: schema.AgentCapabilities) -> list[schema.HttpMcpServer]:
        if not ((server := self.request.server) and can.mcp_capabilities and can.mcp_capabilities.http):
            return []
        header = schema.HttpHeader(name="Authorization", value=f"Bearer {server.token}")
        return [schema.HttpMcpServer(type="http", name=server.NAME, url=server.url, headers=[header])]

    def _finish(self, turn: Turn, stop: str) -> None:
        self.usage = turn.usage()
        if self.cause:
            return
        self.ended = True
        if self.calls:
            return
        if stop == "end_turn" and (turn.text.strip() or not turn.refusal):
            self.text = turn.text
        elif turn.refusal:  # the protocol cannot tell the program why, so the next attempt is told
            self.cause, self.error = "stopped at a request", turn.refusal
        else:
            self.cause, self.error = STOPS[stop], turn.text.strip() or stop

    def _account(self, turn: Turn) -> None:
        """Keep what a turn has reported and asked, however it has ended."""
        self.native |= turn.totals
        self.ended |= bool(self.calls)
        if turn.cost > self.program.agent.max_cost:  # up to that, a start that broke off keeps its reservation
            self.usage = turn.usage()
            if self.error or not self.ended:
                self.cause = f"reached {self.program.setting}.max_cost"
                self.error = f"${turn.cost / 1e6:.2f} in this start"

    def _fail(self, error: acp.RequestError) -> None:
        details = f" {error.data}" if error.data else ""
        self.ended, self.error = True, self.program.redact(f"{error}{details}")[:SHOWN]
        if self._turn:
            self.usage = self._turn.usage(failed=True)
        if error.code == OUT_OF_QUOTA:
            self.limited = UNKNOWN_LIMIT_SECONDS
        elif error.code == NEEDS_LOGIN:
            self.cause = f"needs a login, so log it in, or name its key in {self.program.setting}.env"
        elif error.code == 401:
            self.cause = self.key_refused()

    def _stops_at_a_refusal(self) -> bool:
        return bool(self._hello and self._hello.agent_info and self._hello.agent_info.name in STOP_AT_A_REFUSAL)

    async def _cancel(self) -> None:
        if not self._cancelled:
            self._cancelled = True
            self._overdue = asyncio.get_running_loop().call_later(CANCEL_SECONDS, self.dialogue.stop_listening)
            with suppress(ConnectionError):
                await self._agent.cancel(self.native["session"])
