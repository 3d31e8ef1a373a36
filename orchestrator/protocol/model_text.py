"""What a model's text holds besides its answer: thoughts, and tool calls that its server did not recognise."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

CODE = r"```.*?```|`[^`\n]+`"
THOUGHT = re.compile(
    rf"{CODE}|(?P<mark><(?P<closes>/?)(?P<name>think|thinking|thought|mm:think|seed:think)>|\[(?P<ends>/?)THINK\])",
    re.DOTALL | re.IGNORECASE,
)
CALL = re.compile(
    r"(?P<fenced>```tool_(?:code|call))|" + CODE + r"|(?P<mark><(?:\w+:)?(?:tool_calls?|function_calls?|tool_use)>"
    r"|<function=|<invoke name=|\[TOOL_CALLS\]|<\|(?:python_tag|tool_call)|<\uff5c+(?:tool\u2581call|DSML))",
    re.DOTALL,
)
BEGUN_MARK = re.compile(r"<[/|\w:]{0,20}\Z|\[/?T[A-Z_]{0,10}\Z")
FENCE = re.compile(r"\A```\w*|```\Z")
IN_A_SENTENCE = re.compile(r"[^\W\d] (?:[,.;:)]| [a-z])")  # the characters before a mark, and then those after it
STRING_OR_BRACKET = re.compile(r'"(?>[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)


def without_thoughts(text: str) -> str:
    """The answer alone. A thought that is never closed runs to the end, and one never opened began at the start."""
    kept, at = "", 0
    while mark := next(_marks(THOUGHT, text, at), None):
        if mark["closes"] or mark["ends"]:
            kept, at = kept if at else "", mark.end()
            continue
        kept += text[at : mark.start()]
        closing = re.compile(f"</{mark['name']}>" if mark["name"] else r"\[/THINK\]", re.IGNORECASE)
        at = end.end() if (end := closing.search(text, mark.end())) else len(text)
    return (kept + text[at:]).strip() if at else text


def begins_in_thought(text: str) -> bool:
    """Whether the first thought has no opening mark, as when the server's template has written that."""
    mark = next(_marks(THOUGHT, text), None)
    return bool(mark and (mark["closes"] or mark["ends"]))


def draft_of(text: str) -> str:
    """What may be shown of a text that is still being written."""
    text = without_thoughts(text)
    if call := next(_marks(CALL, text), None):
        text = text[: call.start()]
    return BEGUN_MARK.sub("", text)


def has_written_call(text: str, tools: Collection[str]) -> bool:
    """Whether the text holds a tool call in some model's own notation, or is the bare JSON of one."""
    if next(_marks(CALL, text), None):
        return True
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        data = json.loads(FENCE.sub("", text.strip()))
        call = data[0] if isinstance(data, list) else data
        call = call.get("function") or call
        return call["name"] in tools and ("arguments" in call or "parameters" in call)
    return False


def pruned(written: str, depth: int) -> str:
    """The JSON with null in place of whatever is nested deeper, so that nothing that walks it runs out of stack."""
    if written.count("[") + written.count("{") <= depth:
        return written
    kept, at, level = [], 0, 0
    for token in STRING_OR_BRACKET.finditer(written):
        if token[0] in ("[", "{"):
            level += 1
            if level == depth + 1:
                kept += [written[at : token.start()], "null"]
        elif token[0] in ("]", "}"):
            level -= 1
            if level == depth:
                at = token.end()
    return "".join(kept) + (written[at:] if level <= depth else "")


def _marks(pattern: re.Pattern[str], text: str, at: int = 0) -> Iterator[re.Match[str]]:
    """The marks that are meant: not those in code, nor those that a sentence speaks of."""
    for found in pattern.finditer(text, at):
        around = text[max(found.start() - 2, 0) : found.start()] + text[found.end() : found.end() + 2]
        if found.lastgroup and not (found.start() >= 2 and IN_A_SENTENCE.match(around)):
            yield found
