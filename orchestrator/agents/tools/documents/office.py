"""Word, Excel, PowerPoint and their kin as Markdown, with whatever the library leaves out added or named."""

import base64
import zipfile
import zlib

import anydoc
from lxml import etree  # type: ignore[import-untyped]

from orchestrator.agents.tools.documents import sheets, slides, word
from orchestrator.agents.tools.documents.order import Converted, Unreadable, some
from orchestrator.agents.tools.documents.package import Package

SIGNATURES = (b"PK", b"\xd0\xcf", b"{")
EXTRAS = {"docx": word.extras, "xlsx": sheets.extras, "pptx": slides.extras}
VIEWABLE = ("image/png", "image/jpeg", "image/gif", "image/webp")
DAMAGED = "is damaged or incomplete. Ask for it to be saved or sent again."
LOCKED = "is locked with a password. Ask for a copy without one."
UNCHECKED = "Hidden parts, comments and tracked changes may be left out: they cannot be listed for this file."


def convert(data: bytes, page: int) -> Converted:
    try:
        package = Package(data) if data.startswith(b"PK") else None
        if (kind := anydoc.format_from_bytes(data)) is None:
            raise Unreadable(_what_else(data, package))
        return _picture(data, page) if page else _text(data, kind, package)
    except anydoc.EncryptedError:
        raise Unreadable(LOCKED) from None
    except anydoc.ResourceLimitError as error:
        raise Unreadable(f"is too large to convert ({error.limit}). Read a part of it with a script.") from None
    except (anydoc.ConvertError, zipfile.BadZipFile, zlib.error, NotImplementedError):
        raise Unreadable(DAMAGED) from None


def _text(data: bytes, kind: anydoc.Format, package: Package | None) -> Converted:
    extras, changed = Converted(notes=[UNCHECKED]), data
    if package and kind in EXTRAS:
        try:
            extras, changed = EXTRAS[kind](package), package.saved()
        except (etree.XMLSyntaxError, LookupError, StopIteration):  # such as xlsb, whose parts are no XML
            extras = Converted(notes=[UNCHECKED])
    text, notes = anydoc.to_markdown_bytes(changed, kind).strip(), extras.notes
    assets = [] if kind == "xlsx" else anydoc.to_document(data, kind).assets
    if pictures := sum(asset.media_type in VIEWABLE for asset in assets):
        notes.append(f"Left out: its pictures, {pictures:,} in all. Look at the first with page=1, and so on.")
    if others := [asset.origin_part for asset in assets if asset.media_type not in VIEWABLE]:
        notes.append(f"Left out: the embedded {some(others, 5)}.")
    scans = [1] if pictures and not text else []
    return Converted(f"{text}\n\n{extras.text}".strip(), notes, scans)


def _picture(data: bytes, number: int) -> Converted:
    pictures = [asset.data for asset in anydoc.to_document(data).assets if asset.media_type in VIEWABLE]
    if not 1 <= number <= len(pictures):
        raise Unreadable(f"is no PDF, so `page` picks one of its {len(pictures)} pictures. Read on with `offset`.")
    return Converted(f"[Picture {number} of {len(pictures)}]", picture=base64.b64encode(pictures[number - 1]).decode())


def _what_else(data: bytes, package: Package | None) -> str:
    if package is None:
        if "EncryptedPackage".encode("utf-16-le") in data:
            return LOCKED
        return "is a damaged Office file, or one of a kind that cannot be read. Ask for it as a PDF, docx or xlsx."
    if any(name.endswith(".iwa") for name in package.names):
        return "is from Apple's Pages, Numbers or Keynote. Ask for it as a PDF, docx or xlsx."
    if "[Content_Types].xml" in package.names:
        return DAMAGED
    return f"is a zip archive of {some(package.names, 10)}. Unpack it in the shell: python -m zipfile -e FILE FOLDER"
