"""`crewline demo`: the real service in a temporary home. Only the agents and the owner follow a script."""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

from orchestrator.agents.providers.base import Reply, Request, Said, ToolCall, ToolResult, Usage
from orchestrator.cli.terminal import Terminal
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.service import home, loops
from orchestrator.settings.load import Settings, load
from orchestrator.store.writer import Store

CONFIG = """
[agents.jim]
model = "openai-chat:scripted"
price = {{ input = 0, output = 0 }}
calls_per_minute = 100

[agents.clawdy]
model = "openai-chat:scripted"
price = {{ input = 0, output = 0 }}

[tasks]
retry_delay = "0.3s"

[money]
command = [{python}, "-c", "open('payments.jsonl', 'a').write(input() + chr(10))"]
"""
PURCHASES = {
    "domain": ("12.00", "Example Domains", "renew example.com"),
    "dataset": ("35.00", "Example Data", "the price history"),
    "server": ("100.00", "Example Hosting", "a year of hosting"),
}
IN_PLAIN_WORDS = {  # what the owner says, and the tool call that the lead's script makes of it
    "have clawdy design the flyers tomorrow": (
        "delegate",
        {"agent": "clawdy", "text": "Design the flyers.", "name": "flyers", "start": "tomorrow"},
    ),
    "never mind the flyers": ("cancel_task", {"name": "flyers"}),
    "remind me on Friday to call the bank": ("remind", {"when": "Friday", "text": "Call the bank."}),
}
SCENES = (
    ("A task blocks twice, and the other agent takes over", "@jim [TASK:prices] Fetch the price list."),
    ("Tier 1: under $20 needs nobody", "@jim [TASK:domain] Renew the domain."),
    ("Tier 2: $20 to $50 needs the other agent", "@jim [TASK:dataset] Get the price history."),
    ("Tier 3: over $50 needs you", "@jim [TASK:server] Renew the server."),
)


class ScriptedAgent:
    def __init__(self, name: str) -> None:
        self._name = name

    async def complete(self, request: Request) -> Reply:
        await asyncio.sleep(0.2)
        first, last = request.turns[0], request.turns[-1]
        assert isinstance(first, Said)
        if wanted := IN_PLAIN_WORDS.get(first.text.rpartition("\n")[2]):
            calls = (ToolCall("1", wanted[0], json.dumps(wanted[1])),)
            return Reply("", () if isinstance(last, ToolResult) else calls, usage=Usage())
        task = first.text.removeprefix("[TASK:").partition("]")[0]
        if isinstance(last, ToolResult):
            return Reply(
                f"[{'BLOCKED' if last.failed else 'DONE'}:{task}] {last.text.partition('. ')[0]}.", usage=Usage()
            )
        if task in PURCHASES:
            arguments = dict(zip(("amount", "payee", "purpose"), PURCHASES[task], strict=True))
            return Reply("", (ToolCall("1", "spend", json.dumps(arguments)),), usage=Usage())
        if "PROPOSE:" in first.text:
            return Reply("APPROVED: the task needs it, and the price is fair.", usage=Usage())
        if self._name == "jim":
            return Reply(f"[BLOCKED:{task}] The supplier's site answers 503.", usage=Usage())
        return Reply(f"[DONE:{task}] From the mirror: bolts $0.12, nuts $0.08.", usage=Usage())

    async def close(self) -> None:
        """It holds nothing."""


class ScriptedOwner:
    name = Terminal.name

    def __init__(self, settings: Settings, store: Store) -> None:
        self._terminal, self._home = Terminal(settings, store, Sender("the demo's owner", Rank.OWNER)), settings.home

    async def run(self) -> None:
        terminal = self._terminal
        terminal.print("This is the real Crewline, but its agents and owner are scripted. No model is called.")
        terminal.print("The payment command only writes to a temporary file.")
        terminal.print("\n── You run the team in plain words ──", "bold magenta")
        for line in IN_PLAIN_WORDS:
            await self._type(line)
        for title, line in SCENES:
            terminal.print(f"\n── {title} ──", "bold magenta")
            await self._type(line)
        number = next(number for number, (label, *_) in terminal.buttons.items() if label.startswith("Approve"))
        await self._type(number)
        paid = [json.loads(line)["amount"] for line in (self._home / "payments.jsonl").read_text().splitlines()]
        terminal.print(f"\nThe payment command ran {len(paid)} times: {', '.join(paid)}.")

    async def _type(self, line: str) -> None:
        self._terminal.print(f"\nyou> {line}", "green")
        await self._terminal.type(line)
        await self._terminal.settle()


def run_demo() -> None:
    with tempfile.TemporaryDirectory(prefix="crewline-demo-") as folder:
        (Path(folder) / "crewline.toml").write_text(
            CONFIG.format(python=json.dumps(sys.executable, ensure_ascii=False)), encoding="utf-8"
        )
        with home.opened(load({"CREWLINE_HOME": folder})) as (settings, database):
            asyncio.run(loops.serve(settings, database, [ScriptedOwner], connect=lambda name, *_: ScriptedAgent(name)))
