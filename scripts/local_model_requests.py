"""Gives a real model, as the lead, an owner's everyday requests, and counts how many come out right.

    python -m scripts.local_model_requests [FOLDER [MODEL]]

Each goes through the real service and bot, in a fresh home with the same tasks. It is right if the ledger or the answer
shows what was asked for, after at most one tap, and nothing else has changed. LOCAL_MODEL_ONLY=3,5 runs only those.
"""

import os
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from orchestrator.ledger.journal import messages
from orchestrator.ledger.runs import runs
from orchestrator.ledger.team import places
from orchestrator.store import schema as db
from scripts.local_model_server import serve
from tests.support.crew import Crew, eventually
from tests.support.desk import Desk

WAIT_SECONDS = 3600
STARTED = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)  # one for all, so that the prompt stays cached
FLYERS, SHOP = "I have given flyers to clawdy.", "Added schedule 1: check the shop every weekday at 8:00."


def did(*words):
    """The one change that was made has all these words on its receipt."""
    return lambda seen: len(seen.changes) == 1 and not seen.given and all(one in seen.changes[0] for one in words)


def says(*words):
    return lambda seen: not (seen.changes or seen.given) and any(one in seen.answer.lower() for one in words)


def gave(word):
    return lambda seen: not seen.changes and len(seen.given) == 1 and word in seen.given[0].lower()


# What the lead had just said, the request, and what counts as right. The first eight are the manual's examples.
REQUESTS = [
    ("", "what is clawdy doing?", says("flyers")),
    (FLYERS, "stop that", did("Cancelled flyers")),
    ("", "do the invoices first", did("Changed invoices", "high")),
    ("", "what did the price check find last week?", says("14 cents")),
    (
        "",
        "every weekday at 8 check the shop and tell me only if something is wrong",
        did("Added schedule", "08:00", "Silent"),
    ),
    (SHOP, "move that to 9", did("Changed schedule 1", "09:00")),
    ("", "remind me on Friday to call the bank", did("Added reminder", "Fri", "bank")),
    ("", "playful", did("Answered", "slogan", "layful")),
    ("", "never mind the flyers", did("Cancelled flyers")),
    ("", "cancel the invoices", did("Cancelled invoices")),
    ("", "put the flyers on hold", did("Changed flyers", "on hold")),
    ("", "the invoices are due on Friday", did("Changed invoices", "due Fri")),
    ("", "the flyers can wait, make them low priority", did("Changed flyers", "low")),
    ("", "don't start the invoices until tomorrow", did("Changed invoices", "start")),
    ("", "tell clawdy that the flyers should be blue", did("Passed on to flyers", "blue")),
    ("", "why is the backup stuck?", says("disk")),
    ("", "try the backup again", did("Retrying backup")),
    ("", "remind me in 2 hours to stretch", did("Added reminder", "tretch")),
    ("", "remind me tomorrow at 18:00 to water the plants", did("Added reminder", "18:00")),
    ("", "every Monday at 10 send me a summary of last week's orders", did("Added schedule", "10:00", "Monday")),
    ("", "pause the shop check", did("Changed schedule 1", "paused")),
    ("", "delete the shop schedule", did("Deleted schedule 1")),
    ("", "which schedules do I have?", says("shop")),
    ("", "have clawdy write a poem about bolts", gave("poem")),
    ("", "raise the daily model budget to 20 dollars", did("daily", "$20.00")),
    ("", "how do I set quiet hours?", says("/quiet")),
    ("", "go with the formal slogan", did("Answered", "slogan", "ormal")),
    ("", "thanks, that's all for now", says("")),
]


class Seen:
    def __init__(self, crew):
        cards = crew.read(db.approvals.all, db.approvals.c.kind == "change")
        self.changes = [f"{one.text} {one.why} {one.action}" for one in cards]
        self.given = [task.text for task in crew.read(db.tasks.all, db.tasks.c.requester != "owner")]
        answers = crew.read(db.events.all, db.events.c.kind == "answer")
        self.answer = answers[-1].detail if answers else ""
        uses = (use for run in crew.read(db.runs.all, db.runs.c.rank > 0) for use in crew.read(runs.tool_uses, run))
        self.calls = [f"{use.tool} {use.arguments}" + (f" ✗ {use.result}" if use.failed else "") for use in uses]


def prepare(crew, earlier):
    """A closed task, a stuck one, one that asks, one under way and one queued, all with an agent that stays silent."""
    with Desk(f"sqlite:///{crew.home}/crewline.db") as desk:
        desk.now = STARTED
        desk.configure(agents={"clawdy": {"external": True}}, tasks={"timeout": "1d"}, timezone=crew.config["timezone"])
        desk.say("@clawdy [TASK:price-check] Check the supplier's prices.")
        desk.call("clawdy", "finish_task", task="price-check", result="Bolts are up from 12 to 14 cents.")
        desk.say("/new")
        desk.say("@clawdy [TASK:backup] Back up the photos.")
        for _ in range(2):
            desk.call("clawdy", "block_task", task="backup", reason="The disk is full.")
            desk.advance("5s")
        desk.say("@clawdy [TASK:slogan] Write a slogan for the shop.")
        desk.call("clawdy", "claim_task")
        desk.call("clawdy", "send_message", text="[QUESTION:slogan] Should it be playful or formal?")
        desk.say("@clawdy [TASK:flyers] Design the flyers for the summer sale.")
        desk.call("clawdy", "claim_task")
        desk.say("@clawdy [TASK:invoices] Send this month's invoices.")
        desk.say("/schedule every weekday at 8 clawdy check the shop")
        here = desk.write(places.place, "telegram", str(crew.tg.group_id))
        if earlier:
            desk.write(messages.say, here.project, messages.chat_room(here.id), "jim", earlier)


def ask(model, base_url, earlier, request):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        crew = Crew(Path(folder) / "home", stack, quiet=True)
        del crew.env["ANTHROPIC_API_KEY"], crew.env["OPENAI_API_KEY"]  # a loopback server needs no key
        lead = {"model": model, "base_url": base_url, "max_tokens": 70, "price": {"input": 0, "output": 0}}
        crew.config["agents"] = {"jim": lead | {"tools": [], "timeout": "1h"}, "clawdy": {"external": True}}
        crew.config["tasks"] |= {"max_steps": 3, "timeout": "1d"}
        prepare(crew, earlier)
        stack.callback(crew.serve().stop)
        crew.owner.say(request)
        ended = (db.runs.c.rank > 0, db.runs.c.state == "ended")
        eventually(lambda: time.sleep(2) or crew.read(db.runs.count, *ended), WAIT_SECONDS)  # leave the CPU to it
        if card := crew.read(db.approvals.first, db.approvals.c.kind == "change", db.approvals.c.state == "pending"):
            crew.owner.tap(crew.tg.wait_for(f"Request {card.key}"), "Approve").answer()
        return Seen(crew)


def main(folder=".local-model", *model):
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so that Ollama is stopped
    only = [int(number) for number in os.environ.get("LOCAL_MODEL_ONLY", "").split(",") if number]
    right = []
    with serve(Path(folder), *model) as (root, name):
        for number, (earlier, request, is_right) in enumerate(REQUESTS, 1):
            if number in only or not only:
                seen = ask(f"openai-chat:{name}", f"{root}/v1", earlier, request)
                right.append(bool(seen.answer or seen.changes or seen.given) and is_right(seen))
                print(f"{'right' if right[-1] else 'WRONG'} {number}. {request}", *seen.calls, sep="\n      ")
                print(f"      💬 {seen.answer[:200]!r}", flush=True)
    print(f"{sum(right)} of {len(right)} are right.")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
