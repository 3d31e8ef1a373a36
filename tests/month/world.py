"""What surrounds Crewline in the month: the providers, and the owner's phone."""

import random
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from json import dumps

import httpx2

from orchestrator.agents.providers import failures
from orchestrator.agents.providers.base import Reply, Said, ToolCall, Usage
from orchestrator.agents.providers.endpoint import find_endpoint
from orchestrator.chat.card import Card
from orchestrator.chat.courier import Outlet
from orchestrator.ledger.runs import outages
from orchestrator.store.schema import Outgoing
from tests.month.plan import AMOUNTS

ASKED_WAIT = 30
REFUSALS = {
    "overloaded": (529, "Overloaded", {}),
    "limited": (429, "Slow down.", {"retry-after": str(ASKED_WAIT)}),
    "broken": (500, "Internal error.", {}),
    "empty": (400, "Your credit balance is too low.", {}),
    "revoked": (401, "Invalid key.", {}),
}


@dataclass(frozen=True)
class Call:
    at: datetime
    provider: str
    idle: bool  # no task was open, and the owner awaited no answer
    failed: bool


class Provider:
    """Stands in for a dialect and its server. Its errors are read by the real `failures`."""

    def __init__(self, month, name, agent, settings):
        self._month, self._agent, self._endpoint = month, name, find_endpoint(name, agent, settings)
        self._address = outages.route_of(agent).address

    async def complete(self, request):
        month, provider = self._month, self._address
        trouble = next(
            (one.kind for one in month.plan.incidents if one.provider == provider and one.is_on(month.now)), ""
        )
        if self._endpoint.key in month.revoked_keys:
            trouble = "revoked"
        month.calls.append(Call(month.now, provider, month.is_idle(), bool(trouble)))
        if trouble == "unreachable":
            raise failures.broken(self._endpoint, httpx2.ConnectError("Connection refused"))
        if trouble == "cut":
            raise failures.broken(self._endpoint, httpx2.ReadError("Connection reset"))
        if trouble:
            status, message, headers = REFUSALS[trouble]
            response = httpx2.Response(status, headers=headers, json={"error": {"message": message}})
            raise failures.refused(self._endpoint, response)
        said = "\n".join(turn.text for turn in request.turns)
        await month.sleep(timedelta(seconds=random.Random(said).randint(2, 8)))
        answer = self._answer(request.turns, said)
        text, calls = ("", (answer,)) if isinstance(answer, ToolCall) else (answer, ())
        usage = Usage(input=(len(request.system) + len(said)) // 4 + 200 * len(request.tools), output=300)
        return Reply(text, calls, usage=usage, model=self._endpoint.label)

    async def close(self):
        pass

    def _answer(self, turns, said):
        opening, is_first = turns[0].text, all(isinstance(turn, Said) for turn in turns)
        if not (found := re.match(r"\[TASK:([^\]]+)\]", opening)):
            if "The owner says:" in opening:
                self._month.questions -= 1
            if "[RETRY:" in opening and "It is blocked" in opening:
                return "[RETRY] Once more."
            return "APPROVED: It is fair." if "APPROVED" in opening else "All is well."
        name, kind = found[1], found[1].partition("-")[0]
        if kind == "hopeless" or (kind == "stubborn" and "[BLOCKED:" not in opening):
            return "[BLOCKED] The site is down."
        if kind in AMOUNTS and is_first and name not in self._month.payees():
            return _call("spend", amount=AMOUNTS[kind], payee=name, purpose="supplies")
        if kind == "tool" and is_first:
            return _call("write_file", path="notes.txt", content=name)
        if kind == "parent" and "[DONE:part" not in said and " is DONE" not in said:
            if is_first and "part-" not in opening:
                helper = "clawdy" if self._agent != "clawdy" else "jim"
                return _call("delegate", agent=helper, text="Do a part.", name=name.replace("parent", "part"))
            return "I wait for it."
        return "[DONE] Nothing to report." if "shop is up" in opening else f"[DONE] Result of {name}. " + "Words. " * 60


def _call(tool, /, **arguments):
    return ToolCall("call_1", tool, dumps(arguments))


@dataclass
class Message:
    at: datetime
    row: Outgoing
    rang: bool
    first: Card
    card: Card  # as it reads now


class Phone(Outlet):
    """A chat that takes everything at once. An edit makes no sound."""

    name, paced = "phone", True

    def __init__(self, month):
        self._month, self.messages, self.edits = month, [], 0

    def address(self, tx, place):
        return "home", ""

    def split(self, parcel, card):
        return [(card, str(hash((card.title, card.text, card.prose, card.buttons))))]

    async def put(self, parcel, card, post):
        if post:
            self.messages[int(post.message)].card = card
            self.edits += 1
            return post.message
        self.messages.append(Message(self._month.now, parcel.row, not card.silent, card, card))
        return str(len(self.messages) - 1)
