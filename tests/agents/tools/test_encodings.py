"""Text files as people's programs save them: read as the right words, and edited without a change elsewhere."""

import pytest

from orchestrator.agents.tools import editing
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import decode, decode_exactly

TABLES = {
    "cp1251": "Товар;Цена\nБолты;12\nГайки;9\n",
    "cp1250": "Łódź;żółć;śruby\n",
    "cp1252": "name,city\nJosé,São Paulo\n",
    "cp932": "商品,価格\nボルト,12\n",
    "gb18030": "商品,价格\n螺栓,12\n",
}


@pytest.mark.parametrize("encoding", TABLES)
@pytest.mark.parametrize("plain_rows", [0, 60_000])
def test_an_older_encoding_is_guessed_however_late_it_shows(encoding, plain_rows):
    found = decode_exactly((text := "a,1\n" * plain_rows + TABLES[encoding]).encode(encoding))
    assert found.guessed and found.text[-50:] == text[-50:]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["ok", "a = '5 €'\n"])
def test_the_shortest_settings_and_messages(encoding, text):
    assert decode(text.replace("\n", "\r\n").encode(encoding)) == text


async def test_a_guess_is_named_and_can_be_corrected(bench):
    await bench.start()
    (bench.workspace / "ru.csv").write_bytes(TABLES["cp1251"].encode("cp1251"))
    (bench.workspace / "de.txt").write_bytes("Müller, Köln\n".encode() + b"caf\xe9\n")
    (bench.workspace / "log").write_bytes(b"\x1b[31mred\x1b[0m")
    guess, text = (await bench.ok("read_file", path="ru.csv")).split("\n", 1)
    assert "cp1251, which is a guess" in guess and text == TABLES["cp1251"]
    found = await bench.ok("search_files", text="БОЛТЫ")
    assert found.startswith("ru.csv:2: Болты;12\n") and "[ru.csv was read as cp1251" in found
    assert "a guess" in await bench.ok("read_file", path="de.txt")
    assert (await bench.ok("read_file", path="de.txt", encoding="UTF8")).endswith("]\nMüller, Köln\ncaf\ufffd\n")
    await bench.ok("edit_file", path="de.txt", old="Köln", new="Düren", encoding="utf-8")
    assert (bench.workspace / "de.txt").read_bytes() == "Müller, Düren\n".encode() + b"caf\xe9\n"
    assert await bench.ok("read_file", path="log") == "\x1b[31mred\x1b[0m"
    for encoding in ("klingon", "hex", "idna", "a\0"):
        assert "encoding" in await bench.error("read_file", path="ru.csv", encoding=encoding)


@pytest.mark.parametrize(
    ("before", "encoding", "old", "new", "after"),
    [
        (b"\xef\xbb\xbfa\xff\r\nb\nc\r", "", "b", "x\ny", b"\xef\xbb\xbfa\xff\r\nx\ny\nc\r"),
        (b"a\r\nb\nc\r\nd", "", "a\nb\nc\nd", "a\nb\nC\nd", b"a\r\nb\nC\r\nd"),
        (b"a\r\nb", "", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\rb\r", "", "a\nb", "a\nx\nb", b"a\rx\rb\r"),
        (b"a\r\nb\r\n", "", "a\n", "", b"b\r\n"),
        (b"a\r\nb", "", "\r\n", "\n", b"a\nb"),
        (b"caf\xe9 1", "utf-8", "caf\ufffd 1", "caf\ufffd 2", b"caf\xe9 2"),
        (b"\x81\x8d 1", "cp1252", "1", "€", b"\x81\x8d \x80"),
        (b"\x87\x90 1 \xfa\x54", "cp932", "1", "2", b"\x87\x90 2 \xfa\x54"),  # characters that have two spellings
        (b"\x83\x41 A", "cp932", "A", "B", b"\x83\x41 B"),  # the first A is half of another letter
        (b"\xfe\xff\xd8\x00\x00a\x00", "utf-16", "a", "b", b"\xfe\xff\xd8\x00\x00b\x00"),
    ],
)
def test_an_edit_changes_no_other_byte(before, encoding, old, new, after):
    assert editing.replaced(before, decode_exactly(before, encoding), old, new, everywhere=False) == (after, 1)


def test_letters_that_the_encoding_lacks_are_refused():
    with pytest.raises(CrewlineError, match="cp1252, which cannot hold"):
        editing.replaced(b"caf\xe9", decode_exactly(b"caf\xe9", "cp1252"), "caf", "чай", everywhere=False)
