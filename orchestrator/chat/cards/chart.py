"""Spending by day, as a picture that can be read on a phone."""

from collections.abc import Sequence
from datetime import date
from io import BytesIO
from math import ceil

from orchestrator.protocol.amounts import number_text
from orchestrator.protocol.currencies import USD

WIDTH, MARGIN = 1080, 50
PANEL, TALLEST = 520, 290  # heights of a panel and of its tallest bar
INK, FAINT = "#1c2430", "#6b7685"
MAX_DATES = 7  # as many as fit along the axis


def spend_chart(days: Sequence[tuple[date, int, int]], currency: str = USD) -> bytes:
    """A PNG of (day, payments in cents, model cost in micro-dollars). Each panel has its own scale."""
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", (WIDTH, 2 * PANEL + 20), "white")
    draw = ImageDraw.Draw(image)
    large, small = ImageFont.load_default(46), ImageFont.load_default(32)
    slot = (WIDTH - 2 * MARGIN) / max(len(days), 1)
    half = min(slot * 0.38, 70)
    centres = [MARGIN + slot * (index + 0.5) for index in range(len(days))]
    taken: list[tuple[float, float, float, float]] = []

    def label(text: str, x: float, y: float, colour: str) -> None:
        """Write centred above a point, unless that would cover a bar or an earlier label."""
        reach = small.getlength(text) / 2 + 6
        x = min(max(x, reach), WIDTH - reach)
        if not any(x - reach < x1 and x0 < x + reach and y - 30 < y1 and y0 < y for x0, y0, x1, y1 in taken):
            taken.append((x - reach, y - 30, x + reach, y))
            draw.text((x, y), text, colour, small, anchor="ms")

    # The font has no sign but the dollar's, so any other currency is named in the title.
    payments = "Payments" if currency == USD else f"Payments in {currency}"
    for top, title, unit, colour, amounts in (
        (0, payments, currency, "#2f6fde", [cents / 100 for _, cents, _ in days]),
        (PANEL, "Model cost", USD, "#e08a1e", [micros / 1_000_000 for _, _, micros in days]),
    ):
        base, highest = top + PANEL - 70, max(amounts, default=0)
        draw.text((MARGIN, top + 80), title, INK, large, anchor="ls")
        draw.text((WIDTH - MARGIN, top + 80), f"{_short(sum(amounts), unit)} in all", FAINT, large, anchor="rs")
        draw.line((MARGIN, base, WIDTH - MARGIN, base), FAINT, 2)
        if not highest:
            draw.text((WIDTH / 2, base - TALLEST / 2), "Nothing spent", FAINT, small, anchor="mm")
        spent = sorted(((amount, x) for amount, x in zip(amounts, centres, strict=True) if amount > 0), reverse=True)
        bars = [(x - half, base - max(4, TALLEST * amount / highest), x + half, base) for amount, x in spent]
        taken += bars
        for (amount, x), bar in zip(spent, bars, strict=True):  # where labels compete, the larger amount wins
            draw.rectangle(bar, colour)
            label(_short(amount, unit), x, bar[1] - 12, INK)
        for index in range(len(days) - 1, -1, -max(1, ceil(len(days) / MAX_DATES))):
            draw.line((centres[index], base, centres[index], base + 10), FAINT, 2)
            label(f"{days[index][0].day} {days[index][0]:%b}", centres[index], base + 46, FAINT)
    image.save(png := BytesIO(), "PNG")
    return png.getvalue()


def _short(amount: float, currency: str) -> str:
    sign = "$" if currency == USD else ""
    if amount >= 1e15:
        return f"{sign}{amount:.1e}"
    for size, suffix in (1e12, "T"), (1e9, "B"), (1e6, "M"):
        if amount >= size:
            return f"{sign}{amount / size:.1f}{suffix}"
    if 0 < amount < 0.01:
        return f"<{sign}0.01"
    cents = round(amount) * 100 if amount >= 1000 else round(amount * 100)
    return sign + number_text(cents, currency).removesuffix(".00")
