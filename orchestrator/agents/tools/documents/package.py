"""The zip of XML parts that a docx, xlsx or pptx file is."""

import io
import posixpath
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

from lxml import etree  # type: ignore[import-untyped]

from orchestrator.agents.tools.documents.order import MAX_UNPACKED, Unreadable

Element = Any  # lxml has no types


class Package:
    """Reads parts, and gives the file again with those that were changed."""

    def __init__(self, data: bytes) -> None:
        self._data, self._zip = data, zipfile.ZipFile(io.BytesIO(data))
        self._changed: dict[str, bytes] = {}
        self.names = self._zip.namelist()
        if any(entry.flag_bits & 1 for entry in self._zip.infolist()):
            raise Unreadable("is a zip that is locked with a password. Ask for an unlocked copy.")
        # No part is ever unpacked past the size that it states.
        if (size := sum(entry.file_size for entry in self._zip.infolist())) > MAX_UNPACKED:
            raise Unreadable(f"unpacks to {size:,} bytes, and the limit is {MAX_UNPACKED:,}. Ask for a smaller file.")

    def main(self) -> str:
        return self.related("", "officeDocument")[0]

    def xml(self, part: str) -> Element:
        return etree.parse(self._zip.open(part), etree.XMLParser(resolve_entities=False)).getroot()

    def stream(self, part: str, *tags: str) -> Iterator[Element]:
        """The elements with these names, in a part that may be too large to hold."""
        wanted = [f"{{*}}{tag}" for tag in tags]
        for _, element in etree.iterparse(self._zip.open(part), tag=wanted, resolve_entities=False):
            yield element
            element.clear()

    def up_to(self, part: str, tag: str, count: int) -> Element:
        """A part's XML, without whatever follows the first `count` elements of that name."""
        found = etree.iterparse(self._zip.open(part), tag=f"{{*}}{tag}", resolve_entities=False)
        for _, last in islice(found, count - 1, count):
            for element in (last, *last.iterancestors()):
                for later in list(element.itersiblings()):
                    element.getparent().remove(later)
            return last.getroottree().getroot()
        return found.root

    def related(self, part: str, *kinds: str) -> list[str]:
        return [target for _, kind, target in self._links(part) if kind in kinds]

    def target(self, part: str, element: Element) -> str:
        """The part that an element of `part` refers to."""
        wanted = next(value for name, value in element.attrib.items() if name.endswith("}id"))
        return {key: target for key, _, target in self._links(part)}[wanted]

    def change(self, part: str, root: Element) -> None:
        self._changed[part] = etree.tostring(root, encoding="utf-8")

    def saved(self) -> bytes:
        if not self._changed:
            return self._data
        with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
            for name in dict.fromkeys(self.names):
                new.writestr(name, self._changed.get(name) or self._zip.read(name))
        return saved.getvalue()

    def _links(self, part: str) -> Iterator[tuple[str, str, str]]:
        folder, name = posixpath.split(part)
        if (links := posixpath.join(folder, "_rels", f"{name}.rels")) in self.names:
            for link in self.xml(links).iter("{*}Relationship"):
                target = posixpath.normpath(posixpath.join("/", folder, link.get("Target", ""))).lstrip("/")
                if target in self.names:
                    yield link.get("Id"), link.get("Type", "").rpartition("/")[2], target


def attribute(element: Element, name: str) -> str:
    """An attribute in any namespace, since Office has two of each."""
    return next((value for key, value in element.attrib.items() if key.rpartition("}")[2] == name), "")


def words(element: Element) -> str:
    """The text in an element, on one line."""
    found = element.iter("{*}t", "{*}delText", "{*}text", "{*}p", "{*}tab", "{*}br")
    return " ".join("".join(one.text or ("" if one.tag.endswith("}t") else " ") for one in found).split())


def add(parent: Element, *path: str) -> Element:
    """Add nested elements in the parent's namespace, and return the innermost."""
    for name in path:
        parent = etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, name))
    return parent
