import base64
import io
import random

import pytest
from PIL import Image

from orchestrator.agents.providers.base import ProviderError, Reply, Request, Said, ToolCall, ToolResult
from orchestrator.agents.providers.pricing import Pricing
from orchestrator.agents.tools import pictures
from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.agents import AgentConfig
from tests.servers.models import Fail


def encoded(image, kind="PNG", **options):
    image.save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def as_seen(data):
    return Image.open(io.BytesIO(base64.b64decode(pictures.shown(data).picture)))


RED = pictures.shown(encoded(Image.new("RGB", (8, 8), "red"))).picture


def looking(picture=RED):
    reply = Reply("", (ToolCall("a", "read_file", "{}"), ToolCall("b", "read_file", "{}")))
    return Request(
        "", (), (Said("Look."), reply, ToolResult("a", "[An image.]", picture=picture), ToolResult("b", "text"))
    )


async def test_a_picture_reaches_every_dialect(server, dial, model):
    server.script("m", ["Red."])
    assert (await dial(model).complete(looking())).text == "Red."
    assert server.requests[0].pictures == [RED]


@pytest.mark.parametrize(
    "refusal", [Fail(400, message="content must be a string"), Fail(500, message="no image input")]
)
async def test_a_server_that_refuses_a_picture_gets_a_note_in_its_place(server, dial, model, refusal):
    server.script("m", lambda seen: refusal if seen.pictures else seen.last)
    provider = dial(model)
    for _ in range(2):
        assert "you cannot see it" in (await provider.complete(looking())).text
    assert [len(seen.pictures) for seen in server.requests] == [1, 0, 0]


async def test_an_outage_costs_no_picture_and_another_refusal_is_still_reported(server, dial, model):
    server.script("m", [Fail(500), Fail(400), Fail(400, message="Bad max_tokens"), "Red."])
    provider = dial(model)
    for said in ("unavailable", "Bad max_tokens"):
        with pytest.raises(ProviderError, match=said):
            await provider.complete(looking())
    await provider.complete(looking())
    assert [len(seen.pictures) for seen in server.requests] == [1, 1, 0, 1]


@pytest.mark.parametrize(
    ("model", "most"), [("anthropic:m", 1280 * 1280 / 750), ("openai:gpt-4o-mini", 2833 + 6 * 5667)]
)
def test_the_reservation_covers_a_picture(model, most):
    worst = Pricing(AgentConfig(model=model)).worst_case
    assert most < worst(looking()).input - worst(looking("")).input < 3 * most


def test_a_picture_is_upright_small_and_without_metadata():
    (exif := Image.Exif()).update({0x0112: 6, 0x010E: "private"})
    noise = Image.frombytes("RGB", (1600, 1400), random.Random(1).randbytes(1600 * 1400 * 3))
    data = encoded(noise, "JPEG", exif=exif, comment=b"private")
    sent = base64.b64decode(pictures.shown(data).picture)
    assert Image.open(io.BytesIO(sent)).size == (1120, 1280)
    assert len(sent) <= pictures.MAX_BYTES and b"private" not in sent


def test_transparency_is_white_and_deep_grey_stays_grey():
    assert as_seen(encoded(Image.new("RGBA", (4, 4)))).getpixel((0, 0)) == (255, 255, 255)
    assert as_seen(encoded(Image.new("I;16", (4, 4), 2**15))).getpixel((0, 0)) == (128, 128, 128)
    assert all(as_seen(encoded(Image.new("RGB", (4, 4)), kind)).size == (4, 4) for kind in ("GIF", "WEBP"))


def test_a_huge_image_is_refused_and_a_damaged_one_is_no_picture():
    with pytest.raises(CrewlineError, match="Scale it down"):
        pictures.shown(encoded(Image.new("1", (8000, 8000))))
    assert pictures.shown(encoded(Image.effect_mandelbrot((99, 99), (-2, -1, 1, 1), 50))[:200]) is None
