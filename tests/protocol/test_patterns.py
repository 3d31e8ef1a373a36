import pkgutil
import re
from importlib import import_module
from re import _parser as parser

import pytest

from orchestrator import protocol
from orchestrator.protocol.patterns import pattern

ONE_CHARACTER = (parser.LITERAL, parser.NOT_LITERAL, parser.IN, parser.ANY)
PATTERNS = {
    f"{module.name}.{name}": value
    for module in pkgutil.iter_modules(protocol.__path__)
    for name, value in vars(import_module(f"{protocol.__name__}.{module.name}")).items()
    if isinstance(value, re.Pattern | type(pattern("")))
}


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
    parsed = {name: parser.parse(one.pattern, one.flags) for name, one in PATTERNS.items()}
    assert parsed
    assert [name for name, tree in parsed.items() if has_plain_possessive_group(tree)] == []
