"""An agent's Markdown as HTML. Its own HTML stays text, and a picture is only a link, so nothing is loaded or run."""

import re
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from orchestrator.protocol.text import clip, one_line

LONGEST = 200_000
ELSEWHERE = re.compile(r"(?:https?://|mailto:)", re.IGNORECASE)
AWAY = {"rel": "noopener noreferrer nofollow", "target": "_blank"}

_markdown = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])


@lru_cache(maxsize=8)
def as_html(text: str) -> Markup:
    tokens = _markdown.parse(clip(text, LONGEST))
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):  # they all come under a heading of the page
            token.attrs, token.tag = ({"class": token.tag} if token.nesting > 0 else {}), "h3"
        elif token.type == "table_open":
            token.attrs["tabindex"] = "0"  # a wide one scrolls
        elif style := token.attrs.pop("style", None):  # which the content policy would refuse
            token.attrs["class"] = str(style).removeprefix("text-align:")
        if token.children:
            token.children = _inline(token.children)
    return Markup(_markdown.renderer.render(tokens, _markdown.options, {}))


@lru_cache(maxsize=256)
def gist(text: str) -> str:
    """The first words of some Markdown, without its marks."""
    blocks = (token.children or [token] for token in _markdown.parse(text) if token.content)
    return one_line(" ".join("".join(" " if "break" in one.type else one.content for one in block) for block in blocks))


def _inline(tokens: list[Token]) -> list[Token]:
    """Turn pictures into links. Of a link that would lead into the board, keep only the words."""
    kept, in_link = [], False
    for token in tokens:
        if token.type == "image":
            words, source = Token("text", "", 0, content=f"[Picture: {token.content or 'unnamed'}]"), token.attrs["src"]
            if in_link or not ELSEWHERE.match(str(source)):
                kept.append(words)
            else:
                kept += [Token("link_open", "a", 1, {"href": source, **AWAY}), words, Token("link_close", "a", -1)]
        elif token.type == "link_open":
            if in_link := bool(ELSEWHERE.match(str(token.attrs["href"]))):
                token.attrs |= AWAY
                kept.append(token)
        elif token.type != "link_close" or in_link:
            kept.append(token)
            in_link = in_link and token.type != "link_close"
    return kept
