"""The settings of the Git registry and its Discord channel."""

from orchestrator.settings.fields import Section


class NetworkConfig(Section):
    repo_url: str | None = None


class DiscordConfig(Section):
    pass
