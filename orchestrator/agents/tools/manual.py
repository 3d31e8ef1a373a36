"""The installed manual, searched by section, so that the lead can answer "how do I…?" from what is true."""

import re
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

from orchestrator.protocol.text import clip

_IN_WHEEL = Path(__file__).with_name("docs")
PAGES = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[3] / "docs"
FOR_DEVELOPERS = ("architecture", "development", "performance")
HITS = 3
MAX_SECTION = 5000
MAX_WORDS = 30
EMPTY_WORDS = frozenset(["a", "an", "the", "i", "my", "me", "do", "does", "how", "can", "to", "is", "what", "it", "of"])


@cache
def _sections() -> list[tuple[str, str]]:
    found = []
    for page in sorted(PAGES.glob("*.md")):
        if page.stem not in FOR_DEVELOPERS:
            for section in re.split(r"\n(?=##+ )", page.read_text(encoding="utf-8")):
                heading, _, body = section.partition("\n")
                found.append((f"{page.name}: {heading.lstrip('# ')}", body.strip()))
    return found


def search(question: str) -> str:
    """The sections that fit best, or else the table of contents."""
    words = [word for word in re.findall(r"[^\W_]+", question.lower()) if word not in EMPTY_WORDS][:MAX_WORDS]
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE manual USING fts5(heading, body, tokenize=porter)")
        index.executemany("INSERT INTO manual VALUES (?, ?)", _sections())
        query = " OR ".join(f'"{word}"' for word in words) or '""'
        best = "SELECT heading, body FROM manual WHERE manual MATCH ? ORDER BY bm25(manual, 4, 1) LIMIT ?"
        hits = index.execute(best, (query, HITS)).fetchall()
    if not hits:
        return "Nothing fits. Ask in English, or for one of: " + "; ".join(heading for heading, _ in _sections())
    return "\n\n".join(f"## {heading}\n{clip(body, MAX_SECTION)}" for heading, body in hits)


@cache
def commands() -> str:
    """The chat's commands, as the manual's table writes them."""
    table = next(body for heading, body in _sections() if heading == "telegram.md: Commands")
    firsts = re.findall(r"^\| (`/.*?) \| ", table, re.MULTILINE)
    return ", ".join(dict.fromkeys(firsts)).replace("`", "").replace("\\|", "|")
