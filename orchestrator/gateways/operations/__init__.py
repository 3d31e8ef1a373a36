"""What an outside agent can call. The HTTP routes, the MCP tools and the agents' commands are made from this table.

Docstrings here are shown to agents. Nothing heavy is imported, because `crewline chat` loads this on every call.
"""

from orchestrator.gateways.operations import messages as messages
from orchestrator.gateways.operations import work as work
from orchestrator.gateways.operations.base import OPERATIONS as OPERATIONS
