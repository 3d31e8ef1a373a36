import asyncio
import os
import re

import pytest

from orchestrator.agents.host import sandbox
from orchestrator.agents.tools import shell
from tests.support.bench import need_sandbox


@pytest.fixture(params=["sandbox", "no sandbox"])
def start(request, bench):
    """Starts a task whose commands run unasked."""

    async def start(limits=None, **options):
        if request.param == "sandbox":
            need_sandbox()
        await bench.start(shell={"sandbox": request.param == "sandbox", **(limits or {})}, **options)
        if request.param == "no sandbox":
            await bench.use("shell", command="true")
            bench.desk.tap(bench.desk.message("no sandbox"), "Allow for this task")
            await bench.resume()

    return start


async def test_output_exit_code_and_secrets(bench, start):
    await start(jim={"env": ["SHOP"]}, variables={"SHOP": "plum-orchard", "OPENAI_API_KEY": "model-key"})
    assert await bench.ok("shell", command="echo a; echo b >&2; echo c; echo kept > f") == "a\nb\nc"
    assert await bench.error("shell", command="cat f; exit 3") == "The command exited with 3.\nkept"
    assert await bench.ok("shell", command='echo "$SHOP ${#SHOP} ${OPENAI_API_KEY:-none}"') == "[secret] 12 none"
    assert "syntax error" in (await bench.error("shell", command="if (")).lower()
    assert "A command is text" in await bench.error("shell", command="a\0b")


async def test_large_output_goes_to_a_file_without_secrets(bench, start, monkeypatch):
    await start(jim={"env": ["SHOP"]}, variables={"SHOP": "plum-orchard"})
    result = await bench.error("shell", command="seq 20000; echo $SHOP; exit 1")
    assert len(result) < 11_000 and "\n1\n2\n" in result and result.endswith("20000\n[secret]")
    whole = (bench.workspace / re.search(r"tool-output/\S+txt", result)[0]).read_text()
    assert whole.split("\n")[1:] == [*map(str, range(1, 20001)), "[secret]"]
    monkeypatch.setattr(shell, "MAX_OUTPUT_BYTES", 20)
    result = await bench.ok("shell", command="echo first line; echo $SHOP")
    assert "was dropped" in result and result.endswith("first line")


async def test_a_command_that_takes_too_long_is_stopped(bench, start):
    await start({"timeout": "0.5s"})
    assert (await bench.error("shell", command="sleep 600")).startswith("The command was stopped after")


@pytest.mark.parametrize("ending", ["exit", "cancel"])
async def test_nothing_is_left_running(bench, start, ending):
    """The child holds a named pipe open, so the end of that pipe is its death."""
    await start()
    os.mkfifo(bench.workspace / "alive")
    command = "exec 3> alive; sleep 600 & " + ("wait" if ending == "cancel" else "true")
    running = asyncio.create_task(bench.use("shell", command=command))
    with await asyncio.to_thread((bench.workspace / "alive").open) as alive:
        if ending == "cancel":
            running.cancel()
        await asyncio.wait([running])
        assert await asyncio.to_thread(alive.read) == ""
    if ending == "cancel":
        assert "outcome is unknown" in (await bench.perform()).text


async def test_without_a_sandbox_the_owner_sees_each_command_and_spending_still_asks(bench, monkeypatch):
    monkeypatch.setattr(sandbox, "available", lambda: False)
    desk = (await bench.start()).desk
    assert await bench.use("shell", command="touch one") is None
    desk.tap(desk.message("touch one"), "Deny")
    assert (await bench.resume()).failed
    assert await bench.use("shell", command="touch two") is None
    desk.tap(desk.message("touch two"), "Allow for this task")
    await bench.resume()
    await bench.ok("shell", command="touch three")
    assert sorted(file.name for file in bench.workspace.iterdir()) == ["three", "two"]
    assert await bench.use("spend", amount="60", payee="Acme", purpose="bolts") is None
    assert not any("Allow" in label for label in desk.message("$60.00", "Acme").buttons)


async def test_the_owner_can_show_more_folders(bench):
    need_sandbox()
    (bench.home / "data").mkdir()
    (bench.home / "data/rates").write_text("1.08")
    await bench.start(shell={"read_only": ["data"]})
    assert await bench.ok("shell", command="cat ../data/rates; echo; ls ..") == "1.08\ndata\nworkspace"


async def test_python_has_the_libraries_for_documents(bench, start):
    await start()
    script = "import docx, pptx, reportlab, pypdfium2; docx.Document().save('a.docx')"
    await bench.ok("shell", command=f'python -c "{script}" && python3 -c "import reportlab"')
    assert (bench.workspace / "a.docx").read_bytes().startswith(b"PK")


async def test_the_owner_can_keep_the_machines_own_python(bench, start):
    await start({"workbench": False})
    assert await bench.ok("shell", command="echo $PATH") == os.defpath
