"""The converter's process: an order and a file on standard input, and the result as JSON on standard output."""

import json
import resource
import sys
from contextlib import suppress
from dataclasses import asdict, replace

from orchestrator.agents.tools.documents.order import MAX_CHARACTERS, MAX_SECONDS, Converted, Order, Unreadable


def convert(data: bytes, order: Order) -> Converted:
    if order.kind != "document":
        from orchestrator.agents.tools.documents import web_page

        return web_page.convert(data.decode(), order.url, order.kind)
    from orchestrator.agents.tools.documents import office, pdf

    return office.convert(data, order.page) if data.startswith(office.SIGNATURES) else pdf.convert(data, order)


def main() -> None:
    # The limit on processor time ends this process even if the service that would have stopped it is killed.
    limits = {resource.RLIMIT_DATA: int(sys.argv[1]), resource.RLIMIT_CPU: MAX_SECONDS, resource.RLIMIT_CORE: 0}
    for kind, most in limits.items():
        with suppress(ValueError, OSError):  # a lower limit holds already, or the system has no such limit
            resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))
    order = Order(**json.loads(sys.stdin.buffer.readline()))
    try:
        converted = convert(sys.stdin.buffer.read(), order)
    except Unreadable as error:
        converted = Converted(error=str(error))
    if len(converted.text) > MAX_CHARACTERS:
        cut = f"Left out: all after the first {MAX_CHARACTERS:,} characters. A script can read the rest."
        converted = replace(converted, text=converted.text[:MAX_CHARACTERS], notes=[cut, *converted.notes])
    sys.stdout.buffer.write(json.dumps(asdict(converted), ensure_ascii=False).encode(errors="replace"))


if __name__ == "__main__":
    main()
