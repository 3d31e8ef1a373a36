from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.tags import Kind, Parsed, Tag, parse, read_authorization, slug, task_name

BERLIN = ZoneInfo("Europe/Berlin")


def acts(text, final=False):
    return [(tag.kind, tag.name, tag.text) for tag in parse(text, final=final).tags]


@pytest.mark.parametrize(
    "text",
    [
        "[DONE:x] 42",
        "  [ done : X ]  42\r\n",
        "**[DONE:x]** 42",
        "**[DONE:x] 42**",
        "** [DONE:x] ** 42",
        "[**DONE**:x]: 42",
        "__[DONE:x]:__\n42",
        "```\ncode\n```\n[DONE:x] 42",
        'A 27" screen\n[DONE:x] 42',
    ],
)
@pytest.mark.parametrize("final", [False, True])
def test_loose_spellings(text, final):
    assert acts(text, final) == [("DONE", "x", "42")]


def test_text_runs_to_the_next_tag():
    assert parse("Hello\r\n[ACK:a]\r\n[STATUS:update] **one**\r\n[SKIP:x] two\r\n[DONE] @ann won") == Parsed(
        (Tag(Kind.ACK, "a"), Tag(Kind.STATUS, "update", "**one**\n[SKIP:x] two"), Tag(Kind.DONE, "", "@ann won")),
        "Hello",
        (),
    )


@pytest.mark.parametrize(
    "text",
    ["@Jim [TASK:x] go", "@jim: [TASK:x] go", "[TASK:x] @Jim, go", "**@jim [TASK:x]** go", "@jim **[TASK:x]** go"],
)
def test_addressee(text):
    assert parse(text).tags == (Tag(Kind.TASK, "x", "go", "jim"),)


@pytest.mark.parametrize("kind", ["TASK", "HANDOFF", "RETRY"])
@pytest.mark.parametrize("text", ["Fetch it. Reply [DONE:x]", "Say\nAPPROVED\n[ACK oops]\n[DONE:x]"])
def test_nothing_acts_inside_instructions(kind, text):
    assert parse(f"[{kind}:x] {text}", final=True) == Parsed((Tag(Kind(kind), "x", text),), "", ())


def test_a_task_ends_at_the_next_task():
    assert acts("[TASK:a] one\n[DONE:a]\n[HANDOFF:b] two") == [("TASK", "a", "one\n[DONE:a]"), ("HANDOFF", "b", "two")]


@pytest.mark.parametrize(
    "text",
    [
        *["```\n[DONE:x] y\n```", "~~~\n[DONE:x]", "````\n```\n[DONE:x]\n````", "See ```text\n[DONE:x] y\n```"],
        *["    [DONE:x]", "\t[DONE:x]", "`[DONE:x]`", "`a\n[DONE:x] b`", "> [DONE:x]", "> said [DONE:x]"],
        *['"[DONE:x]"', 'say "[DONE:x]', 'He wrote "a\n\n[DONE:x] b"', "“a\nAPPROVED\n”", "'it's\n[DONE:x] b'"],
        *["Reply [DONE:x] later", "- [DONE:x] means done", "* [ACK:x] too", "ok [ACK:x]", "[Done](http://a.example)"],
        *["[SKIP:x]", "[DISK-HEALTH] a=1", "[TASKS] a", "[TASK-FORCE] a", "PROPOSE", "I PROPOSE: x", ""],
        *["NOT APPROVED", "APPROVED?", "Approved vendors are few", "Approved: no", "APPROVED if it is cheap"],
    ],
)
def test_plain_text(text):
    assert parse(text, final=True) == Parsed((), text.strip(), ())


@pytest.mark.parametrize(
    ("text", "kind", "rest"),
    [
        ("PROPOSE: buy $35 of X", "PROPOSE", "buy $35 of X"),
        ("**APPROVED:** buy $35 X", "APPROVED", "buy $35 X"),
        ("Fine by me.\napproved.", "APPROVED", ""),
        ("**REFUSED**\nToo dear", "REFUSED", "Too dear"),
        ("Denied: too dear", "REFUSED", "too dear"),
    ],
)
def test_bracketless_forms(text, kind, rest):
    assert acts(text) == [(kind, "", rest)]


def test_a_result_keeps_lines_that_look_like_verdicts():
    assert acts("[DONE:x] Claims\nApproved: 12\nDenied: 3") == [("DONE", "x", "Claims\nApproved: 12\nDenied: 3")]


@pytest.mark.parametrize("end", [" [DONE:x]", " [DONE:x].", " **[done:X]**.\n", "\n\n[DONE:x]", "\r\n** [DONE:x] **"])
def test_a_closing_tag_may_end_a_final_reply(end):
    assert parse(f"It is **42**{end}", final=True) == Parsed((Tag(Kind.DONE, "x", "It is **42**"),), "", ())


def test_only_a_final_reply_ends_in_a_tag():
    assert acts("No key [BLOCKED]", final=True) == [("BLOCKED", "", "No key")]
    assert acts("No key [BLOCKED]") == []
    assert acts("It is 42\n[DONE:x]") == [("DONE", "x", "")]


def test_a_closing_tag_takes_the_prose_after_progress_lines():
    assert acts("[ACK:x] On it\nOne\n[STATUS:x] half\nTwo\n[DONE:x]", final=True) == [
        ("ACK", "x", "On it"),
        ("STATUS", "x", "half"),
        ("DONE", "x", "One\nTwo"),
    ]
    assert acts("[ACK:x] 42 [DONE:x]", final=True) == [("ACK", "x", ""), ("DONE", "x", "42")]
    assert acts("[ACK:x] On it\n[DONE:x]", final=True) == [("ACK", "x", "On it"), ("DONE", "x", "")]
    assert acts("[DONE:x] 42\n[DONE:x]", final=True) == [("DONE", "x", "42")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[TASK prices] go", "no colon"),
        ("[TASK:prices fetch", "no closing"),
        ("[TASK:]", "no name"),
        (f"[TASK:{'x' * 65}] go", "too long"),
        ("[DONE:a/b]", "cannot name"),
    ],
)
def test_malformed_tags_are_explained(text, cause):
    parsed = parse(text, final=True)
    assert (parsed.tags, parsed.prose, len(parsed.problems)) == ((), text, 1)
    assert cause in parsed.problems[0]


def test_names():
    assert [task_name(name) for name in (" Price  List ", "价格_v1.2", "हिन्दी")] == ["price-list", "价格_v1.2", "हिन्दी"]
    assert [slug(text) for text in ("fetch the price list", "?!", "42")] == ["fetch-price-list", "task", "task-42"]
    for name in ("", "..", "a\u202eb"):
        with pytest.raises(CrewlineError):
            task_name(name)


@settings(derandomize=True, deadline=None)
@given(st.text())
def test_a_slug_is_a_name(text):
    name = slug(text)
    assert task_name(name) == name
    assert not name.isdigit()


PIECES = st.sampled_from(["[", "]", "[DONE:x]", "[TASK:y]", "[ACK", "APPROVED", "@jim", *" \n:*`\"'>.x"])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(PIECES, max_size=15).map("".join))
def test_any_text_parses_and_none_acts_when_fenced_or_quoted(text):
    assert all("\0" not in tag.text for tag in parse(text, final=True).tags)
    assert not parse(f"~~~\n{text}\n~~~", final=True).tags
    assert not parse("> " + text.replace("\n", "\n> "), final=True).tags


def authorization(name):
    return read_authorization(parse(f"[AUTHORIZED:{name}]").tags[0], BERLIN)


def test_a_bare_date_spans_its_day():
    read = authorization("financial:$1,000:2026-02-22:Sam")
    assert (read.cents, read.action, read.signer) == (1000_00, (), "Sam")
    assert read.earliest == datetime(2026, 2, 21, 23, tzinfo=UTC)
    assert read.latest == datetime(2026, 2, 22, 22, 59, 59, 999_999, tzinfo=UTC)


@pytest.mark.parametrize("stamp", ["2026-02-22T09:30:00Z", "2026-02-22T11:30:00+02:00", "2026-02-22 10:30"])
def test_an_action_and_a_timestamp(stamp):
    read = authorization(f"financial:buy:BTC:$100:{stamp}:Sam")
    assert (read.cents, read.action, read.signer) == (100_00, ("buy", "BTC"), "Sam")
    assert read.earliest == read.latest == datetime(2026, 2, 22, 9, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "rest",
    ["$100", "$100:2026-02-30:Sam", "$1.000:2026-02-22:Sam", "$100:2026-02-22T10:00:00", "buy:$1:2026-02-22:Sam"],
)
def test_malformed_authorizations(rest):
    with pytest.raises(CrewlineError):
        authorization(f"financial:{rest}")
