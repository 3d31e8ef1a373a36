"""The settings of the Git registry and its Discord channel."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field

from orchestrator.protocol.names import DEFAULT_PROJECT, place_name
from orchestrator.settings.fields import Duration, Section, http_url


class NetworkConfig(Section):
    repo_url: str | None = None
    local_path: str = "network"  # from CREWLINE_HOME
    branch: Annotated[str, Field(pattern=r"^\w[\w./-]*$")] = "main"
    project: Annotated[str, AfterValidator(place_name)] = DEFAULT_PROJECT
    timeout: Duration = timedelta(minutes=30)  # for the agents of other sites


class DiscordConfig(Section):
    api_url: Annotated[str, AfterValidator(http_url)] = "https://discord.com/api/v10"
