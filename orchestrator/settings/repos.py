"""The `[repos.NAME]` tables of crewline.toml."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from orchestrator.protocol.names import lower, place_name
from orchestrator.settings.fields import PlaceName, Section, at_key

ADDRESS = re.compile(r"(?:https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+|[\w][\w.-]*:(?![:/]{2}|:).+")


def _one_line(text: str) -> str:
    if not (text := text.strip()) or not text.isprintable():
        raise ValueError("must be one line of text that is not empty")
    return text


def _address(text: str) -> str:
    if text.startswith("-") or not (ADDRESS.fullmatch(text) or text.startswith("/")):
        raise ValueError('is not a Git address: write one such as "git@example.com:me/shop.git", or use path')
    return text


def _branch(text: str) -> str:
    if re.search(r"^[-/.]|[\s~^:?*\[\\]|\.\.|@\{|//|/\.|[/.]$", text):
        raise ValueError('is not the name of a branch: write one such as "main"')
    return text


Line = Annotated[str, AfterValidator(_one_line)]


class RepoConfig(Section):
    path: Line | None = None  # from CREWLINE_HOME
    url: Annotated[Line, AfterValidator(_address)] | None = None
    branch: Annotated[Line, AfterValidator(_branch)] | None = None  # by default, the one that its HEAD names
    project: PlaceName | None = None  # by default, every project may use it

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.url is None):
            raise ValueError("needs either a path or a url: give just one of them")
        if self.path and "://" in self.path:
            raise ValueError(".path is an address: write it as url instead")
        return self


def _named(written: dict[str, RepoConfig]) -> dict[str, RepoConfig]:
    for key in written:
        with at_key(key):
            if list(map(lower, written)).count(place_name(key)) > 1:
                raise ValueError("is there twice, as case does not count: rename one")
    return {lower(key): repo for key, repo in written.items()}


Repos = Annotated[dict[str, RepoConfig], AfterValidator(_named)]
