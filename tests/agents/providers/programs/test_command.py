import os
from datetime import timedelta

import pytest

from orchestrator.agents.providers.base import ProviderError, Reply, Request, Said, Stop, ToolCall, ToolResult, Usage
from orchestrator.agents.providers.connect import connect
from orchestrator.settings.agents import AgentConfig

HELLO = Request("", (), (Said("Hi."),))
SECRET = "sk-secret-0123456789"


@pytest.fixture
def program(tmp_path, settings):
    def program(script, first_line="#!/bin/sh", **options):
        path = tmp_path / "agent"
        path.write_text(f"{first_line}\n{script}\n")
        path.chmod(0o755)
        given = settings(PATH=os.defpath, OPENAI_API_KEY=SECRET, COLOUR="red")
        return connect("coder", AgentConfig(command=["./agent"], **options), given)

    return program


async def test_the_history_goes_in_as_plain_text(program):
    turns = (Said("Go \ud800"), Reply("", (ToolCall("a", "spend", "{}"),)), ToolResult("a", "paid"), Reply(""))
    reply = await program("cat").complete(Request("You are Coder.", (), turns))
    assert reply.text == (
        "You are Coder.\n\n## Message to you\n\nGo ?\n\n"
        "## Your reply\n\nYou called spend with {}\n\n## Result of your call\n\npaid"
    )
    tokens = len(reply.text) // 4 + 1  # `cat` also returns the prompt's last newline
    assert (reply.stop, reply.usage) == (Stop.FINISHED, Usage(tokens, tokens))


async def test_it_runs_in_the_workspace_with_only_the_named_variables(program, settings):
    reply = await program('echo "$(pwd -P) $COLOUR ${OPENAI_API_KEY:-none}"', env=["COLOUR"]).complete(HELLO)
    assert reply.text == f"{settings().workspace.resolve()} red none"


async def test_an_endless_reply_is_truncated(program):
    assert (await program("yes | head -c 1100000").complete(HELLO)).stop is Stop.TRUNCATED


async def test_a_noisy_log_does_not_truncate_the_reply(program):
    assert (await program("yes | head -c 1100000 >&2; echo Done.").complete(HELLO)).stop is Stop.FINISHED


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ('seq 9999 >&2; echo "bad $OPENAI_API_KEY" >&2; exit 3', r"exited with code 3: .* 9999 bad \[secret\]$"),
        ("echo Not logged in; exit 1", "exited with code 1: Not logged in"),
        ("echo; echo Hm >&2", "printed no reply: Hm"),
        ("kill -9 $$", "killed by signal 9"),
    ],
)
async def test_a_failure_shows_the_end_of_what_was_printed(program, script, expected):
    with pytest.raises(ProviderError, match=expected) as caught:
        await program(script, env=["OPENAI_API_KEY"]).complete(HELLO)
    assert not caught.value.outage


async def test_a_hung_program_is_stopped(program):
    with pytest.raises(ProviderError, match=r"agents\.coder\.timeout"):
        await program("sleep 600", timeout=timedelta(seconds=0.1)).complete(HELLO)


async def test_a_program_that_cannot_start_says_so(program):
    with pytest.raises(ProviderError, match="could not be started"):
        await program("", first_line="#!/missing/interpreter").complete(HELLO)
