"""Settings files in a temporary home, for a ledger with no service."""

from orchestrator.service import preflight
from orchestrator.settings.edits import Files
from orchestrator.settings.load import load

KEYS = {"ANTHROPIC_API_KEY": "first-key-1", "OPENAI_API_KEY": "second-key-2", "TEAM_KEY": "third-key-3"}


def home_with(folder, text):
    (home := folder / "home").mkdir(exist_ok=True)
    (home / "crewline.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Files(load({"CREWLINE_HOME": str(home), "PATH": "/usr/bin:/bin", **KEYS}), preflight.check_change, "here")
