"""The pinned Claude Code and Codex, with a fresh home, a made-up key and a scripted model. Use the `real` fixture.

def test_it_edits(crew, real):
    coder = real.claude_code("coder")
    coder.script([coder.shell("touch made"), "[DONE:x] Made."])
    crew.serve().owner.say("@coder [TASK:x] Make a file.")
"""

import json
import os
import platform
import shutil
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.servers.models import call
from tests.servers.program_models import ProgramModels
from tests.support.crew import toml
from tests.support.installed import from_npm

PLATFORM = "linux-" + {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), "")
CLAUDE_MODEL, CODEX_MODEL = "claude-sonnet-5-5", "gpt-6.1-terra"
QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
)


@dataclass
class Scripted:
    """One program's model. `config` is its table in crewline.toml, which a test may still change."""

    models: ProgramModels
    model: str
    config: dict

    def script(self, answers):
        """As `ModelServer.script`."""
        self.models.script(self.model, answers)

    @property
    def requests(self):
        return [seen for seen in self.models.requests if seen.model == self.model]


class ClaudeCode(Scripted):
    def shell(self, command):
        """`python3 -c …` needs permission; a command that only reads or edits the workspace does not."""
        return call("Bash", command=command, description="Run it")

    def crewline(self, tool, /, **arguments):
        return call(f"mcp__crewline__{tool}", **arguments)


class Codex(Scripted):
    def shell(self, command):
        return self.use("exec_command", cmd=command, login=False, yield_time_ms=30_000)

    def crewline(self, tool, /, **arguments):
        return self.use(f"mcp__crewline__{tool}", **arguments)

    def use(self, tool, /, **arguments):
        return call("exec", code=f"text(await tools.{tool}({json.dumps(arguments)}))")


class RealPrograms:
    """Gives a crew a PATH on which `claude` and `codex` are the pinned copies, and the variables that they need."""

    def __init__(self, crew, stack):
        self.crew, self.models = crew, stack.enter_context(ProgramModels(crew.models.key))
        self.home = Path(crew.env["HOME"])
        self.bin = self.home / "bin"
        self.bin.mkdir()
        self.link("claude", from_npm(f"@anthropic-ai/claude-code-{PLATFORM}/claude"))
        self.link("codex", from_npm("@openai/codex/bin/codex.js"))
        self.link("node", shutil.which("node"))
        self.claude_env = {"ANTHROPIC_BASE_URL": self.models.url, **dict.fromkeys(QUIET, "1")}
        crew.env |= {"PATH": f"{self.bin}:{crew.env['PATH']}", **self.claude_env}
        self.configure_codex(self.home)

    def link(self, name, target):
        (self.bin / name).symlink_to(target)

    def configure_codex(self, home):
        provider = {"name": "loopback", "base_url": f"{self.models.url}/v1", "env_key": "OPENAI_API_KEY"}
        config = {
            "model": CODEX_MODEL,
            "model_provider": "loopback",
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "feedback": {"enabled": False},
            "model_providers": {"loopback": provider | {"wire_api": "responses"}},
        }
        (home / ".codex").mkdir(parents=True, exist_ok=True)
        (home / ".codex" / "config.toml").write_text(toml(config))

    def claude_code(self, name=None, *flags, model=CLAUDE_MODEL, **options):
        """Put Claude Code on the team. With no name, it is only scripted, for a test that starts it itself."""
        config = {"command": ["claude", "--model", model, *flags], "preset": "claude-code"}
        config["env"] = ["ANTHROPIC_API_KEY", *self.claude_env]
        return ClaudeCode(self.models, model, self.enrol(name, config | options))

    def codex(self, name=None, *flags, model=CODEX_MODEL, **options):
        config = {"command": ["codex", "-m", model, *flags], "preset": "codex", "env": ["OPENAI_API_KEY"]}
        if options.get("sandbox"):
            self.configure_codex(self.crew.home / "programs" / name)
        return Codex(self.models, model, self.enrol(name, config | options))

    def enrol(self, name, config):
        config.setdefault("calls_per_minute", 1000)
        if name:
            self.crew.config["agents"][name] = config
        return config

    def run(self, line, cwd=None):
        """Run a line as its user would in a shell, with none of Crewline's variables. Returns what it printed."""
        names = ("PATH", "HOME", "LANG", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", *self.claude_env)
        env = {name: self.crew.env[name] for name in names} | {"ANTHROPIC_MODEL": CLAUDE_MODEL}
        done = subprocess.run(
            line, shell=True, env=env, cwd=cwd or self.home, input="", capture_output=True, text=True, timeout=180
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def running(self, word=""):
        """The ids of this test's other processes whose command line holds `word`."""
        ours, found = Path("/proc/self/ns/net").readlink(), []
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                if (folder / "ns/net").readlink() == ours and word.encode() in (folder / "cmdline").read_bytes():
                    found.append(int(folder.name))
            except OSError:  # it has ended, or is another user's
                continue
        return [pid for pid in found if pid != os.getpid()]

    def kill(self, word):
        """Kill those of this test's processes whose command line holds `word`."""
        for pid in self.running(word):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
