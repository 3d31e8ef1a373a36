import re
from importlib import import_module
from pathlib import Path
from re import _parser as parser

import pytest

from orchestrator.protocol.patterns import pattern

ONE_CHARACTER = (parser.LITERAL, parser.NOT_LITERAL, parser.IN, parser.ANY)
ROOT = Path(__file__).parents[2]


def patterns():
    """The named patterns of each module that may have a possessive repeat."""
    for file in (*ROOT.glob("orchestrator/**/*.py"), *ROOT.glob("bot/*.py")):
        if re.search(r"[*+?}]\+", file.read_text()):
            module = ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            for name, value in vars(import_module(module)).items():
                if isinstance(value, re.Pattern | type(pattern(""))):
                    yield f"{module}.{name}", value


def has_plain_possessive_group(node):
    if not isinstance(node, tuple | list | parser.SubPattern):
        return False
    if isinstance(node, tuple) and node[0] is parser.POSSESSIVE_REPEAT:
        (kind, _), *more = node[1][-1]
        if more or kind not in (*ONE_CHARACTER, parser.ATOMIC_GROUP):
            return True
    return any(map(has_plain_possessive_group, node))


@pytest.mark.parametrize(("source", "found"), [("x|(?:ab)*+", True), ("(ab)?+", True), ("(?>ab)*+[ab]++", False)])
def test_a_plain_possessive_group_is_found(source, found):
    assert has_plain_possessive_group(parser.parse(source)) is found


def test_no_pattern_has_a_group_that_python_before_3_11_5_gets_wrong():
    """There, such a group made "pay $75 to Ann" an unclear amount."""
    parsed = {name: parser.parse(one.pattern, one.flags) for name, one in patterns()}
    assert "orchestrator.chat.intake.ASSENT" in parsed
    assert [name for name, tree in parsed.items() if has_plain_possessive_group(tree)] == []
