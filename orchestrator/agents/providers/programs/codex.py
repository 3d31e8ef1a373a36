"""Codex, through `codex exec --json`. That mode asks no permission, and Codex's own sandbox sets its bounds."""

import re

from orchestrator.agents.host.process_stream import Dialogue
from orchestrator.agents.providers.base import Usage
from orchestrator.agents.providers.programs.preset import Start
from orchestrator.agents.providers.raw import Json, count

COUNTS = ("input", "output", "cached_input", "cache_write_input")  # in the order of Usage


class Codex(Start):
    label = "codex"
    own_folder = "CODEX_HOME"
    # `exec resume` ignores or refuses -s and -C, so they would hold for the first turn alone.
    own_flags = (
        *("exec", "resume", "-", "--json", "--skip-git-repo-check", "--ephemeral"),
        *("-s", "--sandbox", "-C", "--cd"),
    )
    gone = re.compile("no rollout found|(session|thread) not found", re.IGNORECASE)

    def arguments(self) -> list[str]:
        # Inside Crewline's sandbox, Codex may be unable to build its own. A later -c, the owner's, wins.
        mode = "danger-full-access" if self.program.agent.sandbox else "workspace-write"
        flags = ["--json", "--skip-git-repo-check", "-c", f'sandbox_mode="{mode}"', *self.program.arguments]
        return ["exec", *flags, *(["resume", self.resumed["session"]] if self.resumed else []), "-"]

    def begin(self, dialogue: Dialogue, prompt: str) -> None:
        dialogue.say(prompt)
        dialogue.hang_up()

    async def hear(self, dialogue: Dialogue, event: Json) -> None:
        match event["type"]:
            case "thread.started":
                self.native["session"] = event["thread_id"]
            case "item.started" | "item.completed" if event["item"]["type"] != "error":
                self.working = True
                if event["item"]["type"] == "agent_message":
                    self.text = str(event["item"]["text"] or "")
            case "error":  # also sent for a reconnection, after which the turn goes on
                self.error = str(event["message"])
            case "turn.failed":
                self.ended, self.error = True, str(event["error"]["message"])
            case "turn.completed":
                self.ended, self.error = True, ""
                self._read_usage(event)

    def _read_usage(self, event: Json) -> None:
        """Work out this turn's usage from the figures, which are the whole session's."""
        totals = self.native["totals"] = [count(event, "usage", f"{kind}_tokens") for kind in COUNTS]
        used = [now - before for now, before in zip(totals, self.resumed.get("totals", ()), strict=False)]
        if any(totals):
            self.usage = Usage(*(used if used and min(used) >= 0 and any(used) else totals))
