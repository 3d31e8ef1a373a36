"""Rewrite a tool's JSON Schema in the part of the language that every provider accepts.

One schema that a provider refuses fails every request that offers the tool. The tool's own server still checks each
call, so a rule that is left out here costs only a hint.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

Schema = dict[str, Any]

MAX_DEPTH = 10
MAX_PARTS = 2000  # references can multiply a small schema
TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
TEXTS = ("title", "description", "format")
NUMBERS = ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")
SOME_VALUE: Schema = {
    "anyOf": [{"type": "string"}, {"type": "number"}, {"type": "boolean"}, {"type": "object", "properties": {}}]
}


def normalised(schema: Mapping[str, Any]) -> Schema:
    """An object's schema with no references. A choice at the top becomes one object with the arguments of each."""
    return _Rewriter(schema).part({**schema, "type": "object"}, ())


class _Rewriter:
    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root, self._parts = root, 0

    def part(self, given: object, within: tuple[object, ...]) -> Schema:
        """Rewrite one schema. `within` holds those that it is a part of, so that one that refers to itself ends."""
        self._parts += 1
        if not isinstance(given, Mapping):
            return {"type": given} if given in ("string", "number", "integer", "boolean") else dict(SOME_VALUE)
        if len(within) > MAX_DEPTH or self._parts > MAX_PARTS or any(given is outer for outer in within):
            return dict(SOME_VALUE)
        within = (*within, given)
        flat = self._flat(given, MAX_DEPTH)
        schema = _notes(flat)
        kinds = _kinds(flat)
        if len(kinds) == 1:
            schema |= self._typed(kinds[0], flat, within)
        choices = _list(flat.get("anyOf")) or _list(flat.get("oneOf"))
        if choices and not kinds:
            schema["anyOf"] = [self.part(choice, within) for choice in choices]
        elif kinds == ["object"]:
            for choice in choices:
                schema["properties"] = self.part(choice, within).get("properties", {}) | schema["properties"]
        if len(kinds) > 1:
            schema["anyOf"] = [self._typed(kind, flat, within) for kind in kinds]
        return schema if "type" in schema or "anyOf" in schema else schema | SOME_VALUE

    def _flat(self, given: Mapping[str, Any], hops: int) -> Schema:
        """The schema joined with those that it names under $ref and allOf."""
        self._parts += 1
        flat: Schema = {}
        others = [self._referred(given.get("$ref")), *_list(given.get("allOf"))]
        go_on = hops > 0 and self._parts <= MAX_PARTS
        for one in [*(self._flat(other, hops - 1) for other in others if go_on and isinstance(other, Mapping)), given]:
            properties = _table(flat.get("properties")) | _table(one.get("properties"))
            required = _list(flat.get("required")) + _list(one.get("required"))
            flat |= {**one, "properties": properties, "required": required}
        return flat

    def _referred(self, reference: object) -> object:
        if not (isinstance(reference, str) and reference.startswith("#")):
            return None
        found: object = self._root
        for step in reference.split("/")[1:]:
            steps = {str(at): one for at, one in enumerate(found)} if isinstance(found, list) else _table(found)
            found = steps.get(step.replace("~1", "/").replace("~0", "~"))
        return found

    def _typed(self, kind: str, flat: Schema, within: tuple[object, ...]) -> Schema:
        schema: Schema = {"type": kind}
        if kind == "array":
            in_turn = _list(flat.get("prefixItems")) or _list(flat.get("items"))
            schema["items"] = self.part({"anyOf": in_turn} if in_turn else flat.get("items"), within)
        elif kind == "object":
            given = flat["properties"]
            # An argument with a default can be left out, whatever the server lists.
            required = [n for n in flat["required"] if isinstance(n, str) and "default" not in _table(given.get(n))]
            schema["properties"] = {name: self.part(given.get(name), within) for name in [*given, *required]}
            if required:
                schema["required"] = list(dict.fromkeys(required))
            if more := _table(flat.get("additionalProperties")):
                schema["additionalProperties"] = self.part(more, within)
        elif kind == "string":
            if words := [value for value in _values(flat) if isinstance(value, str) and value]:
                schema["enum"] = words
            if _is_pattern(flat.get("pattern")):
                schema["pattern"] = flat["pattern"]
        return schema


def _notes(flat: Schema) -> Schema:
    """What a schema says apart from its shape. Only words can be listed as values, so others join the description."""
    notes = {name: flat[name] for name in TEXTS if isinstance(flat.get(name), str)}
    notes |= {name: flat[name] for name in NUMBERS if type(flat.get(name)) in (int, float)}
    if isinstance(flat.get("default"), str | int | float):
        notes["default"] = flat["default"]
    if not all(isinstance(value, str) and value for value in _values(flat)):
        notes["description"] = f"{notes.get('description', '')} One of {json.dumps(_values(flat))}.".strip()
    return notes


def _kinds(flat: Schema) -> list[str]:
    if named := [kind for kind in TYPES if kind in (_list(flat.get("type")) or [flat.get("type")])]:
        return named
    if flat["properties"]:
        return ["object"]
    if "items" in flat or "prefixItems" in flat:
        return ["array"]
    return ["string"] if _values(flat) and all(isinstance(value, str) for value in _values(flat)) else []


def _values(flat: Schema) -> list[Any]:
    return [flat["const"]] if "const" in flat else _list(flat.get("enum"))


def _is_pattern(pattern: object) -> bool:
    try:
        return isinstance(pattern, str) and bool(re.compile(pattern))
    except (re.error, RecursionError, OverflowError):
        return False


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _table(value: object) -> Schema:
    return dict(value) if isinstance(value, Mapping) else {}
