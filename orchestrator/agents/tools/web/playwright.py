"""What Crewline knows of Playwright's MCP server: how to start it, and where its files go."""

import re
from collections.abc import Sequence
from pathlib import Path

from orchestrator.store.workspace import OUTPUT_FOLDER

PACKAGE, VERSION = "@playwright/mcp", "0.0.86"
NAMED = re.compile(r"@playwright/mcp|playwright-mcp|mcp-server-playwright")
SCREENSHOT = "browser_take_screenshot"  # which gives no image once it is told a `filename`
# A profile in memory. Chromium cannot build its own sandbox inside Crewline's. No page may add tools.
OPTIONS = ("--headless", "--isolated", "--no-sandbox", "--no-webmcp")


def is_started_by(command: Sequence[str] | None) -> bool:
    return any(NAMED.search(word) for word in command or ())


def variables(workspace: Path, proxy: str | None = None) -> dict[str, str]:
    """Its variables, which its options override. Unless it is given the proxy here, Chromium skips it for loopback."""
    own = {"PLAYWRIGHT_MCP_PROXY_SERVER": proxy} if proxy else {}
    return own | {"PLAYWRIGHT_MCP_OUTPUT_DIR": str(workspace.resolve() / OUTPUT_FOLDER / "browser")}
