"""Claude Code, over its stream-json protocol."""

import json
import logging
import math
import re
import time
import uuid
from dataclasses import replace
from decimal import Decimal

from orchestrator.agents.providers.base import ProviderError, ToolServer
from orchestrator.agents.providers.programs import permissions
from orchestrator.agents.providers.programs.preset import UNKNOWN_LIMIT_SECONDS, Ending, Start
from orchestrator.agents.providers.raw import Json, anthropic_usage
from orchestrator.protocol.text import one_line

RUNNING_TOTAL_SINCE = (2, 1, 277)  # from this version on, a resumed session reports its earlier cost as well
# A start ends with its turn, so it has no use for tools whose work comes after that.
LATER_TOOLS = ("Workflow", "Monitor", "ScheduleWakeup", "CronCreate", "RemoteTrigger")
IN_THE_FOREGROUND = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}  # subagents and commands
REFUSALS = 3  # a login that has run out is renewed after one; by itself it would go on trying for minutes
OUR_TOOLS = f"mcp__{ToolServer.NAME}"
CONNECTING = "connect-crewline"  # the id of that request
SUBJECTS = ("command", "file_path", "pattern", "url", "query", "description")  # of a tool's input, for the card

log = logging.getLogger(__name__)


class ClaudeCode(Start):
    label = "claude-code"
    own_folder = "CLAUDE_CONFIG_DIR"
    own_flags = (
        *("-p", "--print", "--input-format", "--output-format", "--permission-prompt-tool", "--max-budget-usd"),
        *("-r", "--resume", "-c", "--continue", "--session-id", "--no-session-persistence"),
    )
    gone = re.compile("no conversation found", re.IGNORECASE)
    _running_total = True
    _refused_until: float | None = None  # while the subscription serves no request

    def arguments(self) -> list[str]:
        flags = ["-p", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"]
        flags += ["--permission-prompt-tool", "stdio", "--strict-mcp-config"]
        flags += [f"--disallowedTools={','.join(LATER_TOOLS)}"]
        if self.request.server:  # Crewline's gate asks for what these need
            flags += [f"--allowedTools={OUR_TOOLS}"]
        if not (agent := self.program.agent).subscription or "max_cost" in agent.model_fields_set:
            flags += ["--max-budget-usd", f"{Decimal(agent.max_cost).scaleb(-6).normalize():f}"]
        if not self.given("--setting-sources"):  # any agent can write the workspace's settings, and hooks with them
            flags += ["--setting-sources", "user"]
        if not self.given("--permission-mode", "--dangerously-skip-permissions"):
            flags += ["--permission-mode", "acceptEdits"]
        return [*self.program.arguments, *flags, *(["--resume", self.resumed["session"]] if self.resumed else [])]

    def variables(self) -> dict[str, str]:
        """Blank the token, which its commands could show to its model. It goes by standard input instead."""
        return IN_THE_FOREGROUND | ({ToolServer.TOKEN_VARIABLE: ""} if self.request.server else {})

    async def talk(self, prompt: str) -> Ending:
        self._prompt = prompt
        if server := self.request.server:
            ours = {"type": "http", "url": server.url, "headers": {"Authorization": f"Bearer {server.token}"}}
            asked = {"subtype": "mcp_set_servers", "servers": {server.NAME: ours | {"alwaysLoad": True}}}
            self._send("control_request", request_id=CONNECTING, request=asked)
        else:
            self._give_prompt()
        return await self.follow()

    def _give_prompt(self) -> None:
        self._send("user", message={"role": "user", "content": self._prompt}, parent_tool_use_id=None)

    def _interrupt(self) -> None:
        self._send("control_request", request_id=str(uuid.uuid4()), request={"subtype": "interrupt"})

    def _send(self, kind: str, **fields: object) -> None:
        self.dialogue.say(json.dumps({"type": kind, **fields}, ensure_ascii=False) + "\n")

    async def hear(self, event: Json) -> None:
        match event["type"], event.get("subtype"):
            case "assistant", _:
                self.working = True
                self._read_activity(event["message"]["content"])
            case "control_response", _ if (answered := event["response"])["request_id"] == CONNECTING:
                self._give_prompt()
                if fault := answered.get("error") or answered["response"].get("errors"):  # it still has the tags
                    log.warning("%s works without Crewline's tools: %s", self.program.setting, one_line(str(fault)))
            case "rate_limit_event", _:
                limit = event["rate_limit_info"]
                self._refused_until = float(limit.get("resetsAt") or 0) if limit["status"] == "rejected" else None
            case "system", "init":
                self._check_login(str(event.get("apiKeySource") or "none"))
                if version := tuple(map(int, re.findall(r"\d+", event.get("claude_code_version") or ""))):
                    self._running_total = version >= RUNNING_TOTAL_SINCE
            case "system", "api_retry" if event.get("error_status") == 401 and event["attempt"] == REFUSALS:
                self.cause, self.error = self.key_refused(), str(event.get("error") or 401)
                self._interrupt()
            case "control_request", _ if not self.ended:
                answer: Json = {"subtype": "error", "error": "Crewline answers only permission prompts."}
                if (asked := event["request"])["subtype"] == "can_use_tool":
                    answer = {"subtype": "success", "response": await self._decide(asked["tool_name"], asked["input"])}
                self._send("control_response", response={**answer, "request_id": event["request_id"]})
                if self.calls:  # a refusal ends the turn of only the subagent that asked
                    self._interrupt()
            case "result", _:
                self.ended = True
                self.dialogue.hang_up()
                self._read_result(event)

    async def _decide(self, name: str, given: Json) -> Json:
        verdict = await permissions.decide(self, name, given)
        if isinstance(verdict, permissions.Allowed):
            return {"behavior": "allow", "updatedInput": verdict.input}
        return {"behavior": "deny", "message": verdict.message, "interrupt": verdict.ends_turn}

    def _check_login(self, key_source: str) -> None:
        if self.program.agent.subscription and key_source != "none":
            raise ProviderError(
                f"{self.program.name} was stopped, since it uses a key ({one_line(key_source, 40)}) that no budget "
                f"would count. Sign it in with the subscription, or remove {self.program.setting}.subscription."
            )

    def _read_activity(self, content: list[Json]) -> None:
        for use in (block for block in content if block["type"] == "tool_use"):
            name, given = str(use["name"]).removeprefix(f"{OUR_TOOLS}__"), use["input"]
            subject = next((str(given[key]) for key in SUBJECTS if key in given), "")
            self.activity = f"{name}: {subject.removeprefix(f'{self.program.workspace}/')}" if subject else name

    def _read_result(self, event: Json) -> None:
        self.native = {"session": event.get("session_id")}
        text = str(event.get("result") or "")
        if event.get("is_error") or event.get("subtype") != "success":
            self.error = self.error or text or " ".join(map(str, event.get("errors") or [event.get("subtype")]))
            if self._refused_until is not None and event.get("subtype") == "success":  # a call failed, and no more
                left = self._refused_until - time.time()
                self.limited = left if left > 0 else UNKNOWN_LIMIT_SECONDS
        elif not self.calls:
            self.text = text
        if event.get("subtype") == "error_max_budget_usd":
            self.cause = f"reached {self.program.setting}.max_cost"

        total = self.native["total"] = max(math.ceil(Decimal(str(event["total_cost_usd"])).scaleb(6)), 0)
        before = self.resumed.get("total", 0) if self._running_total else 0
        self.usage = replace(anthropic_usage(event), cost=total - before if total >= before else total)
