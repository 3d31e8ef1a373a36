"""What each kind of document becomes. The converter is called directly here, and through its process in test_tools."""

import base64
import io

import docx
import openpyxl
import pptx
import pytest
import xlsxwriter
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.chart import BarChart
from openpyxl.comments import Comment
from PIL import Image
from pptx.opc.package import Part
from pptx.opc.packuri import PackURI
from reportlab.pdfgen.canvas import Canvas

from orchestrator.agents.tools.documents import child, package, sheets
from orchestrator.agents.tools.documents.order import Order, Unreadable
from tests.support import papers

PRICES = [["Item", "Qty", "Price"], ["Bolts", "100", "12.00"], ["Nuts", "200", "9.50"]]
ARTICLE = "".join(f"<p>Part {number} tells how steel bolts are drawn, cut and threaded.</p>" for number in range(12))


def read(data, **order):
    return child.convert(data, Order(**order))


def web(body, kind="main text"):
    menu = '<nav><a href="/">Home</a></nav><div class="cookie-banner">We use cookies</div>'
    page = f"<html><head><title>Acme</title></head><body>{menu}{body}<footer>Imprint</footer></body></html>"
    return read(page.encode(), kind=kind, url="https://a.test/shop/")


def test_a_pdf_of_text_scans_and_blank_pages():
    stamped = ["Scanned by Copier 9", papers.scan("blue")]
    found = read(papers.pdf(["Offer", PRICES], [papers.scan("red")], stamped, [""], ["7"]))
    pages = found.text.split("[Page ")
    assert "|Bolts|100|12.00|" in pages[1] and pages[1].count("Bolts") == 1
    assert found.scans == [2, 3] and "not searched: 2, 3" in found.notes[0] and "Copier 9" in found.text
    assert found.text.endswith("[Page 4 of 5]\n\n[A blank page.]\n\n[Page 5 of 5]\n\n7")


def test_a_pdfs_filled_fields_comments_and_pictures():
    canvas = Canvas(data := io.BytesIO())
    for row in range(12):
        canvas.drawString(50, 800 - 14 * row, f"Clause {row} of the order form says what is to be delivered.")
    canvas.drawInlineImage(Image.open(papers.picture("red")), 50, 50)
    canvas.acroForm.textfield(name="Total", value="480 euros", x=400, y=400)
    canvas.textAnnotation("Too dear", Rect=(10, 10, 30, 30))
    canvas.save()
    found = read(data.getvalue())
    assert "[Form field Total: 480 euros]" in found.text and "[Comment by someone: Too dear]" in found.text
    assert "has pictures too" in found.text and not found.scans


def test_a_locked_pdf_opens_with_its_password():
    data = papers.pdf(["Statement", PRICES], encrypt="plum")
    assert "|Nuts|200|9.50|" in read(data, password="plum").text
    for password, why in (("", "locked with a password. Ask"), ("pear", "not with that one")):
        with pytest.raises(Unreadable, match=why):
            read(data, password=password)


def test_a_workbook_names_all_that_it_hides():
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Offer"
    for row in (["Item", "Price", "Cost"], ["Bolts", 12, 7], ["Old", 1], ["Older", 2], ["Sum", "=SUM(B2:B4)"]):
        sheet.append(row)
    sheet.row_dimensions[3].hidden = sheet.row_dimensions[4].hidden = sheet.column_dimensions["C"].hidden = True
    sheet["B2"].comment = Comment("Ask for less", "Ann")
    sheet.add_chart(BarChart())
    book.create_sheet("Terms").append(["Net", 30])
    for name, state in (("Margins", "hidden"), ("Macro", "veryHidden")):
        book.create_sheet(name).append(["private"])
        book[name].sheet_state = state
    found = read(papers.saved(book))
    for shown in ("## Offer", "| Bolts | 12 |", "| Sum | =SUM(B2:B4) |", "| Net | 30 |", '"Offer" B2: Ask for less'):
        assert shown in found.text
    assert not any(hidden in found.text for hidden in ("private", "Older", "Cost"))
    for named in ('sheets "Margins", "Macro"', "rows 3 to 4", "columns C", "formulas in B5", "charts"):
        assert named in " ".join(found.notes)


def test_a_long_sheet_gives_its_first_rows_and_names_the_rest(monkeypatch):
    monkeypatch.setattr(sheets, "MAX_CELLS", 100)
    book = openpyxl.Workbook()
    for number in range(1, 2001):
        book.active.append([f"Part {number}", number])
    book.create_sheet("Terms").append(["Net", 30])
    found = read(papers.saved(book))
    assert "| Part 50 | 50 |\n\n## Terms" in found.text and "rows 51 to 2,000 are left out" in found.notes[0]


def test_a_formulas_saved_value_is_shown_but_not_a_zero_that_only_holds_its_place():
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_formula("A1", "=6*7", value=42)
        sheet.write_formula("B1", "=A1+1")
    assert "| 42 | =A1+1 |" in read(data.getvalue()).text


def test_a_word_file_with_comments_tracked_changes_and_a_picture():
    document = docx.Document()
    document.add_heading("Contract")
    price = document.add_paragraph("The price is ")
    document.add_comment(price.runs, text="Too high", author="Ann")
    for change, tag, text in (("del", "delText", "10"), ("ins", "t", "12")):
        run = f"<w:r><w:{tag}>{text}</w:{tag}></w:r>"
        price._p.append(parse_xml(f'<w:{change} {nsdecls("w")} w:id="9" w:author="Bo">{run}</w:{change}>'))
    document.add_paragraph().add_run("Floor of 8").font.hidden = True
    document.sections[0].footer.paragraphs[0].text = "VAT 123"
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("Bolts", "100"), strict=True):
        cell.text = text
    document.add_picture(papers.picture("red"))
    found = read(data := papers.saved(document))
    for shown in ("# Contract", "| Bolts | 100 |", 'Ann, at "The price is 12": Too high', 'Bo deleted "10"', "VAT 123"):
        assert shown in found.text
    for named in ("changes were accepted", 'hidden in Word: "Floor of 8"', "pictures, 1 in all"):
        assert named in " ".join(found.notes)
    assert base64.b64decode(read(data, page=1).picture) == papers.picture("red").getvalue()


def test_slides_are_numbered_with_their_notes_and_comments():
    deck = pptx.Presentation()
    for title in ("Plan", "Spare"):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, f"{title} point"
    deck.slides[0].notes_slide.notes_text_frame.text = "Mention the delay"
    slide._element.set("show", "0")
    xml = b'<cmLst xmlns="urn:p"><cm><text>Drop this</text></cm></cmLst>'
    comments = Part(PackURI("/ppt/comments/comment1.xml"), "application/xml", slide.part.package, xml)
    slide.part.relate_to(comments, "http://schemas.openxmlformats.org/officeDocument/2006/relationships/comments")
    found = read(papers.saved(deck))
    order = ["(Slide 1)", "Plan point", "Speaker notes:", "the delay", "(Slide 2, hidden)", "Spare", "2: Drop this"]
    assert sorted(order, key=found.text.index) == order and "hidden in the show: slides 2" in found.notes[0]


def test_old_formats_are_read_and_say_what_cannot_be_known():
    found = read(papers.xls("Bolts", 12.5))
    assert "| Bolts | 12.5 |" in found.text and "may be left out" in found.notes[0]
    assert read(rb"{\rtf1\ansi K\'e4se}").text == "Käse"


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (lambda: papers.pdf(["Offer"])[:400], "damaged or incomplete PDF"),
        (lambda: papers.saved(openpyxl.Workbook())[:2000], "damaged or incomplete"),
        (lambda: papers.compound({"EncryptionInfo": b"", "EncryptedPackage": b""}), "locked with a password"),
        (lambda: papers.compound({"Other": b""}), "cannot be read"),
        (lambda: papers.zipped({"a.pdf": "", "b.pdf": ""}), "zip archive of a.pdf, b.pdf. Unpack"),
        (lambda: papers.zipped({"Index/Document.iwa": ""}), "Apple"),
        (lambda: papers.zipped({"pad": bytes(2_000_000)}, papers.saved(openpyxl.Workbook())), "unpacks to 2,0"),
    ],
)
def test_what_cannot_be_read_says_why(data, why, monkeypatch):
    monkeypatch.setattr(package, "MAX_UNPACKED", 1_000_000)
    with pytest.raises(Unreadable, match=why):
        read(data())


def test_an_article_comes_without_its_surroundings_unless_they_are_asked_for():
    table = "<table><tr><th>Size<th>Load<tr><td>M8<td>20</table>"
    body = f'<article><h1>Bolts</h1>{ARTICLE}<p>See <a href="nuts">our nuts</a> too.</p>{table}</article>'
    found = web(body)
    assert "# Bolts" in found.text and "| M8 | 20 |" in found.text and "(https://a.test/shop/nuts)" in found.text
    assert not any(word in found.text for word in ("Home", "cookies", "Imprint")) and "whole=true" in found.notes[0]
    assert all(word in web(body, "whole page").text for word in ("Home (https://a.test/)", "Imprint", "Part 11"))


def test_a_shop_keeps_its_prices_and_an_index_its_links():
    cards = "".join(f'<div><a href="{number}">Bolt {number}</a><span>${number}.50</span></div>' for number in range(3))
    assert "$2.50" in web(ARTICLE + cards).text
    index = "".join(f'<li><a href="{number}">The story with the number {number}</a>' for number in range(20))
    assert "number 19 (https://a.test/shop/19)" in web(f"<ul>{index}</ul>").text


@pytest.mark.parametrize(("page", "text"), [("", ""), ("<div id=app></div><script>go()</script>", ""), ("12", "12")])
def test_pages_with_next_to_nothing(page, text):
    assert read(page.encode(), kind="main text").text == text


def test_tags_that_are_never_closed():
    assert "Last" in web("<font>word " * 1500 + "Last").text


@pytest.mark.parametrize("kind", ["main text", "content", "whole page"])
def test_a_page_that_scripts_fill_says_so_although_it_has_a_title(kind):
    assert read(b"<title>Shop</title><div id=app></div><script src=app.js></script>", kind=kind).text == ""
    assert "JavaScript" in web("Loading<script>go()</script>", kind).notes[0]
    assert "JavaScript" not in str(web(f"{ARTICLE}<script>go()</script>", kind).notes + web("Closed", kind).notes)
