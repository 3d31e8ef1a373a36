"""MCP in both directions: the owner's servers as tools, and a run's tools as a server for its program."""
