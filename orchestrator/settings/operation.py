"""The settings for what is kept and logged, and for how workspaces travel."""

from typing import Literal

from orchestrator.settings.fields import Count, Duration, Section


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
