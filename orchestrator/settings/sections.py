"""The sections of crewline.toml for the gateways, the log, backups, retention and workspaces."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from orchestrator.protocol import hosts
from orchestrator.protocol.names import DEFAULT_PROJECT, agent_name
from orchestrator.settings.fields import Count, Duration, PlaceName, Section, Url

DEFAULT_PORT = 18790


class HttpConfig(Section):
    enabled: bool = True
    host: str = "127.0.0.1"
    url: Url | None = None  # at which other machines reach it
    requests_per_minute: Count = 1200  # for each token

    @property
    def is_https(self) -> bool:
        return (self.url or "").lower().startswith("https://")

    def address(self, port: int) -> str:
        """Where the service is reached, with no slash at the end."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return (self.url or f"http://{hosts.joined(host, None)}:{port}").rstrip("/")


class BridgeConfig(Section):
    project: PlaceName = DEFAULT_PROJECT
    a: Annotated[str, AfterValidator(agent_name)] | None = None
    b: Annotated[str, AfterValidator(agent_name)] | None = None
    one_line: bool = False  # for each entry of chat.log


class FolderConfig(Section):
    root: str | None = None
    timeout: Duration = timedelta(hours=1)  # an agent that wakes every 15 minutes renews its lease every 30
    scan: Duration = timedelta(seconds=2)


class NetworkConfig(Section):
    repo_url: str | None = None
    local_path: str = "network"  # from CREWLINE_HOME
    branch: Annotated[str, Field(pattern=r"^\w[\w./-]*$")] = "main"
    project: PlaceName = DEFAULT_PROJECT
    timeout: Duration = timedelta(minutes=30)  # for the agents of other sites


class DiscordConfig(Section):
    api_url: Url = "https://discord.com/api/v10"


class BackupConfig(Section):
    daily: bool = True
    keep: Count = 7
    folder: str = "backups"  # from CREWLINE_HOME


class RetentionConfig(Section):
    messages: Duration | None = None
    transcripts: Duration | None = None


class LogConfig(Section):
    format: Literal["text", "json"] = "text"
    file: str | None = None  # from CREWLINE_HOME; with none, standard error
    megabytes: Count = 10  # at which the file is rotated
    keep: Count = 5  # rotated files


class WorkspaceConfig(Section):
    sync: bool = False
