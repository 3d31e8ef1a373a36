from datetime import date, timedelta
from io import BytesIO

import pytest
from PIL import Image, ImageDraw

from orchestrator.chat.cards.chart import spend_chart

BLUE, ORANGE = (0x2F, 0x6F, 0xDE), (0xE0, 0x8A, 0x1E)


def chart(*amounts):
    days = [(date(2027, 3, 1) + timedelta(index), *pair) for index, pair in enumerate(amounts)]
    return Image.open(BytesIO(spend_chart(days)))


def area(image, colour):
    return sum(count for count, found in image.getcolors(1 << 16) if found == colour)


@pytest.fixture
def written(monkeypatch):
    """Every text drawn, with the box that it covers."""
    texts, draw_text = [], ImageDraw.ImageDraw.text

    def record(draw, position, text, colour, font, anchor):
        texts.append((text, draw.textbbox(position, text, font, anchor)))
        draw_text(draw, position, text, colour, font, anchor)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", record)
    return texts


def test_amounts_totals_and_days_are_labelled(written):
    assert chart((1999, 1_250_000), (123_400, 300)).format == "PNG"
    assert {text for text, _ in written} == {
        *("Payments", "$19.99", "$1,234", "$1,254 in all"),
        *("Model cost", "$1.25", "<$0.01", "$1.25 in all"),
        *("1 Mar", "2 Mar"),
    }


def test_each_panel_has_its_own_scale():
    image = chart((1_000_000, 2), (500_000, 1))
    assert area(image, BLUE) == area(image, ORANGE) > 0


@pytest.mark.parametrize("count", [0, 1, 31])
def test_no_spending_draws_no_bars(written, count):
    image = chart(*[(0, 0)] * count)
    assert area(image, BLUE) == area(image, ORANGE) == 0
    assert [text for text, _ in written].count("Nothing spent") == 2


@pytest.mark.parametrize("count", [1, 7, 14, 31])
@pytest.mark.parametrize("scale", [1, 12_345, 2**60])
def test_labels_stay_apart_and_inside_the_picture(written, count, scale):
    image = chart(*[(scale * (1 + index % 5), scale) for index in range(count)])
    boxes = [box for _, box in written]
    for index, (left, top, right, bottom) in enumerate(boxes):
        assert 0 <= left < right <= image.width and 0 <= top < bottom <= image.height
        assert not any(left < x1 and x0 < right and top < y1 and y0 < bottom for x0, y0, x1, y1 in boxes[:index])
