"""The settings of the HTTP server."""

from orchestrator.settings.fields import Section


class HttpConfig(Section):
    pass
