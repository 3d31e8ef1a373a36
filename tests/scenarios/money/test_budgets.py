"""A job uses most of its budget and never passes it, against a server that counts what it is sent."""

import itertools
import json

import pytest

from orchestrator.agents import prompts
from orchestrator.agents.providers.base import Usage
from orchestrator.store import schema as db
from tests.servers.models import Answer, call

OPUS = "anthropic:claude-opus-5-5"


def spent(crew):
    return sum(one.cost for one in crew.read(db.calls.all))


@pytest.mark.parametrize("cache", ["hits", "misses", "misses late"])
def test_opus_reads_pages_until_three_quarters_of_two_dollars_are_used(crew, cache):
    def read_on(seen):
        sizes.append(size := len(json.dumps(seen.body)) // 4)
        hit = cache == "hits" or (cache == "misses late" and len(sizes) < 28)
        cached = sizes[-2] if hit and sizes[-2] < size else 0
        usage = Usage(size, 80, cached, size - cached)
        if prompts.SUMMARISE in seen.last:
            return Answer("Nothing so far.", usage=usage)
        return Answer(calls=[call("read_file", path="long.txt", offset=next(offsets))], usage=usage)

    sizes, offsets = [0], itertools.count()
    (crew.workspace / "long.txt").write_text("many words " * 3000)
    crew.config["agents"]["jim"] = crew.agent(OPUS)
    crew.config["tasks"]["max_steps"] = 200
    crew.script("jim", read_on)
    crew.serve().owner.say("/task read it")
    crew.tg.wait_for("Work waits on the model budget", timeout=90)
    assert 1_500_000 <= spent(crew) <= 2_000_000


def test_a_last_reply_is_held_to_what_fits_and_if_that_cuts_it_the_owner_is_asked(crew):
    def answer(seen):
        room = seen.body["max_tokens"]
        return "[DONE] In full." if room == 8192 else Answer("[DONE] In", stop="truncated", usage=Usage(0, room))

    crew.config["agents"]["jim"]["price"] = {"input": 0, "output": 100}
    crew.config["budget"] = {"task": 0.5}
    crew.script("jim", answer)
    crew.serve().owner.say("/task write it")
    card = crew.tg.wait_for("Work waits", button="Raise")
    assert spent(crew) == 500_000 and crew.requests("jim")[0].body["max_tokens"] == 5000
    crew.owner.tap(card, "Raise")
    crew.tg.wait_for("In full.")
    assert crew.task("write")["blocks"] == 0
