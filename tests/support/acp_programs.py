"""The pinned programs that speak the Agent Client Protocol, set up as `real_programs.py` does the others."""

import json

from tests.servers.models import call
from tests.support.installed import from_npm
from tests.support.real_programs import PLATFORM, Scripted


class OpenCode(Scripted):
    def shell(self, command, description="Run it"):
        return call("bash", command=command, description=description)

    def crewline(self, tool, /, **arguments):
        return call(f"crewline_{tool}", **arguments)


class Gemini(Scripted):
    def shell(self, command, description="Run it"):
        return call("run_shell_command", command=command, description=description)

    def crewline(self, tool, /, **arguments):
        return call(f"mcp_crewline_{tool}", **arguments)


def _enrol(real, name, command, variables, options):
    real.crew.env |= variables
    return real.enrol(name, {"command": command, "preset": "acp", "env": list(variables)} | options)


def opencode(real, name, **options):
    """Its model costs $2 and $10 for a million tokens."""
    real.link("opencode", from_npm(f"opencode-{PLATFORM}/bin/opencode"))
    model = {"cost": {"input": 2, "output": 10}, "limit": {"context": 200_000, "output": 8000}}
    address = {"baseURL": f"{real.models.url}/v1", "apiKey": "{env:LOOPBACK_API_KEY}"}
    config = {
        "model": "loopback/coder",
        "agent": {"title": {"disable": True}},
        "provider": {"loopback": {"npm": "@ai-sdk/openai-compatible", "options": address, "models": {"coder": model}}},
    }
    variables = {
        "LOOPBACK_API_KEY": real.models.key,
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        "OPENCODE_PERMISSION": json.dumps({"bash": "ask", "external_directory": "deny"}),
        "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
    }
    return OpenCode(real.models, "coder", _enrol(real, name, ["opencode", "acp"], variables, options))


def gemini(real, name, **options):
    real.link("gemini", from_npm("@google/gemini-cli/bundle/gemini.js"))
    model = "gemini-3.8-flash"
    command = ["gemini", "--acp", "--model", model, "--skip-trust", "--allowed-mcp-server-names", "crewline"]
    command += ["--approval-mode", "auto_edit"]
    variables = {"GEMINI_API_KEY": real.models.key, "GOOGLE_GEMINI_BASE_URL": real.models.url}
    return Gemini(real.models, model, _enrol(real, name, command, variables, options))
