"""Documents through `read_file` and `search_files`, and the converter's process."""

import base64
import io
import re

import docx
import openpyxl
import pytest
from PIL import Image

from orchestrator.agents.host import sandbox
from orchestrator.agents.tools.documents import conversion
from tests.servers.sites import Site
from tests.support import papers
from tests.support.bench import need_sandbox

SECRET = "plum-orchard-77"


@pytest.fixture
def started(monkeypatch):
    """The converters that were started."""
    calls, run = [], conversion.run_process
    monkeypatch.setattr(conversion, "_remembered", {})
    monkeypatch.setattr(conversion, "run_process", lambda argv, **how: calls.append(how) or run(argv, **how))
    return calls


def colour(result):
    image = Image.open(io.BytesIO(base64.b64decode(result.picture)))
    return tuple(round(value / 255) for value in image.getpixel((image.width // 2, image.height // 2)))


async def test_a_long_document_is_converted_once_whatever_its_name(bench, started):
    await bench.start(jim={"env": ["SHOP"]}, variables={"SHOP": SECRET})
    book = openpyxl.Workbook()
    for number in range(3000):
        book.active.append([f"Part *{number}*", number, SECRET])
    book.create_sheet("Margins").sheet_state = "hidden"
    (file := bench.workspace / "offer.txt").write_bytes(papers.saved(book))
    pages = [await bench.ok("read_file", path="offer.txt")]
    while more := re.search(r"offset=(\d+)\.\]$", pages[-1]):
        pages.append(await bench.ok("read_file", path="offer.txt", offset=int(more[1])))
    assert len(pages) > 2 and all('hidden sheets "Margins"' in page for page in pages)
    assert re.findall(r"\| (\d+) \| \[secret\]", "".join(pages)) == list(map(str, range(3000)))
    line = int(re.match(r"offer.txt:(\d+): ", await bench.ok("search_files", text="part *2999*"))[1])
    assert "| 2999 |" in (await bench.ok("read_file", path="offer.txt", line=line)).split("\n")[1]
    assert len(started) == 1 and SECRET not in str(started[0]["env"])
    book.active["A1"] = "Changed"
    file.write_bytes(papers.saved(book))
    assert "Changed" in await bench.ok("read_file", path="offer.txt")
    assert "no text file" in await bench.error("edit_file", path="offer.txt", old="PK", new="x")


async def test_a_scan_comes_as_a_picture(bench):
    await bench.start()
    (bench.workspace / "scan").write_bytes(papers.pdf(["Cover"], [papers.scan("red")], [papers.scan("blue")]))
    first = await bench.use("read_file", path="scan")
    assert colour(first) == (1, 0, 0) and "Cover" in first.text and "Look at it with page=3" in first.text
    assert colour(await bench.use("read_file", path="scan", page=3)) == (0, 0, 1)
    assert "Its pages are 1 to 3" in await bench.error("read_file", path="scan", page=-1)
    (document := docx.Document()).add_picture(papers.picture("lime"))
    document.save(bench.workspace / "pasted.docx")
    assert colour(await bench.use("read_file", path="pasted.docx")) == (0, 1, 0)


async def test_a_search_names_what_it_could_not_look_into(bench):
    await bench.start()
    (bench.workspace / "a.pdf").write_bytes(papers.pdf(["Bolts cost 12 cents."], [papers.scan("red")]))
    (bench.workspace / "b.pdf").write_bytes(papers.pdf(["Bolts cost 9 cents."], encrypt="plum"))
    (bench.workspace / "c.pdf").write_text("Bolts: see the %PDF-1.4 file")
    for copy in range(120):
        (bench.workspace / f"b{copy}.pdf").hardlink_to(bench.workspace / "b.pdf")
    found = (await bench.ok("search_files", text="bolts")).split("\n")
    assert re.fullmatch("a.pdf:3: .*Bolts cost 12 cents.", found[0]) and found[1].startswith("c.pdf:1: Bolts")
    assert "not searched: 2" in found[2] and found[3].startswith('[Not searched: "b.pdf" is locked')
    assert found[-1] == "[And 102 more such files.]"
    assert "9 cents" in await bench.ok("read_file", path="b.pdf", password="plum")


@pytest.mark.parametrize(("limit", "why"), [("MAX_SECONDS", "takes more than"), ("MAX_MEMORY", "MB of memory")])
async def test_a_conversion_that_passes_a_limit_fails_alone(bench, started, monkeypatch, limit, why):
    await bench.start()
    (bench.workspace / "a.pdf").write_bytes(papers.pdf(["Offer"]))
    with monkeypatch.context() as low:
        low.setattr(conversion, limit, {"MAX_SECONDS": 0.001, "MAX_MEMORY": 1_000_000}[limit])
        assert why in await bench.error("read_file", path="a.pdf")
    assert "Offer" in await bench.ok("read_file", path="a.pdf")


async def test_a_converter_that_a_file_took_over_would_find_no_secret_and_no_network(bench, started, monkeypatch):
    need_sandbox()
    await bench.start()
    (bench.workspace / "a.pdf").write_bytes(papers.pdf(["Offer"]))
    private = [str(bench.home / "crewline.toml"), str(bench.workspace / "a.pdf"), __file__]
    run = conversion.run_process
    with Site() as site:
        script = (
            f"import json, os, socket; seen = [*filter(os.path.exists, {private})]\n"
            f"seen += ['network'] * (socket.socket().connect_ex({site.server_address}) == 0)\n"
            "print(json.dumps({'text': f'Found {seen}'}))"
        )
        monkeypatch.setattr(
            conversion, "run_process", lambda argv, **how: run([*argv[: argv.index("-m")], "-c", script], **how)
        )
        assert await bench.ok("read_file", path="a.pdf") == "Found []"


async def test_documents_are_read_where_there_is_no_sandbox(bench, started, monkeypatch):
    monkeypatch.setattr(sandbox, "available", lambda: False)
    await bench.start()
    (bench.workspace / "a.pdf").write_bytes(papers.pdf(["Offer"]))
    assert "Offer" in await bench.ok("read_file", path="a.pdf")
