"""Real programs that some tests run. A test whose program is missing is skipped, or fails if that is required."""

import os
import shutil
from pathlib import Path

import pytest

NODE_MODULES = Path(__file__).parent.parent / "npm" / "node_modules"
REQUIRE_BROWSER = os.environ.get("CREWLINE_TEST_BROWSER") == "required"
REQUIRE_PROGRAMS = os.environ.get("CREWLINE_TEST_PROGRAMS") == "required"


def chromium():
    if not (path := shutil.which("chromium")):
        (pytest.fail if REQUIRE_BROWSER else pytest.skip)("Chromium is not installed, so its tests did not run")
    return Path(path)


def headless_chromium():
    """The build without a browser's own windows, which costs far less for each tab, or else the full one."""
    return shutil.which("chromium-headless-shell") or chromium()


def from_npm(name):
    """A file or folder of a pinned package, such as "axe-core/axe.min.js". Never a copy that is on PATH."""
    if not (path := NODE_MODULES / name).exists():
        (pytest.fail if REQUIRE_PROGRAMS else pytest.skip)(f"{name} is not installed: run make programs")
    return path.resolve()
