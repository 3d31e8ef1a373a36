"""Seeded fuzzing for Crewline's own parsers.

To add one, put a module in `tests/chaos/parsers/` with a list named `PARSERS`:

    PARSERS = [Parser("durations", parse_duration, samples=["1h30m", "2 days"], pieces=["ms", "."], limit=50_000)]

The suite then checks that it never crashes, and `make chaos ARGS=parsers` that its time grows linearly.
"""

import importlib
import math
import random
import re
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.protocol.errors import CrewlineError

# Blanks and line ends, a surrogate, marks, digits that are not ASCII, and letters that change length or become ASCII.
AWKWARD = (
    *" \t\n\r\0\x1c\x85\xa0\u2028\ufeff\u202e\ud800\u0301\uff9e😀٣²１İıſKßﷺ",
    *"\"'`\\*_-:.,=[]{}<>|@#$%09",
    *("\r\n", "\n\n", "9" * 30, "9" * 5000),
)
SCREEN = 4096  # characters, at which many shapes are tried to find the few worth timing at the limit
STEP = 8  # how many times longer the second of two timed inputs is
LINEAR = 1.4  # the highest exponent that passes: 1 is linear and 2 is quadratic
NOISE_SECONDS = 0.005
GIVE_UP_SECONDS = 20


@dataclass(frozen=True)
class Parser:
    name: str
    parse: Callable[[str], object]  # may raise CrewlineError; for bytes, encode with errors="surrogatepass"
    samples: Sequence[str]  # valid inputs, which are cut up and spliced
    limit: int  # the longest input, in characters, that Crewline hands to it
    pieces: Sequence[str] = ()  # words and marks of its grammar that the samples lack

    @property
    def words(self):
        found = {word for sample in self.samples for word in re.findall(r"\w+|\W", sample)}
        return sorted({*found, *self.pieces})


@dataclass(frozen=True)
class Shape:
    """An input of any length."""

    head: str
    unit: str
    tail: str

    def text(self, size):
        return self.head + self.unit * ((size - len(self.head) - len(self.tail)) // len(self.unit)) + self.tail


@dataclass(frozen=True)
class Growth:
    shape: Shape
    seconds: float  # of CPU, at the parser's limit
    exponent: float

    @property
    def is_linear(self):
        return self.exponent <= LINEAR


def registered():
    files = sorted(Path(__file__).parent.with_name("chaos").glob("parsers/*.py"))
    return [parser for file in files for parser in importlib.import_module(f"tests.chaos.parsers.{file.stem}").PARSERS]


def inputs(parser, count, seed=0):
    """The samples, and then `count` damaged ones."""
    dice, words = random.Random(seed), parser.words
    yield from parser.samples
    for _ in range(count):
        parts = re.findall(r"\w+|\W", dice.choice(parser.samples))
        for _ in range(dice.choice((1, 1, 2, 3, 8))):
            start = dice.randint(0, len(parts))
            stop = start + dice.choice((0, 1, 1, 3, len(parts)))
            other = dice.choice(parser.samples)
            changes = (
                "",
                dice.choice(words),
                dice.choice(words),
                dice.choice(AWKWARD),
                str(dice.randrange(10 ** dice.randint(1, 5))),
                other[dice.randint(0, len(other)) :],
                "".join(parts[start:stop]) * dice.choice((2, 3, 1200)),  # deeper than Python recurses
                "".join(parts[start:stop]).swapcase().replace("I", "İ").replace("s", "ſ"),
            )
            parts[start:stop] = [dice.choice(changes)[: SCREEN * 2]]
        yield "".join(parts)[: parser.limit]


def survives(parser, count=300, seed=0):
    """Raise AssertionError at the first crash. Returns how many inputs were accepted."""
    accepted = 0
    for text in inputs(parser, count, seed):
        try:
            parser.parse(text)
            accepted += 1
        except CrewlineError:
            pass
        except Exception as error:
            raise AssertionError(f"{parser.name} raised {error!r} on {text[:300]!a} (seed {seed})") from error
    return accepted


def growth(parser, count=1500, seed=0):
    """Time the most suspect of `count` shapes at the limit. The worst comes first. Needs the main thread."""
    size = min(SCREEN, parser.limit)
    screened = [_measure(parser, shape, size, tries=1) for shape in _shapes(parser, count, seed)]
    slowest = sorted(screened, key=lambda one: one.seconds)[-4:]
    steepest = sorted(screened, key=lambda one: one.seconds * (STEP**one.exponent - STEP))[-8:]
    timed = [_measure(parser, shape, parser.limit, tries=2) for shape in {one.shape for one in slowest + steepest}]
    return sorted(timed, key=lambda one: (one.is_linear, -one.seconds))


def _shapes(parser, count, seed):
    """A stretch of a sample, or a few words, repeated in the middle of a sample that may then be cut short."""
    dice, words = random.Random(seed), [*parser.words, *AWKWARD[:-1]]
    for _ in range(count):
        sample = dice.choice(parser.samples)[:200]
        at = dice.randint(0, len(sample))
        stretch = sample[at : at + dice.choice((1, 2, 5, 12, 200))]
        unit = dice.choice((stretch, *("".join(dice.choices(words, k=many)) for many in (1, 2, 3)))) or " "
        yield Shape(dice.choice(("", sample[:at], sample[:at])), unit, dice.choice((sample[at:], "", "\0", sample)))


def _measure(parser, shape, size, tries):
    short, long = (min(_seconds(parser, shape.text(n)) for _ in range(tries)) for n in (size // STEP, size))
    if long >= GIVE_UP_SECONDS:
        return Growth(shape, long, math.inf)
    floor = NOISE_SECONDS / STEP if size > SCREEN else 1e-6
    return Growth(shape, long, math.log(max(long, 1e-6) / max(short, floor), STEP))


def _seconds(parser, text):
    def give_up(*_):
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, give_up)
    started = time.thread_time()
    signal.setitimer(signal.ITIMER_VIRTUAL, GIVE_UP_SECONDS)
    try:
        with suppress(CrewlineError):
            parser.parse(text)
    except TimeoutError:
        return GIVE_UP_SECONDS
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return time.thread_time() - started
