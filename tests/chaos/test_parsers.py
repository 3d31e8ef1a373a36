import json

import pytest

from tests.support import fuzz


@pytest.mark.parametrize("parser", fuzz.registered(), ids=lambda parser: parser.name)
def test_damaged_input_is_read_or_refused(parser):
    assert fuzz.survives(parser) > len(parser.samples)


def test_the_fuzzer_finds_a_crash():
    with pytest.raises(AssertionError, match="JSONDecodeError"):
        fuzz.survives(fuzz.Parser("careless", json.loads, ["[1, 2]"], limit=100))
