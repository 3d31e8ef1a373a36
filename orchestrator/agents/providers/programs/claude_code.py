"""Claude Code, over its stream-json protocol."""

import json
import math
import re
import uuid
from dataclasses import replace
from decimal import Decimal

from orchestrator.agents.host.process_stream import Dialogue
from orchestrator.agents.providers.programs import permissions
from orchestrator.agents.providers.programs.preset import Start
from orchestrator.agents.providers.raw import Json, anthropic_usage

RUNNING_TOTAL_SINCE = (2, 1, 277)  # from this version on, a resumed session reports its earlier cost as well
# A start ends with its turn, so it has no use for tools whose work comes after that.
LATER_TOOLS = ("Workflow", "Monitor", "ScheduleWakeup", "CronCreate")
IN_THE_FOREGROUND = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}  # subagents and commands
REFUSALS = 3  # a login that has run out is renewed after one; by itself it would go on trying for minutes


class ClaudeCode(Start):
    label = "claude-code"
    own_folder = "CLAUDE_CONFIG_DIR"
    own_flags = (
        *("-p", "--print", "--input-format", "--output-format", "--permission-prompt-tool", "--max-budget-usd"),
        *("-r", "--resume", "-c", "--continue", "--session-id", "--no-session-persistence"),
    )
    gone = re.compile("no conversation found", re.IGNORECASE)
    _running_total = True

    def arguments(self) -> list[str]:
        flags = ["-p", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"]
        flags += ["--permission-prompt-tool", "stdio", "--strict-mcp-config"]
        flags += [f"--disallowedTools={','.join(LATER_TOOLS)}"]
        flags += ["--max-budget-usd", f"{Decimal(self.program.agent.max_cost).scaleb(-6).normalize():f}"]
        if not self.given("--setting-sources"):  # any agent can write the workspace's settings, and hooks with them
            flags += ["--setting-sources", "user"]
        if not self.given("--permission-mode", "--dangerously-skip-permissions"):
            flags += ["--permission-mode", "acceptEdits"]
        return [*self.program.arguments, *flags, *(["--resume", self.resumed["session"]] if self.resumed else [])]

    def variables(self) -> dict[str, str]:
        return IN_THE_FOREGROUND

    def begin(self, dialogue: Dialogue, prompt: str) -> None:
        _send(dialogue, "user", message={"role": "user", "content": prompt}, parent_tool_use_id=None)

    async def hear(self, dialogue: Dialogue, event: Json) -> None:
        match event["type"], event.get("subtype"):
            case "assistant", _:
                self.working = True
            case "system", "init":
                if version := tuple(map(int, re.findall(r"\d+", event.get("claude_code_version") or ""))):
                    self._running_total = version >= RUNNING_TOTAL_SINCE
            case "system", "api_retry" if event.get("error_status") == 401 and event["attempt"] == REFUSALS:
                self.cause, self.error = self.key_refused(), str(event.get("error") or 401)
                _interrupt(dialogue)
            case "control_request", _ if not self.ended:
                answer: Json = {"subtype": "error", "error": "Crewline answers only permission prompts."}
                if (asked := event["request"])["subtype"] == "can_use_tool":
                    answer = {"subtype": "success", "response": await self._decide(asked["tool_name"], asked["input"])}
                _send(dialogue, "control_response", response={**answer, "request_id": event["request_id"]})
                if self.calls:  # a refusal ends the turn of only the subagent that asked
                    _interrupt(dialogue)
            case "result", _:
                self.ended = True
                dialogue.hang_up()
                self._read_result(event)

    async def _decide(self, name: str, given: Json) -> Json:
        verdict = await permissions.decide(self, name, given)
        if isinstance(verdict, permissions.Allowed):
            return {"behavior": "allow", "updatedInput": verdict.input}
        return {"behavior": "deny", "message": verdict.message, "interrupt": verdict.ends_turn}

    def _read_result(self, event: Json) -> None:
        self.native = {"session": event.get("session_id")}
        text = str(event.get("result") or "")
        if event.get("is_error") or event.get("subtype") != "success":
            self.error = self.error or text or " ".join(map(str, event.get("errors") or [event.get("subtype")]))
        elif not self.calls:
            self.text = text
        if event.get("subtype") == "error_max_budget_usd":
            self.cause = f"reached {self.program.setting}.max_cost"

        total = self.native["total"] = max(math.ceil(Decimal(str(event["total_cost_usd"])).scaleb(6)), 0)
        before = self.resumed.get("total", 0) if self._running_total else 0
        self.usage = replace(anthropic_usage(event), cost=total - before if total >= before else total)


def _interrupt(dialogue: Dialogue) -> None:
    _send(dialogue, "control_request", request_id=str(uuid.uuid4()), request={"subtype": "interrupt"})


def _send(dialogue: Dialogue, kind: str, **fields: object) -> None:
    dialogue.say(json.dumps({"type": kind, **fields}, ensure_ascii=False) + "\n")
