"""The manual's tables of settings are complete and true, and every example of crewline.toml loads."""

import re
import tomllib
from pathlib import Path
from typing import get_args, get_origin

import pytest
from pydantic import BaseModel, TypeAdapter

from orchestrator.settings.config import Config
from orchestrator.settings.load import VARIABLES, load
from orchestrator.settings.services import SERVICES

ROOT = Path(__file__).parents[2]
MANUAL = "\n".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md")))
TABLES = re.findall(r"^\| (?:Setting|Variable) \| Default \| Meaning \|\n(?:\|.*\n)+", MANUAL, re.MULTILINE)
ROWS = re.findall(r"^\| (`.*?) \| (.*?) \|", "".join(TABLES), re.MULTILINE)
DEFAULTS = {name: default for names, default in ROWS for name in re.findall("`(.*?)`", names)}
EXAMPLES = {
    f"{page.name}-{number}": example
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    for number, example in enumerate(re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL), 1)
}


def fields(section=Config, path=""):
    for name, field in section.model_fields.items():
        kinds = () if get_origin(field.annotation) is tuple else (field.annotation, *get_args(field.annotation))
        if inner := next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None):
            yield from fields(inner, f"{path}{name}.{'NAME.' if get_origin(field.annotation) is dict else ''}")
        else:
            yield path + name, field


def test_every_setting_and_variable_is_listed_and_nothing_else():
    addresses = [service.url_variable for service in SERVICES.values()]
    listed = {name for name in DEFAULTS if name.split()[0] != "crewline"}
    assert listed == {*dict(fields()), *VARIABLES, *addresses, "CREWLINE_HOME", "TZ"}


def test_the_defaults_are_the_real_ones():
    for name, field in fields():
        if field.default is not None and not field.is_required() and name != "timezone":
            written = tomllib.loads(f"value = {DEFAULTS[name].strip('`')}")["value"]
            assert TypeAdapter(field.rebuild_annotation()).validate_python(written) == field.default, name


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_loads(tmp_path, name):
    (tmp_path / "crewline.toml").write_text(EXAMPLES[name])
    load({"CREWLINE_HOME": str(tmp_path)})
