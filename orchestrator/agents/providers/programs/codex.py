"""Codex, through `codex exec --json`. That mode asks no permission, and Codex's own sandbox sets its bounds."""

import asyncio
import re
import tomllib
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from orchestrator.agents.providers.base import ToolServer, Usage
from orchestrator.agents.providers.programs import codex_usage
from orchestrator.agents.providers.programs.preset import UNKNOWN_LIMIT_SECONDS, Ending, Start
from orchestrator.agents.providers.raw import Json

REFUSED = re.compile(r"status:? (\d{3})")  # a call that was answered with an error, and so not billed
LIMITED = re.compile("hit your usage limit", re.IGNORECASE)
LIMIT_END = re.compile(r"try again at (?:(\w{3} \d\d?)\w\w, (\d{4}) )?(\d\d?:\d\d [AP]M)", re.IGNORECASE)
MCP_OPTIONS = {
    "bearer_token_env_var": f'"{ToolServer.TOKEN_VARIABLE}"',
    "required": "true",  # or its turn could begin without the tools
    "default_tools_approval_mode": '"approve"',  # Crewline's gate asks for what they need
    "startup_timeout_sec": "60",
    "tool_timeout_sec": "3600",  # each tool has a limit of its own
}


class Codex(Start):
    label = "codex"
    own_folder = "CODEX_HOME"
    # `exec resume` ignores or refuses -s and -C, so they would hold for the first turn alone.
    own_flags = (
        *("exec", "resume", "-", "--json", "--skip-git-repo-check", "--ephemeral"),
        *("-s", "--sandbox", "-C", "--cd"),
    )
    gone = re.compile("no rollout found|(session|thread) not found", re.IGNORECASE)
    _answered = False  # its model has, at least once

    def arguments(self) -> list[str]:
        # Inside Crewline's sandbox, Codex may be unable to build its own. A later -c, the owner's, wins.
        mode = "danger-full-access" if self.program.agent.sandbox else "workspace-write"
        flags = ["--json", "--skip-git-repo-check", "-c", f'sandbox_mode="{mode}"']
        if server := self.request.server:
            name = server.NAME
            if not self.program.agent.sandbox and self._has_server(name):  # Codex would merge the two, and fail
                flags += ["-c", f"mcp_servers.{name}.enabled=false"]
                name += "_run"
            for key, value in {"url": f'"{server.url}"', **MCP_OPTIONS}.items():
                flags += ["-c", f"mcp_servers.{name}.{key}={value}"]
            # Its commands could show the token to its model.
            flags += ["-c", f'shell_environment_policy.set.{server.TOKEN_VARIABLE}=""']
        flags += self.program.arguments
        return ["exec", *flags, *(["resume", self.resumed["session"]] if self.resumed else []), "-"]

    def _has_server(self, name: str) -> bool:
        """Whether the owner's own Codex has this MCP server, as it does once it has joined as an outside agent."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            return name in tomllib.loads((self._folder(self.program.env) / "config.toml").read_text())["mcp_servers"]
        return False

    def _folder(self, env: dict[str, str]) -> Path:
        return Path(env.get(self.own_folder) or Path(env.get("HOME") or Path.home(), ".codex"))

    def variables(self) -> dict[str, str]:
        env = self.program.env
        key = env.get("CODEX_API_KEY") or env.get("OPENAI_API_KEY")  # for OpenAI itself, it reads only the first
        return {"CODEX_API_KEY": key} if key else {}

    async def talk(self, prompt: str) -> Ending:
        self._began = datetime.now(UTC)
        self.dialogue.say(prompt)
        self.dialogue.hang_up()
        return await self.follow()

    async def hear(self, event: Json) -> None:
        match event["type"]:
            case "thread.started":
                self.native["session"] = event["thread_id"]
            case "turn.started":
                self.working = True
            case "item.started" | "item.completed" if event["item"]["type"] != "error":
                self._answered, self.activity = True, self._step(event["item"]) or self.activity
                if event["item"]["type"] == "agent_message":
                    self.text = str(event["item"]["text"] or "")
            case "error":  # also sent for a reconnection, after which the turn goes on
                self.error = str(event["message"])
            case "turn.failed":
                self.ended, self.error = True, str(event["error"]["message"])
                if refused := REFUSED.search(self.error):
                    self.cause = self.key_refused() if refused[1] == "401" else ""
                    self.usage = None if self._answered else Usage()
                if LIMITED.search(self.error):
                    self.limited = limit_left(self.error, datetime.now().astimezone())
                await self._read_records()
            case "turn.completed":
                self.ended, self.error = True, ""
                self._read_usage(event)
                await self._read_records()

    def _step(self, item: Json) -> str:
        match item["type"]:
            case "command_execution":
                return f"shell: {re.sub(r'^/[^ ]*sh -l?c ', '', str(item['command']))}"
            case "file_change":
                paths = (str(change["path"]).removeprefix(f"{self.program.workspace}/") for change in item["changes"])
                return f"edit: {', '.join(paths)}"
            case "mcp_tool_call" | "collab_tool_call":
                return str(item["tool"])
            case "web_search":
                return f"search: {item.get('query') or ''}"
        return ""

    async def _read_records(self) -> None:
        folder = self._folder(self.env)
        if used := await asyncio.to_thread(codex_usage.recorded, folder, self.native["session"], self._began):
            self.usage = Usage(*used)

    def _read_usage(self, event: Json) -> None:
        """Work out this turn's usage from the figures, which are the whole session's."""
        totals = self.native["totals"] = codex_usage.counts(event)
        used = [now - before for now, before in zip(totals, self.resumed.get("totals", ()), strict=False)]
        if any(totals):
            self.usage = Usage(*(used if used and min(used) >= 0 and any(used) else totals))


def limit_left(message: str, now: datetime) -> float:
    """The seconds until a usage limit ends. Codex names a local time without its seconds, and no date for today."""
    if found := LIMIT_END.search(message):
        day = f"{found[1]} {found[2]}" if found[1] else f"{now:%b %d %Y}"
        with suppress(ValueError):
            end = datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p").astimezone()
            if (left := (end - now).total_seconds() + 60) > 0:
                return left
    return UNKNOWN_LIMIT_SECONDS
