"""Finds the keys in what a person has typed. A bare hash or id is none: a key is known by its start, or by its name."""

import re

from orchestrator.protocol.text import OWN_TOKEN, Redactor

Span = tuple[int, int]

HIDDEN = "[secret]"
WARNING = "🔑 That message had a key in it"
ADVICE = (
    "The key was cut out before anything read or stored it, and any other words went on without it. Keys go in .env, "
    "in CREWLINE_HOME, or in through `crewline setup`; here, name only the variable. It is safest to replace this one."
)
SHAPES = (
    r"sk-(?:ant|proj|or|svcacct|admin)-[\w-]{20,}|sk-[A-Za-z0-9]{32,}",  # Anthropic, OpenAI, OpenRouter, DeepSeek
    r"(?:gsk_|xai-|pplx-|hf_)[A-Za-z0-9]{30,}|AIza[\w-]{35}",  # other models
    r"(?:bot)?\d{6,12}:AA[\w-]{30,}|[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}|xox[abprs]-\d[\w-]{20,}",  # bots
    r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{40,}|glpat-[\w.-]{20,}",  # Git
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/=]{24,}|sq0(?:atp|csp)-[\w-]{22,}",  # payments
    r"(?:AKIA|ASIA)[A-Z2-7]{16}\b",
    OWN_TOKEN.pattern,
)
SHAPED = re.compile(rf"(?<![A-Za-z0-9])({'|'.join(SHAPES)})", re.ASCII)
PRIVATE = re.compile(r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY.*?(?:-----END [A-Z ]{0,40}-----|\Z))", re.DOTALL)
# What is left of a key that Telegram cut in two: the end of a private key, or what is joined to a hidden start.
REST = re.compile(
    r"(\A[A-Za-z0-9+/=\n]++-----END [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----|\[secret\][\w-]{4,})", re.ASCII
)
NAMED = re.compile(
    r"\b(?!\w{0,60}(?:PRIMARY|FOREIGN|SORT|PARTITION|CACHE|ISSUE|PROJECT|OBJECT|PUBLIC|IDEMPOTENCY|PAGE)_[A-Z]{3,5}\b)"
    r"(?:[A-Z0-9_]{1,60}_(?:KEY|TOKEN)|[A-Z0-9_]{0,60}(?:SECRET|PASSWORD)|(?i:\w{0,60}(?:api|secret)[_-]?key))"
    r"""(?:[ \t]{0,3}=(?!=)|["']?:(?=[ "']{1,3}[^\s\d]{0,200}\d))[ \t]{0,3}["'“‘`]?(?![$<{\[])([^\s"'”’`]{8,})"""
)
# Not a web port with an e-mail address somewhere after it, nor an image's tag before its digest.
IN_ADDRESS = re.compile(
    r"""(?:(?<!http)(?<!https)|(?!://[^\s:/@]{0,100}:\d{1,5}[?,;')>]))"""
    r"""://[^\s:/@\["]{0,100}:(?![$<{\[*])([^\s/"]{1,200})@(?!sha256:)[\w\[]"""
)
BEARER = re.compile(r"\b[Bb]earer (?=[\w.~+/-]{0,200}\d)([\w.~+/-]{20,}=*)", re.ASCII)
PLACEHOLDER = re.compile(r"(?i:(?:[a-z]+[_-]){0,4}(?:(?:api)?key|token|secret|pass(?:word)?)(?:[_-]here)?)[,;)]*|%s")
# Where source code has the key: a call, or a dotted name that ends in what it holds. "john.smith" is a password.
CODE = re.compile(
    r"[A-Za-z_]+(?:\.\w+)*[(\[](?:\d|[A-Za-z_,]*+)[)\],;]*"
    r"|[A-Za-z_]+(?:\.\w+)*\.\w*(?i:key|token|secret|pass(?:word)?)\d?[,;)!]*"
)
# As a .env file has it, where a password may look like code.
SET_PASSWORD = re.compile(r"[A-Z0-9_]{0,60}PASSWORD=(?!(?:os|settings|config|process)\.)")
MAX_WORD = 16  # a setting that is a plain word, such as a region given to a tool, is in ordinary texts too


def find(text: str, known: Redactor) -> list[Span]:
    """Where the keys are, in order and with no overlap."""
    found = [match.span(1) for pattern in (SHAPED, PRIVATE, REST, BEARER) for match in pattern.finditer(text)]
    named = [one for one in NAMED.finditer(text) if SET_PASSWORD.match(one[0]) or not CODE.fullmatch(one[1])]
    found += [match.span(1) for match in (*named, *IN_ADDRESS.finditer(text)) if not PLACEHOLDER.fullmatch(match[1])]
    found += [(start, end) for start, end in known.spans(text) if not _is_word(text[start:end])]
    merged: list[Span] = []
    for start, end in sorted(found):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def hide(text: str, known: Redactor) -> str:
    for start, end in reversed(find(text, known)):
        text = text[:start] + HIDDEN + text[end:]
    return text


def is_all(hidden: str) -> bool:
    """Whether a text had nothing to say besides its keys and their names."""
    return not re.sub(rf"(?:\b\w+ ?= ?\W?)?{re.escape(HIDDEN)}|\bexport\b|\W", "", hidden)


def _is_word(secret: str) -> bool:
    return secret.isalpha() and len(secret) < MAX_WORD
