"""A web page's main text as Markdown, or all of its text."""

import re
import sys
from contextlib import suppress
from copy import deepcopy
from urllib.parse import urljoin

import trafilatura
from lxml import html  # type: ignore[import-untyped]

from orchestrator.agents.tools.documents.order import Converted, Part

UNREAD = "//script | //style | //template | //svg | //noscript"
FURNITURE = "//nav | //*[@role='navigation'] | (//footer | //aside)[not(ancestor::article or ancestor::main)]"
BLOCK = re.compile(r"p|div|br|hr|h[1-6]|li|tr|d[dlt]|[ou]l|table|pre|title|section|article|blockquote|option|nav")
UNIT = r"[$€£¥₹₽円]|(?<![A-Za-z])(?:USD|EUR|GBP|CHF|CAD|AUD|SEK|NOK|DKK|PLN|kr|zł|Kč)(?![A-Za-z])"
NUMBER = r"\d(?:[\d.,]{0,20}\d)?"
PRICE = re.compile(rf"(?:{UNIT}) ?{NUMBER}|{NUMBER} ?(?:{UNIT})")
SHORT = 250  # characters, below which the library finds no main text and runs everything together
PLACEHOLDER = 50  # characters, which hold little more than "Loading…"
MAX_LINK = 500
ONLY_MAIN = "This is the main text. For menus, side bars and the rest, fetch with whole=true."
MAY_NEED_SCRIPTS = "The page says little. It may need JavaScript, which only a browser runs."


def convert(source: str, url: str, part: Part) -> Converted:
    sys.setrecursionlimit(20_000)  # the parser nests tags that are never closed, up to 2,048 deep
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    page = html.document_fromstring(re.sub(r"[\0-\x08\x0b-\x1f]", " ", source).encode() + b"<p>", parser)
    has_scripts = page.find(".//script") is not None
    _drop(page, UNREAD)
    title, everything = " ".join((page.findtext(".//title") or "").split()), _lines(page, url)
    if has_scripts and everything == title:
        return Converted()
    _drop(page, FURNITURE)
    content = _lines(page, url)
    notes = [MAY_NEED_SCRIPTS] if has_scripts and len(content) - len(title) < PLACEHOLDER else []
    if part == "whole page":
        return Converted(everything, notes)
    if part == "content":
        return Converted(content or everything, notes)
    main = trafilatura.extract(deepcopy(page), url=url, output_format="markdown", include_links=True) or ""
    if _is_article(page, main, content):
        content = main if title in main else f"{title}\n\n{main}"
    if set(re.findall(r"\w+", everything)) <= set(re.findall(r"\w+", content)) or not content:
        return Converted(content or everything, notes)
    return Converted(content, [*notes, ONLY_MAIN])


def _is_article(page: html.HtmlElement, main: str, content: str) -> bool:
    """Whether the main text can stand for the page. Of a shop or an index, the library keeps only the prose."""
    words, linked = (sum(len(text.strip()) for text in page.xpath(path)) for path in ("//text()", "//a//text()"))
    has_prices = all(price in main for price in set(PRICE.findall(content)))
    return len(main) >= max(SHORT, words / 2) and linked < words / 2 and has_prices


def _drop(page: html.HtmlElement, path: str) -> None:
    for element in page.xpath(path):
        if element is not page:
            element.drop_tree()


def _lines(page: html.HtmlElement, url: str) -> str:
    """A line for each block, cells between bars, and each link's address after its words."""

    def flowing(text: str | None, verbatim: bool) -> str:
        return (text or "").replace(" ", "\0") if verbatim else re.sub(r"\s+", " ", text or "")

    def written(element: html.HtmlElement, verbatim: bool) -> str:
        verbatim = verbatim or element.tag == "pre"
        text = flowing(element.text, verbatim)
        text += "".join(written(inner, verbatim) + flowing(inner.tail, verbatim) for inner in element)
        if element.tag == "a":
            return text + _address(url, element.get("href", "#"))
        if element.tag in ("td", "th"):
            return f" | {text.strip()}"
        if element.tag == "li":
            return f"\n- {text.strip()}\n"
        return f"\n{text}\n" if BLOCK.fullmatch(element.tag) else text

    lines = (re.sub(" +", " ", line).strip() for line in written(page, False).split("\n"))
    return "\n".join(filter(None, lines)).replace("\0", " ")


def _address(url: str, href: str) -> str:
    with suppress(ValueError):
        if not href.startswith("#") and (link := urljoin(url, href)).startswith("http") and len(link) <= MAX_LINK:
            return f" ({link}) "
    return ""
