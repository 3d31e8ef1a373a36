"""The settings of the HTTP server, the bridge and the files that go with it."""

from typing import Annotated

from pydantic import AfterValidator

from orchestrator.protocol.names import DEFAULT_PROJECT, agent_name, place_name
from orchestrator.settings.fields import Count, Section, http_url

DEFAULT_PORT = 18790


class HttpConfig(Section):
    enabled: bool = True
    host: str = "127.0.0.1"
    url: Annotated[str, AfterValidator(http_url)] | None = None  # at which other machines reach it
    requests_per_minute: Count = 1200  # for each token


class BridgeConfig(Section):
    project: Annotated[str, AfterValidator(place_name)] = DEFAULT_PROJECT
    a: Annotated[str, AfterValidator(agent_name)] | None = None
    b: Annotated[str, AfterValidator(agent_name)] | None = None
