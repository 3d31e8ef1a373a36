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
    kind, given, parts = call.get("kind", "other"), call.get("rawInput"), call.get("content", ())
    changes = [_change(part) for part in parts if part["type"] == "diff"]
    if isinstance(given, dict) and isinstance(earlier := announced.get("rawInput"), dict) and not changes:
        given = earlier | given  # opencode asks with a part of the input or none: no command's folder, no file to read
    if kind == "execute" and isinstance(given, dict) and given.get("command"):
        return kind, given  # its title may be a description
    text = "\n".join(part["content"].get("text", "") for part in parts if part["type"] == "content")
    facts = {
        "name": call.get("name"),
        "title": call.get("title"),
        "input": given,
        "details": "" if given else REMARK.sub(r"\1", text),
        "changes": changes,
        "paths": [place["path"] for place in call.get("locations", ())],
    }
    return kind, {key: value for key, value in facts.items() if value}


def is_early(announced: Json, asked: Json) -> bool:
    """Whether a request has overtaken the rest of its call's announcement, as opencode's sometimes does."""
    lacks_input = "rawInput" in asked and not announced.get("rawInput")
    return bool(announced and (lacks_input or (_command(asked) and not _command(announced))))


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
