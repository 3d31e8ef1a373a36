"""The work of a storm: what the owner asks for, what the models answer, and how the owner decides."""

import re
import time
from collections import deque

from tests.servers.models import call

AMOUNTS = {"small": "5.00", "peer": "30.00", "large": "100.00"}
KINDS = ("plain", "plain", "tool", "parent", "stubborn", *AMOUNTS)
PAYING_SECONDS = 0.1
# It has no idempotency of its own. On request it kills its caller, at the worst moment.
PAY = f"""\
order=$(cat); sleep {PAYING_SECONDS}; echo "$order" >> payments.jsonl
rm kill-the-payer 2>/dev/null && kill -9 $PPID
sleep {PAYING_SECONDS}
"""


class Models:
    """Each task's name says what kind it is. `troubles` come in place of the next answers, and `outage` of all."""

    def __init__(self):
        self.troubles, self.gates, self.outage = deque(), {}, None

    def __call__(self, seen):
        name = found[1] if (found := re.match(r"\[TASK:([^\]]+)\]", seen.first)) else ""
        if outage := self.outage:
            return outage
        if gate := self.gates.get(name):
            gate.wait(60)
        if self.troubles and (name.startswith("frozen") or not callable(self.troubles[0])):
            trouble = self.troubles.popleft()
            return trouble(seen, name) if callable(trouble) else trouble
        time.sleep(0.1)
        kind = name.partition("-")[0]
        if not name:
            return "APPROVED: It is fair." if "verdict" in seen.first else "[RETRY] Once more."
        if kind == "stubborn" and seen.dialect == "anthropic" and "take it over" not in seen.text:
            return "[BLOCKED] The site is down."
        if kind in AMOUNTS and not seen.step:
            return call("spend", amount=AMOUNTS[kind], payee=name, purpose="supplies")
        if kind == "tool" and not seen.step:
            return call("write_file", path=f"{name}.txt", content=name)
        if kind == "parent" and "[DONE:part" not in seen.text and " is DONE" not in seen.text:
            part = call("delegate", agent="clawdy", text="Do a part.", name=name.replace("parent", "part"))
            return "I wait for it." if seen.step else part
        return f"[DONE] {result_of(name)}"


def result_of(name):
    return f"Result of {name}."


class Owner:
    """Approves what is asked for the first time, and looks at the bank before any other decision about money."""

    def __init__(self, crew, random):
        self._crew, self._random, self._seen = crew, random, {}
        self.given, self.approved, self.taps = [], set(), 0

    def give(self, kind=None):
        self.given.append(name := f"{kind or self._random.choice(KINDS)}-{len(self.given) + 1}")
        self._crew.owner.say(f"@{self._random.choice(['jim', 'clawdy'])} [TASK:{name}] Do this job.")
        return name

    def decide(self):
        for card in list(self._crew.tg.messages):
            if not (labels := [one for one in card.buttons if one not in ("Stop", "Details", "Pause", "Delete")]):
                continue
            # A payment that has lost its caller still ends by itself. A tap that goes unanswered is made again.
            due = self._seen.setdefault((card.id, len(card.versions)), time.monotonic() + 10 * PAYING_SECONDS)
            if time.monotonic() >= due and (label := self._choice(card, labels)):
                self._seen[card.id, len(card.versions)] = time.monotonic() + 10
                self.taps += 1
                try:
                    self._crew.owner.tap(card, label)
                except AssertionError:  # it was edited just now
                    continue

    def _choice(self, card, labels):
        payee = found[1] if (found := re.search("Payee: “(.*)”", card.text)) else ""
        paid = any(payment["payee"] == payee for payment in self._crew.payments)
        if "It was paid" in labels:
            return "It was paid" if any(one["id"] in card.text for one in self._crew.payments) else "It was not paid"
        if "Deny" in labels and "Possible duplicate" in card.text and paid:
            return "Deny"
        self.approved |= {payee} if "Deny" in labels else set()
        return "Approve" if "Deny" in labels else next((one for one in labels if one in ("Retry", "Resume")), None)
