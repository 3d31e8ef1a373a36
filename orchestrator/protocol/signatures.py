"""Reads a function's signature as a JSON schema, and checks arguments against it."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line

Arguments = dict[str, Any]


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]  # a JSON Schema


def describe(
    function: Callable[..., Any], skip: int, hidden: Collection[str] = (), optional: Collection[str] = ()
) -> tuple[ToolSpec, Callable[[Arguments], Arguments]]:
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    fields: Any = {
        p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters if p.name not in hidden
    }
    fields |= dict.fromkeys(optional, (str, ""))
    config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    shape: type[BaseModel] = create_model(function.__name__, __config__=config, **fields)
    schema = shape.model_json_schema()
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)

    def check(given: Arguments) -> Arguments:
        try:  # models often write null for an argument that they mean to leave out
            checked = shape.model_validate({name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise CrewlineError(f"Wrong arguments. {one_line(faults, 500)}") from None
        return vars(checked)  # dict() would call an argument that is named "keys"

    return ToolSpec(function.__name__, " ".join((function.__doc__ or "").split()), schema), check
