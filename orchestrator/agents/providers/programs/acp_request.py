"""What a card shows of a permission request in the Agent Client Protocol. The owner's yes is bound to just that."""

import re
from difflib import unified_diff

from orchestrator.agents.providers.raw import Json

# Gemini CLI puts a description, which models reword, after a command's folder. A further "]" may be the folder's.
REMARK = re.compile(r"\A(\[(?:in|current working directory) [^]]*\]) \([^]]*\)\Z")
MOST_COMPARED = 500_000  # characters; comparing lines can take a time that grows with the square of their number


def shown(announced: Json, asked: Json) -> tuple[str, Json]:
    """The tool and its input. A request need not repeat what was `announced` of its call."""
    call = announced | asked
    kind, given = call.get("kind", "other"), call.get("rawInput")
    if kind == "execute" and (command := _command(call)):
        # Its title may be a description. opencode names the command's folder only when it announces the call.
        return kind, (announced["rawInput"] if _command(announced) == command else {}) | call["rawInput"]
    parts = call.get("content", ())
    text = "\n".join(part["content"].get("text", "") for part in parts if part["type"] == "content")
    facts = {
        "name": call.get("name"),
        "title": call.get("title"),
        "input": given,
        "details": "" if given else REMARK.sub(r"\1", text),
        "changes": [_change(part) for part in parts if part["type"] == "diff"],
        "paths": [place["path"] for place in call.get("locations", ())],
    }
    return kind, {key: value for key, value in facts.items() if value}


def is_early(announced: Json, asked: Json) -> bool:
    """Whether a request has overtaken the rest of its command's announcement, as opencode's sometimes does."""
    return bool(announced and _command(asked) and not _command(announced))


def _command(call: Json) -> object:
    given = call.get("rawInput")
    return given.get("command") if isinstance(given, dict) else None


def _change(part: Json) -> Json:
    """Only the lines that change, since programs send the whole file twice."""
    old, new = part.get("oldText", ""), part["newText"]
    if max(len(old), len(new)) > MOST_COMPARED:
        return part
    lines = list(unified_diff(old.split("\n"), new.split("\n"), n=1, lineterm=""))
    return {"path": part["path"], "diff": "\n".join(lines[2:])}
