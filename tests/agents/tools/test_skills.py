"""What `use_skill` tells an agent."""

import os
import re

import pytest

from orchestrator.agents.tools import skills
from tests.support.bench import need_sandbox
from tests.support.skills import skill_text, write_tree


async def test_with_no_skills_the_tool_is_not_listed(bench):
    await bench.start()
    assert (bench.held.tools["use_skill"].listed, await skills.catalogue(bench.held)) == (False, "")
    assert "None is installed" in await bench.error("use_skill", name="sums")


async def test_a_long_skill_and_its_files_can_be_read_and_nothing_else(bench):
    body = "".join(f"Step {n}.\n" for n in range(8000)).strip()
    tree = {
        "sums/SKILL.md": skill_text("sums", body=body),
        "sums/notes/a.md": "Notes.",
        "sums/logo.png": b"\x89P\0\0\1",
    }
    (write_tree(bench.home / "skills", tree) / "sums/link").symlink_to(bench.home / "crewline.toml")
    await bench.start(jim={"tools": []})
    about, _, page = (await bench.ok("use_skill", name="sums")).partition("\n\n")
    assert "notes/a.md" in about
    assert "You have no shell" in about
    read = ""
    while more := re.search(r"\n\[[\d,]+ more characters.*offset=(\d+)\.\]$", page):
        read, page = read + page[: more.start()], await bench.ok("use_skill", name="sums", offset=int(more[1]))
    assert read + page == body
    assert await bench.ok("use_skill", name="sums", file="notes/a.md") == "Notes."
    write_tree(bench.home / "skills", {"other/b.md": "Its neighbour's."})
    assert await bench.ok("use_skill", name="sums", file="../other/b.md") == "Its neighbour's."
    assert "not text" in await bench.error("use_skill", name="sums", file="logo.png")
    for file in ("../../crewline.toml", str(bench.home / "crewline.toml"), "link"):
        assert "has no file" in await bench.error("use_skill", name="sums", file=file)
    assert "Did you mean sums?" in await bench.error("use_skill", name="sum")


async def test_it_names_what_is_missing_and_grants_none_of_it(bench, tmp_path):
    need_sandbox()
    own = write_tree(tmp_path / "bin", {"mine": "#!/bin/sh"})
    (own / "mine").chmod(0o755)
    head = "allowed-tools: fetch\nmetadata: {x: {requires: {bins: [sh, mine, nowhere], env: [SET_KEY, UNSET_KEY]}}}\n"
    write_tree(bench.home / "skills", {"sums/SKILL.md": skill_text("sums", head=head, body="!`touch ran`")})
    await bench.start(jim={"tools": ["shell"]}, variables={"SET_KEY": "key-of-the-shop", "PATH": f"{own}:{os.defpath}"})
    told = await bench.ok("use_skill", name="sums")
    assert "it needs the program mine, the program nowhere, the variable UNSET_KEY," in told
    assert "you are not given SET_KEY" in told
    assert await bench.ok("shell", command='ls; echo "[$SET_KEY]"') == "[]"
    assert "There is no tool" in await bench.error("fetch", url="http://127.0.0.1:1/")


@pytest.mark.parametrize("sandbox", [True, False])
@pytest.mark.parametrize("workbench", [True, False])
async def test_the_python_that_an_agent_is_given_is_not_missing(bench, tmp_path, sandbox, workbench):
    head = "metadata: {x: {requires: {bins: [python, python3]}}}\n"
    write_tree(bench.home / "skills", {"sums/SKILL.md": skill_text("sums", head=head)})
    await bench.start(shell={"sandbox": sandbox, "workbench": workbench}, variables={"PATH": str(tmp_path / "empty")})
    assert ("MISSING" in await bench.ok("use_skill", name="sums")) is not workbench


async def test_many_skills_share_the_room_in_the_prompt(bench):
    tree = {f"s{n}/SKILL.md": skill_text(f"s{n}", "Long. " * 200) for n in range(60)}
    tree["asked/SKILL.md"] = skill_text("asked", head="disable-model-invocation: true\n")
    write_tree(bench.home / "skills", tree)
    await bench.start()
    listed = await skills.catalogue(bench.held)
    assert (listed.count("\n- s"), "asked" in listed) == (60, False)
    assert len(listed) < skills.ROOM + 1000
    assert "Add them." in await bench.ok("use_skill", name="asked")
