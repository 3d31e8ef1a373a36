"""Web search that the model's provider runs: its limits, and how its sources stay in a reply's text."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from orchestrator.protocol.signatures import ToolSpec

NAME = "web_search"
STANDS_FOR = "search_web"  # Crewline's own tool, which a run has too, for a model that cannot search
MAX_USES = 5  # in one call
RESULT_TOKENS = 10_000  # allowed for what one search finds; neither provider states a bound
PRICE = 10_000  # micro-dollars a search, at both providers
ENDING = re.compile(r"[\s*_]*(?:\[[^\[\]\n]+\][\s*_.]*)?\Z")


def beside(tools: Iterable[ToolSpec], searching: bool) -> list[ToolSpec]:
    """The tools to offer beside the provider's search, if that is on."""
    return [tool for tool in tools if not (searching and tool.name == STANDS_FOR)]


def cited(text: str, citations: Iterable[dict[str, str]] | None) -> str:
    """Name the sources after the text that rests on them, but before a tag that ends it, which must stay last.

    An address is a stranger's text. Without brackets and spaces it cannot hold a tag.
    """
    urls = (quote(one.get("url") or "", safe="%/:=&?~#+!$,;@") for one in citations or ())
    missing = [url for url in dict.fromkeys(urls) if url.startswith(("http://", "https://")) and url not in text]
    if not missing:
        return text
    ending = ENDING.search(text, max(len(text) - 200, 0))
    assert ending is not None
    at = ending.start() if "[" in ending[0] else len(text.rstrip())
    return f"{text[:at]} ({', '.join(missing)}){text[at:]}"
