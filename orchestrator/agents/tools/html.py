"""Web pages as text that a model can read."""

import re
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urljoin

UNREAD = frozenset({"script", "style", "template", "svg", "noscript"})
BLOCKS = re.compile(r"p|div|br|hr|h[1-6]|li|tr|d[dlt]|[ou]l|table|pre|title|section|article|blockquote|option|nav")
MAX_LINK = 500


def page_text(html: str, url: str) -> str:
    """A line for each block, cells between bars, and each link's address after its words."""
    page = _Page(url)
    # The parser raises on an unknown "<![", and close() takes quadratic time over tags that never end.
    page.feed(html.replace("<![", "<!-[") + "<br>")
    return "\n".join(filter(None, (line.rstrip() for line in "".join(page.parts).split("\n"))))


class _Page(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.parts = ["\n"]
        self._url, self._link, self._unread, self._verbatim = url, "", "", False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._unread or tag in UNREAD:
            self._unread = self._unread or tag
            return
        self._verbatim |= tag == "pre"
        if BLOCKS.fullmatch(tag):
            self.parts.append("\n- " if tag == "li" else "\n")
        elif tag in ("td", "th"):
            self.parts.append("| " if self.parts[-1][-1].isspace() else " | ")
        elif tag == "a" and (href := dict(attrs).get("href")) and not href.startswith("#"):
            with suppress(ValueError):
                self._link = urljoin(self._url, href)

    def handle_endtag(self, tag: str) -> None:
        if self._unread:
            self._unread = "" if tag == self._unread else self._unread
        elif BLOCKS.fullmatch(tag):
            self.parts.append("\n")
            self._verbatim &= tag != "pre"
        elif tag == "a":
            if self._link.startswith("http") and len(self._link) <= MAX_LINK:
                self.parts.append(f" ({self._link})")
            self._link = ""

    def handle_data(self, data: str) -> None:
        if not self._verbatim:
            data = re.sub(r"\s+", " ", data.lstrip() if self.parts[-1][-1].isspace() else data)
        if data and not self._unread:
            self.parts.append(data)
