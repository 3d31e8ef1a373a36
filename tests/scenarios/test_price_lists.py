"""A real job: real files, a real sandboxed command, a real MCP server and a second agent's check."""

import sys
from pathlib import Path

from tests.servers.models import Answer, call
from tests.support.bench import need_sandbox

LISTS = {"acme": "bolts,12\nnuts,8\n", "zenith": "bolts,11\nnuts,10\n", "north": "bolts,14\nnuts,5\n"}
TOTALS = "for list in acme north zenith; do awk -F, -v l=$list '{s+=$2} END {print l \",\" s}' $list.csv; done"


def test_compare_three_price_lists_have_the_sums_checked_and_send_the_table(crew):
    need_sandbox()
    for name, rows in LISTS.items():
        (crew.workspace / f"{name}.csv").write_text(rows)

    def jim(seen):
        if "The owner says" in seen.first:
            order = call("delegate", agent="jim", text="Compare the lists.", name="compare", reviewer="clawdy")
            return "I am on it." if seen.step else order
        if "failed the check" not in seen.first:  # the first attempt adds up in its head, and gets it wrong
            wrong = call("write_file", path="table.csv", content="acme,20\nnorth,18\nzenith,21\n")
            return "[DONE:compare] See table.csv." if seen.step else wrong
        return [
            Answer(calls=[call("shell", command=f"({TOTALS}) > table.csv"), call("shop__price", item="bolts")]),
            call("send_file", path="table.csv", caption=f"Totals. The shop has {seen.last.splitlines()[-1]}"),
            "[DONE:compare] North is the cheapest.",
        ][seen.step]

    def clawdy(seen):
        if not seen.step:
            return call("shell", command=f"({TOTALS}) | diff - table.csv && echo same")
        return "APPROVED: the sums hold." if "same" in seen.last else f"REFUSED: {seen.last}"

    crew.script("jim", jim)
    crew.script("clawdy", clawdy)
    crew.config["mcp"] = {"shop": {"command": [sys.executable, str(Path(__file__).parents[1] / "servers/shop.py")]}}
    crew.config["agents"]["jim"]["tools"] = ["files", "shell", "shop"]
    crew.serve().owner.say("compare these three price lists, have clawdy check the sums, and send me the table")
    crew.tg.wait_for("compare is BLOCKED", "north,19")
    crew.tg.wait_for("compare is DONE (jim, checked by clawdy)", "North is the cheapest.")
    crew.tg.wait_for("The shop has bolts: 0.12")
    (table,) = (message for message in crew.tg.messages if message.document)
    assert (table.file_name, table.document) == ("table.csv", b"acme,20\nnorth,19\nzenith,21\n")
    assert (crew.models.refusals, crew.tg.refusals) == ([], [])


def test_an_agent_proposes_a_schedule_and_the_owner_approves_it(crew):
    proposal = call("propose_schedule", when="every weekday at 9am", agent="clawdy", text="Check the prices.")
    crew.script("jim", lambda seen: seen.last if seen.step else proposal)
    crew.serve().owner.say("keep an eye on the prices")
    card = crew.tg.wait_for("Add a schedule", "09:00", "Check the prices.", button="Approve")
    assert crew.json("schedule", "list") == []
    crew.owner.tap(card, "Approve")
    crew.tg.wait_for("It is schedule 1.")
    assert crew.cli("schedule", "pause", "1").stdout == "Schedule 1 is paused.\n"
    (listed,) = crew.json("schedule", "list")
    assert (listed["when"], listed["agent"], listed["paused"]) == ("0 9 * * 1-5", "clawdy", True)


def test_a_members_proposal_waits_for_an_owner_and_holds_up_no_other_turn(crew):
    proposal = call("propose_schedule", when="every 2h", agent="clawdy", text="Check the prices.")
    crew.config["telegram"]["members"] = [crew.tg.member.id]
    crew.script("jim", [proposal, "Good morning.", "Then I will not."])
    crew.serve().tg.member.say("keep an eye on the prices")
    card = crew.tg.wait_for("Add a schedule", button="Approve")
    crew.tg.member.tap(card, "Approve")
    crew.owner.say("hello")
    crew.tg.wait_for("Good morning.")
    crew.owner.tap(card, "Deny")
    crew.tg.wait_for("Then I will not.")
    assert crew.json("schedule", "list") == []
