"""An image file as a picture that every model with eyes accepts, at a bounded cost."""

import base64
import io
import re

from orchestrator.agents.providers.base import PICTURE_SIDE
from orchestrator.agents.tools.base import Shown
from orchestrator.protocol.errors import CrewlineError

SIGNATURE = re.compile(rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|RIFF....WEBP", re.DOTALL)
MAX_PIXELS = 50_000_000  # once decoded; a JPEG is decoded at a smaller size
MAX_BYTES = 300_000  # each later call of the run sends it again


def shown(data: bytes) -> Shown | None:
    """An image as a model gets it: encoded afresh, without its metadata. None if it is no sound image. This blocks."""
    if not SIGNATURE.match(data):
        return None
    from PIL import Image, ImageOps

    try:
        with Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "GIF", "WEBP")) as opened:
            size = f"{opened.width} x {opened.height}"
            opened.draft(None, (PICTURE_SIDE, PICTURE_SIDE))
            if opened.width * opened.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I"):  # 16 bits of grey, which converting would clip to white
                image = image.point(lambda value: value / 256).convert("L")
            image = image.convert("RGBA")
    except Image.DecompressionBombError:
        raise CrewlineError(f"The image has over {MAX_PIXELS:,} pixels. Scale it down first.") from None
    except (OSError, ValueError, SyntaxError, EOFError):
        return None
    image.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    for quality in (85, 60, 35, 15, 5):
        image.save(encoded := io.BytesIO(), "JPEG", quality=quality, comment=b"")
        if encoded.tell() <= MAX_BYTES:
            break
    return Shown(f"[An image of {size} pixels.]", base64.b64encode(encoded.getvalue()).decode())
