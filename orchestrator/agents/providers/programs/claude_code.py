"""Claude Code, over its stream-json protocol.

No process waits for the owner. A permission prompt is refused with an interrupt, which ends the turn, and becomes
a call of the `permission` tool. After a yes the session is resumed, and that one request is allowed when it returns.
"""

import json
import math
import re
import secrets
from dataclasses import replace
from decimal import Decimal

from orchestrator.agents.host.process_stream import Dialogue
from orchestrator.agents.providers.base import ToolCall, ToolResult
from orchestrator.agents.providers.programs.preset import Start, since_reply
from orchestrator.agents.providers.raw import Json, anthropic_usage
from orchestrator.protocol.text import MAX_ACTION

PERMISSION = "permission"
RUNNING_TOTAL_SINCE = (2, 1, 277)  # from this version on, a resumed session reports its earlier cost as well
ASKED = "This has not run. The owner is being asked, and you will be told the answer."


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
        flags += ["--max-budget-usd", f"{Decimal(self.program.agent.max_cost).scaleb(-6).normalize():f}"]
        if not self.given("--setting-sources"):  # any agent can write the workspace's settings, and hooks with them
            flags += ["--setting-sources", "user"]
        if not self.given("--permission-mode", "--dangerously-skip-permissions"):
            flags += ["--permission-mode", "acceptEdits"]
        return [*self.program.arguments, *flags, *(["--resume", self.resumed["session"]] if self.resumed else [])]

    def begin(self, dialogue: Dialogue, prompt: str) -> None:
        _send(dialogue, "user", message={"role": "user", "content": prompt}, parent_tool_use_id=None)

    async def hear(self, dialogue: Dialogue, event: Json) -> None:
        match event["type"], event.get("subtype"):
            case "assistant", _:
                self.working = True
            case "system", "init":
                if version := tuple(map(int, re.findall(r"\d+", event.get("claude_code_version") or ""))):
                    self._running_total = version >= RUNNING_TOTAL_SINCE
            case "control_request", _ if not self.ended:
                answer: Json = {"subtype": "error", "error": "Crewline answers only permission prompts."}
                if (asked := event["request"])["subtype"] == "can_use_tool":
                    answer = {"subtype": "success", "response": await self._decide(asked["tool_name"], asked["input"])}
                _send(dialogue, "control_response", response={**answer, "request_id": event["request_id"]})
            case "result", _:
                self.ended = True
                dialogue.hang_up()
                self._read_result(event)

    async def _decide(self, name: str, given: Json) -> Json:
        shown = json.dumps(given, ensure_ascii=False)
        if not self.calls:
            if allowed := await self._allowed(name, given):
                return {"behavior": "allow", "updatedInput": allowed["input"]}
            if reason := self._cannot_ask(name, f"{name} {shown}"):
                return {"behavior": "deny", "message": f"Denied without asking the owner: {reason}"}
            arguments = json.dumps({"name": name, "input": shown}, ensure_ascii=False)
            self.calls = (ToolCall(f"ask_{secrets.token_hex(8)}", PERMISSION, arguments),)
            return {"behavior": "deny", "message": ASKED, "interrupt": True}
        return {"behavior": "deny", "message": "This has not run. Ask for it again later.", "interrupt": True}

    async def _allowed(self, name: str, given: Json) -> Json | None:
        """The request that the owner has just approved, if this is the same one and the yes is still unspent."""
        last, news = since_reply(self.request.turns)
        passed = {turn.call_id for turn in news if isinstance(turn, ToolResult) and not turn.failed}
        for call in last.calls if last else ():
            if call.name == PERMISSION and call.id in passed and self.request.caller:
                approved = json.loads(call.arguments)
                approved["input"] = json.loads(approved["input"])
                same = _essence(approved["name"], approved["input"]) == _essence(name, given)
                if same and await self.request.caller.use_permission(call.id, name):
                    return dict(approved)
        return None

    def _cannot_ask(self, name: str, shown: str) -> str:
        if name == "AskUserQuestion":
            return "a question belongs in your reply."
        if all(tool.name != PERMISSION for tool in self.request.tools):
            return "nothing that needs permission can be used for this reply."
        if len(shown) > MAX_ACTION:
            return f"this has {len(shown):,} characters, and an approval card can show {MAX_ACTION:,}. Split it up."
        return "it holds a secret, which a card must not show." if self.program.redact(shown) != shown else ""

    def _read_result(self, event: Json) -> None:
        self.native = {"session": event.get("session_id")}
        text = str(event.get("result") or "")
        if event.get("is_error") or event.get("subtype") != "success":
            self.error = text or " ".join(map(str, event.get("errors") or [event.get("subtype")]))
        elif not self.calls:
            self.text = text
        if event.get("subtype") == "error_max_budget_usd":
            self.cause = f"reached {self.program.setting}.max_cost"

        total = self.native["total"] = max(math.ceil(Decimal(str(event["total_cost_usd"])).scaleb(6)), 0)
        before = self.resumed.get("total", 0) if self._running_total else 0
        self.usage = replace(anthropic_usage(event), cost=total - before if total >= before else total)


def _essence(name: str, given: Json) -> str:
    """What makes two requests the same, though a model rewords a description. What runs is the approved input."""
    kept = {key: value for key, value in given.items() if (name, key) != ("Bash", "description")}
    return json.dumps([name, kept], sort_keys=True)


def _send(dialogue: Dialogue, kind: str, **fields: object) -> None:
    dialogue.say(json.dumps({"type": kind, **fields}, ensure_ascii=False) + "\n")
