"""What to answer when a program asks whether it may use one of its own tools.

No process waits for the owner. The request is refused, the turn is ended, and it becomes a call of the `permission`
tool. After a yes the session is resumed, and that one request is allowed when it returns.
"""

import json
import secrets
from dataclasses import dataclass

from orchestrator.agents.providers.base import ToolCall, ToolResult
from orchestrator.agents.providers.programs.preset import Start, since_reply
from orchestrator.agents.providers.raw import Json
from orchestrator.protocol.text import MAX_ACTION

PERMISSION = "permission"
SHELLS = ("Bash", "execute")  # the tool that runs a command, in Claude Code and in the Agent Client Protocol


@dataclass(frozen=True)
class Allowed:
    input: Json  # as the owner saw it


@dataclass(frozen=True)
class Refused:
    message: str
    ends_turn: bool = False


async def decide(start: Start, name: str, given: Json) -> Allowed | Refused:
    """Answer a request. One that goes to the owner is left in `start.calls`."""
    if start.calls:
        return Refused("This has not run. Ask for it again later.", ends_turn=True)
    if allowed := await _approved(start, name, given):
        return allowed
    shown = json.dumps(given, ensure_ascii=False)
    if reason := _cannot_ask(start, name, f"{name} {shown}"):
        return Refused(f"Denied without asking the owner: {reason}")
    arguments = json.dumps({"name": name, "input": shown}, ensure_ascii=False)
    start.calls = (ToolCall(f"ask_{secrets.token_hex(8)}", PERMISSION, arguments),)
    return Refused("This has not run. The owner is being asked, and you will be told the answer.", ends_turn=True)


async def _approved(start: Start, name: str, given: Json) -> Allowed | None:
    """The request that the owner has just approved, if this is the same one and the yes is still unspent."""
    last, news = since_reply(start.request.turns)
    passed = {turn.call_id for turn in news if isinstance(turn, ToolResult) and not turn.failed}
    for call in last.calls if last else ():
        if call.name == PERMISSION and call.id in passed and start.request.caller:
            asked = json.loads(call.arguments)
            approved = json.loads(asked["input"])
            same = _essence(asked["name"], approved) == _essence(name, given)
            if same and await start.request.caller.use_permission(call.id, name):
                return Allowed(approved)
    return None


def _cannot_ask(start: Start, name: str, shown: str) -> str:
    if name == "AskUserQuestion":
        return "a question belongs in your reply."
    if all(tool.name != PERMISSION for tool in start.request.tools):
        return "nothing that needs permission can be used for this reply."
    if len(shown) > MAX_ACTION:
        return f"this has {len(shown):,} characters, and an approval card can show {MAX_ACTION:,}. Split it up."
    return "it holds a secret, which a card must not show." if start.program.redact(shown) != shown else ""


def _essence(name: str, given: Json) -> str:
    """What makes two requests the same, though a model rewords the description of a command."""
    kept = {key: value for key, value in given.items() if not (name in SHELLS and key == "description")}
    return json.dumps([name, kept], sort_keys=True)
