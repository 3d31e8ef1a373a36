"""The settings of the shared folder."""

from datetime import timedelta

from orchestrator.settings.fields import Duration, Section


class FolderConfig(Section):
    root: str | None = None
    timeout: Duration = timedelta(hours=1)  # an agent that wakes every 15 minutes renews its lease every 30
    scan: Duration = timedelta(seconds=2)
