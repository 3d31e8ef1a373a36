"""The settings for what is kept, and for how workspaces travel."""

from orchestrator.settings.fields import Section


class RetentionConfig(Section):
    pass


class WorkspaceConfig(Section):
    pass
