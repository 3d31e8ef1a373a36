"""Documents for tests, made with the libraries that people's programs use."""

import io
import struct
import zipfile

from PIL import Image
from reportlab import platypus
from reportlab.lib.styles import getSampleStyleSheet

END, FREE = 0xFFFFFFFE, 0xFFFFFFFF


def saved(document):
    document.save(data := io.BytesIO())
    return data.getvalue()


def picture(colour):
    Image.new("RGB", (300, 400), colour).save(data := io.BytesIO(), "PNG")
    return io.BytesIO(data.getvalue())


def scan(colour):
    return platypus.Image(picture(colour), 420, 560)


def pdf(*pages, **options):
    """Each page is a list of paragraphs, tables given as lists of rows, and scans."""

    def drawn(part):
        if isinstance(part, list):
            return platypus.Table(part, style=[("GRID", (0, 0), (-1, -1), 1, "black")])
        return platypus.Paragraph(part, getSampleStyleSheet()["Normal"]) if isinstance(part, str) else part

    story = [one for page in pages for one in (platypus.PageBreak(), *map(drawn, page))]
    platypus.SimpleDocTemplate(data := io.BytesIO(), **options).build(story[1:])
    return data.getvalue()


def zipped(parts, into=b""):
    with zipfile.ZipFile(data := io.BytesIO(into), "a", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return data.getvalue()


def compound(streams):
    """The container of old and of locked Office files, with up to three streams of 4,096 bytes."""

    def entry(name, kind, right, child, start, size):
        spelt = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sHBB3I36xIQ", spelt, len(spelt), kind, 1, FREE, right, child, start, size)

    table, folder = [0xFFFFFFFD, END], entry("Root Entry", 5, FREE, 1, END, 0)
    for number, name in enumerate(streams, 1):
        folder += entry(name, 2, number + 1 if number < len(streams) else FREE, FREE, len(table), 4096)
        table += [*range(len(table) + 1, len(table) + 8), END]
    head = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack("<16x5H6x", 62, 3, 0xFFFE, 9, 6)
    head += struct.pack("<10I", 0, 1, 1, 0, 4096, END, 0, END, 0, 0)
    sectors = [head.ljust(512, b"\xff"), struct.pack(f"<{len(table)}I", *table).ljust(512, b"\xff")]
    return b"".join([*sectors, folder.ljust(512, b"\0"), *(data.ljust(4096, b"\0") for data in streams.values())])


def xls(label, number):
    """An Excel 97 workbook with one row."""

    def record(kind, data=b""):
        return struct.pack("<HH", kind, len(data)) + data

    def begin(kind):
        return record(0x809, struct.pack("<HH12x", 0x600, kind))

    def book(sheet_at):
        return begin(5) + record(0x85, struct.pack("<I2xBx", sheet_at, 1) + b"A") + record(0xA)

    cells = record(0x204, struct.pack("<6xHx", len(label)) + label.encode())
    cells += record(0x203, struct.pack("<3Hd", 0, 1, 0, number))
    return compound({"Workbook": book(len(book(0))) + begin(0x10) + cells + record(0xA)})
