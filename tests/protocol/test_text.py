import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.protocol.text import Redactor, clip, fold, one_line, visible


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (" Acme\r\n\nAmount: $1\u2028x\x85y\u3164\u3164z ", "Acme Amount: $1 x y z"),
        ("\u202e001$\u202c a\u200bb\x1b[2J\ud800", "001$ ab[2J"),
        ("e" + "\u0301\u200b" * 50, "e" + "\u0301" * 4),
        ("हिन्दी 日本語", "हिन्दी 日本語"),
        ("x" * 201, "x" * 199 + "…"),
    ],
)
def test_one_line(text, shown):
    assert one_line(text) == shown


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters()), st.integers(0, 30))
def test_one_line_is_always_one_short_visible_line(text, limit):
    line = one_line(text, limit)
    assert len(line) <= limit
    assert len(line.splitlines()) <= 1
    assert not {unicodedata.category(char) for char in line} & {"Cc", "Cf", "Cs"}


def test_clip_keeps_newlines():
    assert [clip("ab\ncd", 5), clip("ab\ncde", 5)] == ["ab\ncd", "ab\nc…"]


def test_visible_loses_nothing():
    assert visible("rm  é\n\r\u202e\U000e0041") == "rm  é\n\\u000d\\u202e\\U000e0041"


def test_spellings_of_a_payee_fold_together():
    assert {fold(name) for name in ["ACME, Inc.", "acme inc", "ＡＣＭＥ\u200b\u3164Inc"]} == {"acmeinc"}
    assert fold(" *** ") == "***"


def test_redactor():
    redact = Redactor(["123:a/b c", "secret", "secret-longer", "short", ""])
    assert redact("123:a/b c 123%3Aa%2Fb%20c secret-longer short") == "[secret] [secret] [secret] short"
    assert Redactor([])("text") == "text"
