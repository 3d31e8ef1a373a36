"""The search service for models whose provider has no search of its own."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import model_validator

from orchestrator.settings.fields import Count, Section, Url, Variable


@dataclass(frozen=True)
class Engine:
    name: str
    url: str = ""  # none for one that the owner runs
    key_variable: str = ""
    key_page: str = ""


ENGINES = {
    "searxng": Engine("SearXNG"),
    "brave": Engine("Brave Search", "https://api.search.brave.com/res/v1/web", "BRAVE_API_KEY", "brave.com/search/api"),
    "tavily": Engine("Tavily", "https://api.tavily.com", "TAVILY_API_KEY", "app.tavily.com"),
}


class SearchConfig(Section):
    service: Literal["searxng", "brave", "tavily"] | None = None
    url: Url | None = None
    api_key_env: Variable | None = None
    per_day: Count = 100  # of a service that takes a key, since no budget sees what it charges

    @property
    def engine(self) -> Engine:
        assert self.service is not None
        return ENGINES[self.service]

    @property
    def key_variable(self) -> str:
        """The variable that holds the key. Empty if no key is needed."""
        return self.api_key_env or (self.engine.key_variable if self.service else "")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.service is None and (self.url or self.api_key_env):
            raise ValueError('.service is missing: write "searxng", "brave" or "tavily"')
        if self.service == "searxng" and (self.api_key_env or not self.url):
            raise ValueError('needs a url for SearXNG, such as "http://localhost:8888", and no api_key_env')
        return self
