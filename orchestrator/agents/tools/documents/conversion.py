"""Has a document or a web page converted in a confined child process, and remembers the latest documents."""

import asyncio
import hashlib
import json
import os
import re
import signal
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

import orchestrator
from orchestrator.agents.host import sandbox, workbench
from orchestrator.agents.host.confinement import Launch
from orchestrator.agents.host.process import run_process
from orchestrator.agents.tools.documents.order import MAX_CHARACTERS, MAX_MEMORY, MAX_SECONDS, Converted, Order, Part
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.load import Settings

# A PDF, a zip such as docx, the container of old and of locked Office files, and RTF.
SIGNATURE = re.compile(rb"(\xef\xbb\xbf)?\s*%PDF-\d|PK\x03\x04|\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1|\{\\rtf\d")
AT_ONCE = 2
MAX_ANSWER = 8 * MAX_CHARACTERS
MAX_REMEMBERED = 8_000_000  # bytes, compressed
TOO_HEAVY = "Split it, or read a part of it with a script."

_remembered: dict[tuple[bytes, Order], bytes] = {}  # the least recently used first


def is_document(data: bytes | bytearray) -> bool:
    """Whether a file needs converting. Names are often wrong or missing, so only the content counts."""
    # Some servers put a warning before a PDF. Its second line is binary, unlike a text that only mentions one.
    return bool(SIGNATURE.match(data) or re.search(rb"%PDF-\d\.\d\s+%[\x80-\xff]{4}", data[:1024]))


async def document(settings: Settings, name: str, data: bytes, *, page: int = 0, password: str = "") -> Converted:
    """A document as Markdown, or one page of it with its picture. `name` is for the error, if it cannot be read."""
    order = Order(page=page, password=password)
    key = await asyncio.to_thread(lambda: hashlib.sha256(data).digest()), order
    if key not in _remembered:
        _remembered[key] = await asyncio.to_thread(zlib.compress, await _answer(settings, name, data, order), 1)
    packed = _remembered[key] = _remembered.pop(key)
    while len(_remembered) > 1 and sum(map(len, _remembered.values())) > MAX_REMEMBERED:
        del _remembered[next(iter(_remembered))]
    return await asyncio.to_thread(lambda: _converted(name, zlib.decompress(packed)))


async def web_page(settings: Settings, html: str, url: str, part: Part) -> Converted:
    """A page's main text as Markdown, or more of its text."""
    return _converted(url, await _answer(settings, url, html.encode(errors="replace"), Order(part, url=url)))


@lru_cache(maxsize=1)
def _turns(loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    return asyncio.Semaphore(AT_ONCE)


@contextmanager
def _converter(settings: Settings) -> Iterator[Launch]:
    """How to start the child. It parses strangers' files, so the sandbox shows it only code, and no network."""
    # The child gets no secret. Each further thread of a library would reserve memory that counts towards the limit.
    env = {"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))}
    env |= {"RAYON_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    env |= {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
    arguments = ["-P", "-m", f"{__package__}.child", str(MAX_MEMORY)]
    if not sandbox.available():
        yield Launch([sys.executable, *arguments], env)
        return
    with workbench.set_up(env) as python, tempfile.TemporaryDirectory() as empty:
        code = [*python.needs, *map(Path, orchestrator.__path__)]
        argv = sandbox.wrap(["python", *arguments], Path(empty), settings.home, network=False, read_only=code)
        yield Launch(argv, python.env)


async def _answer(settings: Settings, name: str, data: bytes, order: Order) -> bytes:
    request = json.dumps(asdict(order)).encode() + b"\n" + data
    try:
        async with _turns(asyncio.get_running_loop()):
            with _converter(settings) as child:
                done = await run_process(
                    child.argv, stdin=request, cwd=Path("/"), env=child.env, timeout=MAX_SECONDS, limit=MAX_ANSWER
                )
    except OSError as error:
        raise CrewlineError(f"The converter could not be started: {error.strerror or error}.") from None
    if done.code in (None, -signal.SIGXCPU, 128 + signal.SIGXCPU):  # the last is how bubblewrap reports it
        raise CrewlineError(f'"{one_line(name)}" takes more than {MAX_SECONDS} seconds to convert. {TOO_HEAVY}')
    if done.code or done.clipped:
        raise CrewlineError(
            f'"{one_line(name)}" is damaged, or needs more than {MAX_MEMORY // 10**6:,} MB of memory to convert. '
            f"{TOO_HEAVY} The converter's last words: {one_line(done.stderr.strip()[-200:]) or 'none'}"
        )
    return done.stdout.encode()


def _converted(name: str, answer: bytes) -> Converted:
    converted = Converted(**json.loads(answer))
    if converted.error:
        raise CrewlineError(f'"{one_line(name)}" {converted.error}')
    return converted
