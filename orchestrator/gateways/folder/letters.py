"""The messages of the shared folder: Markdown with a META section."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import lower
from orchestrator.protocol.text import one_line

TYPES = ("task", "result", "query", "ack", "notice", "broadcast", "reply")
MAIN = ("GOAL", "ANSWER", "BODY")  # these need no heading when a letter becomes plain text
SECTIONS = ("META", *MAIN, "CONTEXT", "DELIVERABLE", "CONSTRAINTS", "OUTPUT_FORMAT", "NOTES", "QUESTIONS", "STATUS")
FILE_NAME = re.compile(r"([0-9]{4,9})-(.+)-([A-Za-z]+)(?:\.[0-9]+)?\.md", re.IGNORECASE)
HEADING = re.compile(rf"^#{{1,3}} *+({'|'.join(SECTIONS).replace('_', '[_ ]')})[ :]*+$", re.IGNORECASE | re.MULTILINE)
FIELD = re.compile(r"^[ \t]*+[-*+]?[ *`]*+(\w++)[ *`]*+[:：](.*)$", re.MULTILINE)
NUMBER = re.compile(r"(?:[A-Za-z]{1,12}[- ]|#)?([0-9]{1,9})(?![0-9])")
FAILED = re.compile(r"\W{0,4}(?:(?:status|result)\W{1,6})?failed\b[*_`]*+ *+(?:$|[^\w\s]|to |because )", re.IGNORECASE)
FAILED_LINE = re.compile(r"^\W{0,4}(?:status|状态)\W{1,6}failed\b", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Letter:
    id: int
    sender: str
    to: str
    type: str
    sections: Mapping[str, str] = field(default_factory=dict)
    reply_to: int | None = None
    failed: bool = False  # there is no type for a block
    title: str = ""

    @property
    def file_name(self) -> str:
        return f"{self.id:04}-{self.sender}-{self.type}.md"

    @property
    def text(self) -> str:
        parts = (text if name in MAIN else f"{name}:\n{text}" for name, text in self.sections.items() if text)
        return "\n\n".join(parts)


def read(text: str) -> Letter:
    before, *rest = HEADING.split(text.replace("\xa0", " "))
    sections: dict[str, list[str]] = {}
    for name, body in zip(rest[::2], rest[1::2], strict=True):
        sections.setdefault(name.upper().replace(" ", "_"), []).append(body.strip())
    if "META" not in sections:
        raise CrewlineError('It has no "## META" section.')
    head, *quoted = sections.pop("META")
    meta, loose = _meta(head)
    if missing := [name for name in ("msg_id", "from", "type") if not meta.get(name)]:
        raise CrewlineError(f'Its META has no line "- {missing[0]}: …".')
    if (kind := meta["type"].lower()) not in TYPES:
        raise CrewlineError(f'Its type is "{one_line(kind, 20)}", but the types are {", ".join(TYPES)}.')
    if (number := _number(meta["msg_id"])) is None:
        raise CrewlineError(f'Its msg_id is "{one_line(meta["msg_id"], 20)}", but it must be a number, such as 1042.')
    body = {name: "\n\n".join(parts).strip() for name, parts in sections.items()}
    if loose or quoted:
        body["BODY"] = "\n\n".join(filter(None, [loose, body.get("BODY", ""), *quoted]))
    main = next((body[name] for name in MAIN if body.get(name)), "")
    says = [meta.get("status", ""), body.get("STATUS", ""), main.partition("\n")[0]]
    failed = kind == "result" and (any(map(FAILED.match, says)) or bool(FAILED_LINE.search(main[:200])))
    title = before.strip().partition("\n")[0].lstrip("# ")
    reply_to = _number(meta.get("reply_to", ""))
    return Letter(number, _name(meta["from"]), _name(meta.get("to", "")), kind, body, reply_to, failed, title)


def _meta(text: str) -> tuple[dict[str, str], str]:
    """The fields, and whatever stands under them with no heading that we know."""
    meta: dict[str, str] = {}
    lines = text.split("\n")
    for at, line in enumerate(lines):
        if (found := FIELD.match(line)) and (line.lstrip()[0] in "-*+" or not at or lines[at - 1].strip()):
            meta.setdefault(found[1].lower(), found[2].strip(" \t*`\"'“”"))
        elif meta and line.strip():
            return meta, "\n".join(lines[at:]).strip().removeprefix("---").strip()
    return meta, ""


def _number(text: str) -> int | None:
    return int(found[1]) if (found := NUMBER.match(text)) else None


def _name(text: str) -> str:
    return lower(text[:100].partition(" (")[0]).removeprefix("@")


def written(letter: Letter, time: str) -> str:
    meta = {"msg_id": f"{letter.id:04}", "from": letter.sender, "to": letter.to, "type": letter.type, "time": time}
    if letter.reply_to is not None:
        meta["reply_to"] = f"{letter.reply_to:04}"
    if letter.failed:
        meta["status"] = "failed"
    parts = [f"# {letter.type.upper()}-{letter.id:04}", "## META\n" + "\n".join(f"- {k}: {v}" for k, v in meta.items())]
    parts += [f"## {name}\n{_as_text(text)}" for name, text in letter.sections.items() if text]
    return "\n\n".join(parts) + "\n"


def _as_text(text: str) -> str:
    """Escape the headings in someone's words, so that none starts a section."""
    return HEADING.sub(lambda heading: f"\\{heading[0]}", re.sub(r"\r\n?", "\n", text).replace("\xa0", " ").strip())
