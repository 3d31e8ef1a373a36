"""The tags by which agents and owners hand work around, read as loosely as models write them."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, time
from enum import StrEnum
from zoneinfo import ZoneInfo

from orchestrator.protocol.amounts import parse_money
from orchestrator.protocol.currencies import USD
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import as_name, one_line


class Kind(StrEnum):
    TASK = "TASK"
    ACK = "ACK"
    DONE = "DONE"
    BLOCKED = "BLOCKED"
    RETRY = "RETRY"
    HANDOFF = "HANDOFF"
    STATUS = "STATUS"
    QUESTION = "QUESTION"
    PROPOSE = "PROPOSE"
    APPROVED = "APPROVED"
    REFUSED = "REFUSED"
    AUTHORIZED = "AUTHORIZED"


@dataclass(frozen=True)
class Tag:
    kind: Kind
    name: str = ""  # lower case; for AUTHORIZED, everything after the first colon, as written
    text: str = ""
    to: str | None = None


@dataclass(frozen=True)
class Parsed:
    tags: tuple[Tag, ...]
    prose: str  # the text that belongs to no tag
    problems: tuple[str, ...]  # one message for each malformed tag


@dataclass(frozen=True)
class Authorization:
    cents: int
    action: tuple[str, ...]
    earliest: datetime
    latest: datetime
    signer: str
    currency: str = USD


MAX_NAME = 64
ASSIGNING = (Kind.TASK, Kind.HANDOFF)
INSTRUCTING = (*ASSIGNING, Kind.RETRY)  # their text often quotes the tag that they expect back
CLOSING = (Kind.DONE, Kind.BLOCKED)
FILLER = re.compile(r"a|an|the|of|to|for|and|or|in|on|at|by|with|from|is|are|it|me|my|our|us|i|you|please|can|could")

BOLD = r"(?>(?:\*\*|__) *+|[*_])*+"
BRACKET = (
    r"\[[ *_]*+(?P<kind>(?a:TASK|ACK|DONE|BLOCKED|RETRY|HANDOFF|STATUS|QUESTION|AUTHORIZED))[*_]*+(?![^\s:\]])"
    r"(?P<body>[^\]\n]*+)(?>(?P<shut>\])?)(?!\([^\s)]*+\))"  # with an address after it, it is a Markdown link
)
BRACKETLESS = (
    r"(?P<word>(?a:PROPOSE(?=[ *_]*+:)|APPROVED|REFUSED|DENIED))"
    r"(?:(?=[ *_]*+:(?![ *_]*+(?:no|false)[ *_.]*+$))|[ *_]*+\.?[ *_]*+$)"
)
OPENING = re.compile(
    rf"^[^\S\n]*+(?P<bold>{BOLD})(?:@(?P<to>[\w-]++)[ *:,]*+)?(?:{BRACKET}|{BRACKETLESS})", re.IGNORECASE | re.MULTILINE
)
ENDING = re.compile(rf"{BRACKET}[\s*_.]*+", re.IGNORECASE)
TRAIL = re.compile(r"[ *_]*+:(?:[*_]++(?!\S))?|[ *_.]*+$| *+[*_]++(?!\S)")
MENTION = re.compile(r"[ *]*+@([\w-]++)[*:,]*+(?!\S)")
FENCE = re.compile(r" *+(`{3,}+(?=[^`]*+$)|~{3,}+)|[^`]*+(`{3,}+)(?=\w*+ *+$)")
SET_APART = re.compile(r" {4}| *+[\t>]")
QUOTED = re.compile(
    r"``(?>[^`]|`(?!`))*+``|`(?>[^`\n]|\n(?!\n))*+`|“[^“”]*+”|„[^„“]*+“|«[^«»]*+»|"
    r"""(?<!\w)"[^"]*+"(?!\w)|(?<!\w)['‘](?>[^'‘’\n]|\n(?!\n)|\b['’]\b)*+['’](?!\w)"""
)
AUTHORIZATION = re.compile(
    r"financial:(?:(?P<verb>[^:]++):(?P<object>[^:]++):)?(?P<amount>[^:]++):(?P<day>\d{4}-\d\d-\d\d)"
    r"(?>(?P<time>[T ]\d\d:\d\d(?::\d\d(?!\d)(?:\.\d++)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?)?):(?P<signer>[^:]++)",
    re.IGNORECASE,
)
NO_RESULT = re.compile(
    r"(?>\W*+(?:ok(?:ay)?|sure|thanks)\W++(?=\w))?+"
    r"(?>\W*+(?:(?:task )?acknowledged|ack|understood|noted|roger(?: that)?|will do|(?:i.m )?(?:working )?on it"
    r"|(?:standing by|awaiting|waiting for)(?: for)?(?: further| your)?(?: instructions| orders)?)\b)*+[\s.,!…*_-]*+",
    re.IGNORECASE,
)


def is_filler(text: str) -> bool:
    """Whether a text is empty, or says no more than "acknowledged" or "standing by"."""
    return NO_RESULT.fullmatch(text) is not None


def parse(text: str, *, final: bool = False) -> Parsed:
    """Find the tags that act. `final` marks an agent's last reply, which a DONE or BLOCKED may also end."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    live = _mask(text)
    closing, end = _ending(text, live) if final else (None, len(text))
    heads, problems = _heads(text, live[:end])
    if closing and heads and heads[-1][0].kind in INSTRUCTING:
        closing, end = None, len(text)
    starts = [*(match.start() for _, match in heads), end]
    prose = text[: starts[0]].strip()
    bodies = [(tag, _body(text, match, stop)) for (tag, match), stop in zip(heads, starts[1:], strict=True)]
    repeated = closing and any(tag.kind is closing.kind and closing.name in ("", tag.name) for tag, _ in bodies)
    if closing is None or repeated:
        return Parsed(tuple(_with_text(tag, body) for tag, body in bodies), prose, problems)
    tags, result = [], [prose]
    for tag, body in bodies:
        if tag.kind in (Kind.ACK, Kind.STATUS):  # these keep their own line, and what follows is the result
            own, newline, rest = body.partition("\n")
            body, rest = (own, rest) if newline else ("", own)
            result.append(rest.strip())
        tags.append(_with_text(tag, body))
    return Parsed((*tags, replace(closing, text="\n".join(filter(None, result)))), "", problems)


def split_authorizations(text: str) -> tuple[list[Tag], str]:
    """The AUTHORIZED tags that start a line of an owner's message, also below a task, and the text without them."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    found, rest, at = [], "", 0
    for match in OPENING.finditer(_mask(text)):
        if (match["kind"] or "").upper() == Kind.AUTHORIZED:
            found.append(Tag(Kind.AUTHORIZED, _name(Kind.AUTHORIZED, text, match)))
            trail = TRAIL.match(text[match.end() :].partition("\n")[0])
            rest, at = rest + text[at : match.start()], match.end() + (trail.end() if trail else 0)
    return found, (rest + text[at:]).strip()


def _mask(text: str) -> str:
    """The text with code and quotations blanked out, so that every position stays the same."""
    lines = []
    fence = ""
    for line in text.split("\n"):
        if fence:
            shown = 0
            if line.strip().startswith(fence) and not line.strip().strip(fence[0]):
                fence = ""
        elif SET_APART.match(line):
            shown = 0
        elif opened := FENCE.match(line):
            fence = opened[1] or opened[2]
            shown = opened.end() - len(fence)
        else:
            shown = len(line)
        lines.append(line[:shown].ljust(len(line), "\0") if line.strip() else line)
    return QUOTED.sub(lambda quoted: "\0" * len(quoted[0]), "\n".join(lines))


def _heads(text: str, live: str) -> tuple[list[tuple[Tag, re.Match[str]]], tuple[str, ...]]:
    """The tags that start a line and act, as yet without their text, and what is wrong with the malformed ones."""
    heads: list[tuple[Tag, re.Match[str]]] = []
    problems = []
    for match in OPENING.finditer(live):
        kind = Kind((match["kind"] or match["word"]).upper().replace("DENIED", "REFUSED"))
        inside = heads[-1][0].kind if heads else None
        if inside in INSTRUCTING and kind not in ASSIGNING:
            continue
        if inside in CLOSING and match["word"] and not match["word"].isupper():
            continue  # "Approved: 12" is a line of the result
        try:
            name = _name(kind, text, match) if match["kind"] else ""
            heads.append((Tag(kind, name, to=match["to"] and match["to"].lower().rstrip("_")), match))
        except CrewlineError as error:
            problems.append(str(error))
    return heads, tuple(problems)


def _ending(text: str, live: str) -> tuple[Tag | None, int]:
    """The DONE or BLOCKED that ends the text, if one does, and where the text before it stops."""
    match = ENDING.fullmatch(live, max(live.rfind("["), 0))
    if match and (kind := Kind(match["kind"].upper())) in CLOSING:
        before = live[: match.start()].rstrip("*_")
        opening = OPENING.match(live, before.rfind("\n") + 1)
        to = None
        if opening and opening.start("kind") == match.start("kind"):
            before, to = live[: opening.start()], opening["to"] and opening["to"].lower()
        if not before.endswith(tuple("`\"'“‘«")):
            with suppress(CrewlineError):
                return Tag(kind, _name(kind, text, match), to=to), len(before)
    return None, len(text)


def _name(kind: Kind, text: str, match: re.Match[str]) -> str:
    body = text[match.start("body") : match.end("body")].strip()
    name = body[1:].strip(" *")
    if not match["shut"]:
        cause = 'has no closing "]"'
    elif not body:
        return ""
    elif not body.startswith(":"):
        cause = "has no colon"
    elif not name:
        cause = "has no name"
    else:
        return name if kind is Kind.AUTHORIZED else task_name(name)
    shape = "financial:$100:YYYY-MM-DD:name" if kind is Kind.AUTHORIZED else "name"
    written = one_line(text[match.start("kind") : match.end()], 60)
    raise CrewlineError(f'"[{written}" {cause}: write [{kind}:{shape}].')


def _body(text: str, match: re.Match[str], stop: int) -> str:
    """What follows a tag, less its colon and the bold marks that close the ones before it."""
    line, newline, rest = text[match.end() : stop].partition("\n")
    trail = TRAIL.match(line)
    if match["bold"] and not (trail and trail[0].strip(" :.")):
        line = line.rstrip().removesuffix(match["bold"].strip())  # the whole line is bold
    return line[trail.end() if trail else 0 :] + newline + rest


def _with_text(tag: Tag, body: str) -> Tag:
    """Give a tag its text, and any addressee that follows it. In a report, "@name" is part of the news."""
    if tag.kind in (*INSTRUCTING, Kind.QUESTION) and not tag.to and (mention := MENTION.match(body)):
        return replace(tag, text=body[mention.end() :].strip(), to=mention[1].lower())
    return replace(tag, text=body.strip())


def task_name(text: str) -> str:
    """A task's name as it is stored."""
    name = unicodedata.normalize("NFC", "-".join(as_name(text).split())[: 4 * MAX_NAME])
    if len(name) > MAX_NAME:
        raise CrewlineError(f'The name "{one_line(text, 40)}" is too long: use at most {MAX_NAME} characters.')
    if not any(map(str.isalnum, name)) or not all(_in_word(char) or char in "-_." for char in name):
        raise CrewlineError(f'"{one_line(text, 70)}" cannot name a task: use letters, digits, "-", "_" and ".".')
    return name


def slug(text: str) -> str:
    """A short name for a task that was given none."""
    start = unicodedata.normalize("NFC", re.sub("['’]", "", one_line(text[:1000], 1000).lower()))
    words = "".join(char if _in_word(char) else " " for char in start).split()
    meaningful = [word for word in words if word[0].isalnum() and not FILLER.fullmatch(word)]
    name = "-".join(meaningful[:3])[:32].rstrip("-")
    return f"task-{name}" if name.isdigit() else name or "task"  # a number would pass for a task's id


def _in_word(char: str) -> bool:
    return char.isalnum() or unicodedata.category(char).startswith("M")  # Hindi and Thai write vowels as marks


def read_authorization(tag: Tag, zone: ZoneInfo, own_currency: str = USD) -> Authorization:
    """What an AUTHORIZED tag says. Whether its writer may say so is for the caller to judge."""
    match = AUTHORIZATION.fullmatch(":".join(part.strip() for part in tag.name.split(":")))
    if tag.kind is not Kind.AUTHORIZED or not match:
        raise CrewlineError(
            f'"{one_line(tag.name, 80)}" is not an authorisation: write [AUTHORIZED:financial:$100:YYYY-MM-DD:name] '
            "or [AUTHORIZED:financial:buy:BTC:$100:YYYY-MM-DD:name]."
        )
    written = match["day"] + (match["time"] or "").upper()
    try:
        moment = datetime.fromisoformat(written)
    except ValueError:
        raise CrewlineError(f'"{one_line(written, 40)}" is not a real date: write it as YYYY-MM-DD.') from None
    earliest = moment if moment.tzinfo else moment.replace(tzinfo=zone)
    latest = earliest if match["time"] else datetime.combine(moment, time.max.replace(fold=1), zone)
    action = (match["verb"], match["object"]) if match["verb"] else ()
    money = parse_money(match["amount"], own_currency, by_owner=True)
    return Authorization(money.cents, action, earliest, latest, match["signer"], money.currency)
