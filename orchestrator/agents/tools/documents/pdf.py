"""A PDF as Markdown, page by page, with its scans named and its comments and filled-in fields added."""

import base64
import ctypes
import io
import re
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

import anydoc
import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from orchestrator.agents.tools.documents.order import MAX_PAGES, Converted, Order, Unreadable, scan_mark, some

SIDE = 2000  # pixels; scaled down from this, small print stays sharper than if drawn at the final size
LARGE = 0.1  # the share of a page above which pictures are content, and no logo
FEW_WORDS = 200  # characters, such as a scanner's stamp


def convert(data: bytes, order: Order) -> Converted:
    try:
        with closing(pdfium.PdfDocument(data, password=order.password or None)) as pdf:
            pdf.init_forms()
            return _one_page(pdf, order.page) if order.page else _all_pages(pdf)
    except pdfium.PdfiumError as error:
        if error.err_code == raw.FPDF_ERR_PASSWORD:
            wrong = ", and not with that one" if order.password else ""
            raise Unreadable(
                f"is locked with a password{wrong}. Ask for it and give it as `password`, or ask for an unlocked copy."
            ) from None
        if error.err_code == raw.FPDF_ERR_SECURITY:
            raise Unreadable("is locked with a certificate or rights management. Ask for an unlocked copy.") from None
        raise Unreadable("is a damaged or incomplete PDF. Ask for it to be saved or sent again.") from None


def _all_pages(pdf: pdfium.PdfDocument) -> Converted:
    parts, notes, scans, broken = [], [], [], []
    for number in range(1, min(len(pdf), MAX_PAGES) + 1):
        try:
            text, is_scan = _page(pdf, number)
        except pdfium.PdfiumError:
            broken.append(str(number))
            continue
        if is_scan:
            scans.append(number)
            text = f"{scan_mark(number)}\n\n{text}".strip()
        parts.append(f"[Page {number} of {len(pdf)}]\n\n{text}")
    if scans:
        notes.append(f"Scanned pages, which can be looked at but not searched: {some(list(map(str, scans)))}.")
    if broken:
        notes.append(f"Left out: damaged pages {some(broken)}.")
    if len(pdf) > MAX_PAGES:
        notes.append(f"Left out: the pages after {MAX_PAGES:,}. Read one with page=N.")
    if attached := [pdf.get_attachment(index).get_name() for index in range(pdf.count_attachments())]:
        notes.append(f"Left out: the attached files {some(attached)}.")
    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        notes.append("Left out: a form that only Adobe's reader can show. Ask for a copy that is printed to PDF.")
    return Converted("\n\n".join(parts), notes, scans)


def _one_page(pdf: pdfium.PdfDocument, number: int) -> Converted:
    if not 1 <= number <= len(pdf):
        raise Unreadable(f"has no page {number}. Its pages are 1 to {len(pdf)}.")
    with closing(pdf[number - 1]) as page:
        page.render(scale=SIDE / max(*page.get_size(), 1)).to_pil().save(picture := io.BytesIO(), "JPEG", quality=95)
    text = f"[Page {number} of {len(pdf)}]\n\n{_page(pdf, number)[0]}"
    return Converted(text.strip(), picture=base64.b64encode(picture.getvalue()).decode())


def _page(pdf: pdfium.PdfDocument, number: int) -> tuple[str, bool]:
    """A page's text, and whether it has to be looked at."""
    with closing(pdf[number - 1]) as page:
        words = page.get_textpage().get_text_bounded().replace("\r\n", "\n").replace("\x02", "").strip()
        markdown, pictured = _markdown(pdf, number), _share_of_pictures(page)
        is_drawn = next(page.get_objects(), None) is not None
        is_scan = (pictured >= LARGE and len(words) < FEW_WORDS and not markdown) or (is_drawn and not words)
        parts = [markdown, _missed(words, markdown), *_annotations(pdf, page)]
    if pictured >= LARGE and not is_scan:
        parts.append(f"[This page has pictures too. Look at it with page={number}.]")
    return "\n\n".join(filter(None, parts)) or ("" if is_scan else "[A blank page.]"), is_scan


def _markdown(pdf: pdfium.PdfDocument, number: int) -> str:
    """One page as Markdown. The library would refuse a whole document for one scan, and marks no page's start."""
    with closing(pdfium.PdfDocument.new()) as single, suppress(anydoc.ConvertError, pdfium.PdfiumError):
        single.import_pages(pdf, [number - 1])
        single.save(saved := io.BytesIO())
        return anydoc.to_markdown_bytes(saved.getvalue(), "pdf").strip()
    return ""


def _missed(words: str, markdown: str) -> str:
    """The lines with words that the Markdown lacks, such as a number that was taken for the page's own."""
    kept = re.sub(r"[\W_]", "", markdown)
    lines = words.split("\n")
    return "\n".join(line for line in lines if any(word not in kept for word in re.findall(r"[^\W_]+", line)))


def _share_of_pictures(page: pdfium.PdfPage) -> float:
    area = 0.0
    for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
        while picture.container:  # inside a form its size is in the form's units
            picture = picture.container
        left, bottom, right, top = picture.get_bounds()
        area += (right - left) * (top - bottom)
    return area / float(max(page.get_width() * page.get_height(), 1))


def _annotations(pdf: pdfium.PdfDocument, page: pdfium.PdfPage) -> Iterator[str]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        one = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(one)
        if kind == raw.FPDF_ANNOT_WIDGET and pdf.formenv:
            name = _string(raw.FPDFAnnot_GetFormFieldName, pdf.formenv, one)
            yield f"[Form field {name}: {_string(raw.FPDFAnnot_GetFormFieldValue, pdf.formenv, one) or 'empty'}]"
        elif kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            author, said = (_string(raw.FPDFAnnot_GetStringValue, one, key) for key in (b"T", b"Contents"))
            if said:
                yield f"[Comment by {author or 'someone'}: {said}]"
        raw.FPDFPage_CloseAnnot(one)


def _string(read: Callable[..., int], *arguments: object) -> str:
    """Call one of PDFium's functions that first say how much room a string needs, and then fill it in."""
    buffer = ctypes.create_string_buffer(size := read(*arguments, None, 0))
    read(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")
