"""An agent's tools on a real ledger and workspace, called one at a time with no model."""

import json
import os

import pytest

from orchestrator.agents import tool_call, transcript
from orchestrator.agents.host import sandbox
from orchestrator.agents.providers.base import Reply, Stop, ToolCall
from orchestrator.agents.tools import toolbox
from orchestrator.agents.tools.base import HeldRun
from orchestrator.agents.tools.mcp.connections import Servers
from orchestrator.agents.transcript import Transcript
from orchestrator.ledger.runs import runs
from orchestrator.settings.load import load
from orchestrator.store.writer import Store
from tests.support.crew import toml
from tests.support.desk import TEAM, Desk

REQUIRE_SANDBOX = os.environ.get("CREWLINE_TEST_SANDBOX") == "required"


def need_sandbox():
    if not sandbox.available():
        (pytest.fail if REQUIRE_SANDBOX else pytest.skip)("bubblewrap is missing or cannot work here")


class Bench:
    def __init__(self, home, stack):
        self.home, self.workspace, self._stack = home, home / "workspace", stack
        self.workspace.mkdir(parents=True)

    def settings(self, jim=None, variables=None, **config):
        """Load and check these settings, as a start does. `jim` adds to the settings of that agent."""
        config |= {"timezone": "UTC", "agents": TEAM | {"jim": TEAM["jim"] | (jim or {})}}
        (self.home / "crewline.toml").write_text(toml(config))
        settings = load({"CREWLINE_HOME": str(self.home), "PATH": os.defpath, **(variables or {})})
        toolbox.check_rules(settings)
        return settings

    async def start(self, **options):
        """Give jim a task."""
        settings = self.settings(**options)
        self.desk = self._stack.enter_context(Desk(settings.database_url))
        self.desk.database.config = settings.config
        store = await self._stack.enter_async_context(Store(self.desk.database))
        self.servers = Servers()
        self._stack.push_async_callback(self.servers.close)
        claim = self.desk.start()
        self.held = HeldRun(store, settings, claim, self.desk.read(runs.held, claim))
        self.held.tools = await self.tools_for(self.held.run)
        return self

    async def take(self, claim):
        """Go on with another run."""
        self.held = HeldRun(self.held.store, self.held.settings, claim, self.desk.read(runs.held, claim))
        self.held.tools = await self.tools_for(self.held.run)

    async def tools_for(self, run):
        return await toolbox.tools_for(run, self.held.settings, self.servers)

    def queue(self, tool, /, **arguments):
        reply = Reply("", (ToolCall("id", tool, json.dumps(arguments)),), Stop.FINISHED, None, "model", None)
        self.desk.write(transcript.save, self.held.run, reply)

    async def use(self, tool, /, **arguments):
        """The call's result, or None while it waits."""
        self.queue(tool, **arguments)
        return await self.perform()

    async def perform(self):
        await tool_call.perform(self.held, self.desk.read(Transcript().caught_up, self.held.run).pending[0])
        story = self.desk.read(Transcript().caught_up, self.held.run)
        return None if story.pending else story.turns[-1]

    async def resume(self):
        self.held.claim = self.desk.claim("jim")
        return await self.perform()

    async def ok(self, tool, /, **arguments):
        result = await self.use(tool, **arguments)
        assert not result.failed, result.text
        return result.text

    async def error(self, tool, /, **arguments):
        result = await self.use(tool, **arguments)
        assert result.failed, result.text
        return result.text
