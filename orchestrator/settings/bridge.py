"""The settings of the bridge, the inbox and chat.log."""

from orchestrator.settings.fields import Section


class BridgeConfig(Section):
    pass
