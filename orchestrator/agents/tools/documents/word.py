"""What a Word file holds besides its body: headers, footers, comments, tracked changes and hidden text."""

from collections.abc import Iterator

from orchestrator.agents.tools.documents.order import Converted, some
from orchestrator.agents.tools.documents.package import Element, Package, attribute, words
from orchestrator.protocol.text import clip

CHANGES = {"ins": "inserted", "del": "deleted", "moveFrom": "moved"}


def extras(package: Package) -> Converted:
    body = package.xml(main := package.main())
    margins = dict.fromkeys(words(package.xml(part)) for part in package.related(main, "header", "footer"))
    comments = [line for part in package.related(main, "comments") for line in _comments(package.xml(part), body)]
    changes = list(_changes(body))
    lists = {"Headers and footers": list(filter(None, margins)), "Comments": comments, "Tracked changes": changes}
    notes = []
    if changes:
        notes.append("The text reads as if all tracked changes were accepted. They are listed at its end.")
    if comments:
        notes.append("Its comments are listed at its end.")
    marks = (mark for mark in body.iterfind(".//{*}r/{*}rPr/{*}vanish") if attribute(mark, "val") not in ("0", "false"))
    if hidden := [f'"{clip(text, 80)}"' for mark in marks if (text := words(mark.getparent().getparent()))]:
        notes.append(f"Included here, but hidden in Word: {some(hidden, 5)}.")
    text = "\n\n".join("\n- ".join([f"[{title}]", *lines]) for title, lines in lists.items() if lines)
    return Converted(text, notes)


def _comments(comments: Element, body: Element) -> Iterator[str]:
    places = {attribute(mark, "id"): _paragraph(mark) for mark in body.iter("{*}commentReference")}
    for comment in comments.iter("{*}comment"):
        yield f"{_author(comment)}{places.get(attribute(comment, 'id'), '')}: {words(comment)}"


def _changes(body: Element) -> Iterator[str]:
    for change in body.iter(*(f"{{*}}{tag}" for tag in CHANGES)):
        if text := words(change):
            yield f'{_author(change)} {CHANGES[change.tag.rpartition("}")[2]]} "{text}"{_paragraph(change)}'


def _author(element: Element) -> str:
    return attribute(element, "author") or "Someone"


def _paragraph(element: Element) -> str:
    """Say where an element is, by how its paragraph begins."""
    paragraph = next(element.iterancestors("{*}p"), element)
    text = "".join(one.text or "" for one in paragraph.iter("{*}t")).strip()
    return f', at "{clip(text, 60)}"' if text else ""
