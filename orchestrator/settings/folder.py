"""The settings of the shared folder."""

from orchestrator.settings.fields import Section


class FolderConfig(Section):
    root: str | None = None
