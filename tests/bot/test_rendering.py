import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from telegram import Bot

from bot.rendering import Part, keyboard, render
from orchestrator.chat.card import Button, Card
from tests.servers.telegram import TelegramServer

LITERALS = [
    "List<String>",
    "<div>\n<p>Hello</p>\n</div>",
    "<!-- note -->",
    "__init__.py and __main__.py",
    "docs/_build_/a_b_c",
    "2*3*4",
    "(a+b)*(c+d)*e and 2**3**4",
    "COUNT(*) or SUM(*)",
    "src/**/*.py, lib/*/a and *.*",
    "* * * * *",
    "a || b || c",
    "Ann <ann@example.com>",
    "$5 and $10",
    "$HOME/$USER",
    "~5 to ~10",
    r"\\server\share\*.txt and \(x\)",
    "&amp; &copy;",
    ">>> 1 + 1",
    "+ added",
    "handlers[0](event)",
    "[1]: https://example.com",
]


def formatting(part):
    units = part.text.encode("utf-16-le")
    return [(e.type, units[2 * e.offset : 2 * (e.offset + e.length)].decode("utf-16-le")) for e in part.entities]


async def deliver(card):
    """The messages in the chat, once every part has been sent."""
    with TelegramServer() as tg:
        async with Bot(tg.token, f"{tg.url}/bot") as bot:
            for part in render(card):
                await bot.send_message(tg.group_id, part.text, entities=part.entities, reply_markup=keyboard(card))
        return tg.messages


def test_only_prose_is_markdown():
    [part] = render(Card("😀 *Done*", "Pay **$5** to `a`", "It is **ready**, _at last_: `make`"))
    assert part.text == "😀 *Done*\nPay **$5** to `a`\n\nIt is ready, at last: make"
    assert formatting(part) == [("bold", "😀 *Done*"), ("bold", "ready"), ("italic", "at last"), ("code", "make")]


def test_headings_lists_quotes_and_code_are_formatted():
    [part] = render(Card(prose="- run:\n  ```c++\n  a<b> || *c\n  ```\n- [x] done\n\n### Next\n\n> Quoted"))
    assert part.text == "• run:\na<b> || *c\n✅ done\n\nNext\n\nQuoted"
    assert formatting(part) == [("pre", "a<b> || *c"), ("bold", "Next"), ("blockquote", "Quoted")]
    assert part.entities[0].language == "c++"


@pytest.mark.parametrize("literal", LITERALS)
def test_what_only_looks_like_markup_survives_beside_real_markup(literal):
    [part] = render(Card(prose=f"**Note**\n\n{literal}\n\n```\n{literal}\n```"))
    assert part.text == f"Note\n\n{literal}\n\n{literal}"
    assert formatting(part) == [("bold", "Note"), ("pre", literal)]


@pytest.mark.parametrize(
    "prose",
    ["3. third\n7. seventh", "| a |\n| - |\n| b | extra |", "```rm -r build\nok\n```", "```", "#", "**a** \ufdd0"],
)
def test_prose_that_conversion_would_damage_is_shown_raw(prose):
    assert render(Card(prose=prose)) == [Part(prose)]


@pytest.mark.parametrize("url", ["https://example.com/a__b_(c)?d=1&e=2", "http://example.com", "mailto:a@example.com"])
async def test_web_and_mail_targets_become_links(url):
    [message] = await deliver(Card(prose=f"See [this]({url})"))
    assert (message.text, message.entities) == (
        "See this",
        [{"type": "text_link", "offset": 4, "length": 4, "url": url}],
    )


@pytest.mark.parametrize(
    "url", ["javascript:alert(1)", "tg://user?id=1", "docs/a.md", "http://localhost:80", "http://"]
)
async def test_other_targets_stay_visible(url):
    [message] = await deliver(Card(prose=f"**See** [this]({url})"))
    assert (message.text, [entity["type"] for entity in message.entities]) == (f"See [this]({url})", ["bold"])


def test_a_table_keeps_its_links():
    [part] = render(Card(prose="| Shop |\n| - |\n| [A](https://example.com) |"))
    assert formatting(part) == [("pre", part.text)]
    assert "https://example.com" in part.text


@pytest.mark.parametrize("field", ["title", "text", "prose"])
@pytest.mark.parametrize(("text", "lengths"), [("😀" * 2049, [2048, 1]), ("a" * 4097, [4096, 1])], ids=["emoji", "a"])
async def test_long_text_arrives_whole(field, text, lengths):
    messages = await deliver(Card(**{field: text}))
    assert [len(message.text) for message in messages] == lengths
    assert "".join(message.text for message in messages) == text


async def test_an_address_in_angle_brackets_arrives():
    ann = "Ann <ann@example.com>"
    assert [message.text for message in await deliver(Card(ann, ann, ann))] == [f"{ann}\n{ann}\n\n{ann}"]


async def test_many_entities_are_spread_over_messages():
    messages = await deliver(Card(prose="**a** " * 250))
    assert [len(message.entities) for message in messages] == [100, 100, 50]


async def test_nesting_deeper_than_the_entity_limit_is_still_sent():
    assert [message.text for message in await deliver(Card(prose="> " * 150 + "deep"))] == ["deep"]


async def test_unsendable_characters_are_replaced():
    [message] = await deliver(Card("a\ud83d", "b\0", "c\udc00", ((Button("d\ud83d", "data"),),)))
    assert (message.text, message.buttons) == ("a�\nb�\n\nc�", ["d�"])


@pytest.mark.parametrize("separator", ["\n\n", "\n", " "])
def test_parts_end_at_the_widest_border(separator):
    block = {"\n\n": "a b\n" * 700 + "c", "\n": "a b " * 700 + "c", " ": "a" * 2800}[separator]
    assert [part.text for part in render(Card(text=separator.join([block] * 3)))] == [block] * 3


@pytest.mark.parametrize("character", ["👩‍👩‍👧", "👍🏽", "🇩🇪", "e\u0301", "❤️"])
def test_a_composed_character_is_not_cut(character):
    for padding in range(8):
        first, *rest = render(Card(text="x" * padding + character * 2100))
        assert not any(text.replace(character, "") for text in [first.text[padding:], *(part.text for part in rest)])


def test_a_code_block_continues_in_the_next_part():
    parts = render(Card(prose="```python\n" + "    print(1)\n" * 400 + "```"))
    assert [formatting(part) for part in parts] == [[("pre", part.text)] for part in parts]
    assert "\n".join(part.text for part in parts) == "\n".join(["    print(1)"] * 400)


def test_no_part_is_blank():
    assert [part.text.strip() for part in render(Card(text="a" + " " * 9000 + "b"))] == ["a", "b"]
    assert render(Card(text=" \u200b", prose="\n")) == [Part("…")]


def test_buttons_keep_their_rows_data_and_style():
    card = Card(buttons=((Button("Approve", "yes", "success"), Button("Deny", "no")), ()))
    [row] = keyboard(card).inline_keyboard
    assert [(key.text, key.callback_data, key.style) for key in row] == [
        ("Approve", "yes", "success"),
        ("Deny", "no", None),
    ]
    assert keyboard(Card("Plain")) is None


MARKS = [*"*_`~#>|[]()<>$&\\!-=: \n", "**", "```", "\n\n", "\n- ", "\n2. ", "\n| - |\n", "](https://é.example.com)"]
PIECES = st.sampled_from([*MARKS, *LITERALS, "word", "😀", "я", "long " * 500, "😀" * 1500, "`c` " * 70])
TEXTS = st.lists(PIECES | st.text(st.characters(categories=["L", "N", "P", "S"]), max_size=3), max_size=30).map("".join)


@settings(derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck))
@given(TEXTS, TEXTS)
def test_every_part_fits_and_nothing_is_lost(text, prose):
    assert "".join("".join(part.text for part in render(Card(text="." + text))).split()) == "".join(f".{text}".split())
    parts = render(Card("Title", prose=prose))
    for part in parts:
        assert part.text.strip()
        assert len(part.text.encode("utf-16-le")) <= 2 * 4096
        assert len(part.entities) <= 100
        assert all(covered for _, covered in formatting(part))
    shown = "".join(part.text + "".join(e.url or e.language or "" for e in part.entities) for part in parts)
    for character in set(re.findall(r"[^\W_x]|[😀<$&\\]", prose, re.I)):
        assert shown.count(character) >= prose.count(character)


@pytest.mark.parametrize(
    ("source", "text", "marked"),
    [
        ("😀**运费:**每箱,**税。**另计", "😀运费:每箱,税。另计", [("bold", "运费:"), ("bold", "税。")]),
        ("见**「价格」**表", "见「价格」表", [("bold", "「价格」")]),
        ("~~旧。~~新*「注」*です", "旧。新「注」です", [("strikethrough", "旧。"), ("italic", "「注」")]),
        ("`**价。**格`", "**价。**格", [("code", "**价。**格")]),
    ],
)
def test_emphasis_ends_between_punctuation_and_a_letter(source, text, marked):
    (part,) = render(Card(prose=source))
    assert (part.text, formatting(part)) == (text, marked)
