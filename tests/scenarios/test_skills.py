"""Skills from the command line and the phone to an agent's sandbox."""

import re
import shutil
import sys

from tests.servers.models import call
from tests.support.bench import need_sandbox
from tests.support.skills import skill_text, write_tree

INVOICES = {
    "SKILL.md": skill_text("invoices", "Totals invoices. Use when: bills come.", "Run {baseDir}/scripts/total.sh FILE"),
    "scripts/total.sh": '#!/bin/sh\nawk -F, -f "$(dirname "$0")/../sum.awk" "$1" | tee total.txt\n',
    "sum.awk": '{ sum += $2 } END { print "total", sum }',
}


def test_a_skill_with_a_script_is_used_in_the_sandbox(crew, tmp_path):
    need_sandbox()
    source, owner = str(write_tree(tmp_path / "source", INVOICES)), {"CREWLINE_OWNER_TOKEN": crew.owner_token()}
    write_tree(crew.workspace, {"bills.csv": "bolts,12\nnuts,30\n"})
    results = []

    def jim(seen):
        results.append(seen.last)
        if not seen.step:
            return call("use_skill", name="invoices")
        script = re.search(r"Run (\S+) FILE", results[1])[1]
        steps = [
            call("shell", command=f"{script} bills.csv"),
            call("shell", command=f"echo x >> {script}; mkdir {crew.home}/skills/mine"),
            call("write_file", path=script, content="x"),
        ]
        return steps[seen.step - 1] if seen.step <= len(steps) else f"[DONE] {results[2]}"

    crew.script("jim", jim)
    crew.config["agents"]["jim"]["tools"] = ["files", "shell"]
    crew.serve()
    assert "needs a terminal" in crew.cli("skill", "add", source).stderr
    assert crew.cli("skill", "add", source, **owner).stdout == "Added invoices.\n"
    crew.owner.say("/task jim total bills.csv")
    crew.tg.wait_for("is DONE", "total 42")

    system = crew.requests("jim")[0].system
    assert "- invoices: Totals invoices. Use when: bills come." in system
    assert "total.sh" not in system
    assert results[3].count("Read-only file system") == 2
    assert "outside the workspace" in results[4]
    assert (crew.home / "skills/invoices/scripts/total.sh").read_text() == INVOICES["scripts/total.sh"]
    assert (crew.workspace / "total.txt").read_text() == "total 42\n"
    assert [one["name"] for one in crew.json("skill", "list")] == ["invoices"]
    assert "Removed invoices" in crew.cli("skill", "remove", "invoices", **owner).stdout
    assert crew.json("skill", "list") == []


def test_the_lead_drafts_a_skill_from_a_tasks_steps(crew):
    def jim(seen):
        if "says:\nRemember" in seen.first:
            draft = call("add_skill", name="Price List", description="For price lists.", text="Write list.txt.")
            steps = [call("show_task", name="prices", steps=True), draft]
            return steps[seen.step] if seen.step < 2 else "It waits."
        schedule = call("add_schedule", when="every 1h", agent="clawdy", text="List.")
        return [schedule, call("use_skill", name="price-list"), f"It says: {seen.last}"][seen.step]

    crew.script("jim", jim)
    crew.script("clawdy", [call("write_file", path="list.txt", content="Bolts"), "[DONE] Listed."])
    crew.serve().owner.say("@clawdy [TASK:prices] List the prices.")
    crew.tg.wait_for("is DONE")
    crew.owner.say("Remember how you did that")
    card = crew.tg.wait_for("Add the skill price-list?", "jim wrote it", "For price lists.", "Write list.txt.")
    crew.tg.wait_for("It waits.")
    assert 'write_file {"path": "list.txt"' in crew.requests("jim")[1].last
    assert not (crew.home / "skills").exists()
    crew.owner.tap(card, "Approve")
    crew.tg.wait_for("Agents can use it now.")
    crew.owner.say("/new")
    crew.owner.say("Do the list every hour")
    crew.tg.wait_for("It says:", "Write list.txt.")
    crew.tg.wait_for("Add a schedule?", button="Approve")  # since a description is outside words


def test_a_plain_program_finds_the_skills_in_its_sandbox(crew):
    need_sandbox()
    write_tree(crew.home / "skills/invoices", INVOICES)
    follows = """file=$(grep -o '/[^ ]*/NAME/SKILL.md' | sed s/NAME/invoices/); echo "[DONE] $(tail -1 $file)" """
    crew.config["agents"] = {"plain": {"command": ["sh", "-c", follows], "sandbox": True}}
    crew.serve().owner.say("/task total it")
    crew.tg.wait_for("is DONE", "scripts/total.sh FILE")


def test_the_doctor_names_what_a_skill_lacks_and_a_backup_brings_skills_back(crew, tmp_path):
    head = f"metadata: {{x: {{os: [{sys.platform}], requires: {{bins: [nowhere]}}}}}}\n"
    root = write_tree(crew.home / "skills", {"sums/skill.md": skill_text("sums", head=head), "sums/old.sh": "x"})
    (write_tree(root / "invoices", INVOICES) / "scripts/total.sh").chmod(0o755)
    (root / "theirs").symlink_to(write_tree(crew.workspace / "theirs", {"SKILL.md": "An agent wrote this."}))
    assert "sums: It needs the program nowhere." in crew.cli("doctor").stdout
    assert crew.cli("backup", str(tmp_path / "saved.zip")).returncode == 0
    shutil.rmtree(root / "invoices")
    (root / "sums/old.sh").unlink()
    (root / "theirs").unlink()
    assert crew.cli("restore", str(tmp_path / "saved.zip"), "--replace").returncode == 0
    assert {name: (root / "invoices" / name).read_text() for name in INVOICES} == INVOICES
    assert (root / "invoices/scripts/total.sh").stat().st_mode & 0o100
    assert ((root / "sums/old.sh").exists(), (root / "theirs").exists()) == (False, False)


def test_a_skill_that_is_sent_from_the_phone_comes_with_its_whole_text(crew):
    text = skill_text("long", body="Go on. " * 500 + "The end.")
    crew.serve().owner.send_file("document", text.encode("utf-8-sig"), "SKILL.md", "/skills add")
    card = crew.tg.wait_for("Add the skill long?", "skills.txt")
    crew.tg.wait_for("The whole text of what would be added")
    crew.owner.tap(card, "Approve")
    crew.tg.wait_for("Agents can use it now.")
    assert (crew.home / "skills/long/SKILL.md").read_text("utf-8-sig") == text


def test_the_lead_has_a_sent_skill_put_on_a_card_and_calls_no_address_of_its_own(crew):
    sources = [f"{crew.models.base_url('openai-chat:x')}/set", "uploads/SKILL.md"]
    crew.script("jim", [*(call("install_skill", source=one) for one in sources), "It waits."])
    crew.serve().owner.send_file("document", skill_text("sums").encode(), "SKILL.md", "add this skill please")
    card = crew.tg.wait_for("Add the skill sums?", "Add them.")
    crew.tg.wait_for("It waits.")
    assert "Only an address in the owner's own message" in crew.requests("jim")[1].last
    assert not (crew.home / "skills").exists()
    crew.owner.tap(card, "Approve")
    crew.tg.wait_for("Agents can use it now.")
