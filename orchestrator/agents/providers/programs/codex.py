"""Codex, through `codex exec --json`. That mode asks no permission, and Codex's own sandbox sets its bounds."""

import asyncio
import re
from datetime import UTC, datetime
from pathlib import Path

from orchestrator.agents.host.process_stream import Dialogue
from orchestrator.agents.providers.base import Usage
from orchestrator.agents.providers.programs import codex_usage
from orchestrator.agents.providers.programs.preset import Start
from orchestrator.agents.providers.raw import Json

REFUSED = re.compile(r"status:? (\d{3})")  # a call that was answered with an error, and so not billed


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
        flags = ["--json", "--skip-git-repo-check", "-c", f'sandbox_mode="{mode}"', *self.program.arguments]
        return ["exec", *flags, *(["resume", self.resumed["session"]] if self.resumed else []), "-"]

    def variables(self) -> dict[str, str]:
        env = self.program.env
        key = env.get("CODEX_API_KEY") or env.get("OPENAI_API_KEY")  # for OpenAI itself, it reads only the first
        return {"CODEX_API_KEY": key} if key else {}

    def begin(self, dialogue: Dialogue, prompt: str) -> None:
        self._began = datetime.now(UTC)
        dialogue.say(prompt)
        dialogue.hang_up()

    async def hear(self, dialogue: Dialogue, event: Json) -> None:
        match event["type"]:
            case "thread.started":
                self.native["session"] = event["thread_id"]
            case "turn.started":
                self.working = True
            case "item.started" | "item.completed" if event["item"]["type"] != "error":
                self._answered = True
                if event["item"]["type"] == "agent_message":
                    self.text = str(event["item"]["text"] or "")
            case "error":  # also sent for a reconnection, after which the turn goes on
                self.error = str(event["message"])
            case "turn.failed":
                self.ended, self.error = True, str(event["error"]["message"])
                if refused := REFUSED.search(self.error):
                    self.cause = self.key_refused() if refused[1] == "401" else ""
                    self.usage = None if self._answered else Usage()
                await self._read_records()
            case "turn.completed":
                self.ended, self.error = True, ""
                self._read_usage(event)
                await self._read_records()

    async def _read_records(self) -> None:
        folder = Path(self.env.get(self.own_folder) or Path(self.env.get("HOME") or Path.home(), ".codex"))
        if used := await asyncio.to_thread(codex_usage.recorded, folder, self.native["session"], self._began):
            self.usage = Usage(*used)

    def _read_usage(self, event: Json) -> None:
        """Work out this turn's usage from the figures, which are the whole session's."""
        totals = self.native["totals"] = codex_usage.counts(event)
        used = [now - before for now, before in zip(totals, self.resumed.get("totals", ()), strict=False)]
        if any(totals):
            self.usage = Usage(*(used if used and min(used) >= 0 and any(used) else totals))
