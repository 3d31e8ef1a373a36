"""A program that speaks the Agent Client Protocol as badly as its script says, which no real one can be made to do.

Each start takes the next script from script.json: the Python to run for each method, in place of the usual answer.
"""

import json
import sys
from pathlib import Path

SESSION = "agent:main:1"


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def hear():
    line = sys.stdin.readline() or sys.exit()
    with Path("heard.jsonl").open("a") as file:
        file.write(line)
    return json.loads(line)


def answer(**result):
    send(id=asked["id"], result=result)


def fail(code, message):
    send(id=asked["id"], error={"code": code, "message": message})


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": SESSION, "update": {"sessionUpdate": kind, **fields}})


def say(text, **fields):
    update("agent_message_chunk", content={"type": "text", "text": text}, **fields)


def cost(amount, currency="USD"):
    update("usage_update", used=1, size=2, cost={"amount": amount, "currency": currency})


def end(text="", stop="end_turn", **result):
    say(text)
    answer(stopReason=stop, **result)


def request(kinds=("allow_always", "allow_once", "reject_once"), **call):
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
    params = {"sessionId": SESSION, "toolCall": {"toolCallId": "1", **call}, "options": options}
    send(id="ask", method="session/request_permission", params=params)


def ask(*kinds, **call):
    """Returns the kind of option that was chosen, or "cancelled"."""
    request(*kinds, **call)
    while (heard := hear()).get("id") != "ask":
        pass
    return heard["result"]["outcome"].get("optionId", "cancelled")


USUAL = {
    "initialize": "answer(protocolVersion=1, agentCapabilities={'sessionCapabilities': {'resume': {}}})",
    "new": "answer(sessionId=SESSION)",
    "resume": "answer()",
}

if __name__ == "__main__":
    script, *later = json.loads(Path("script.json").read_text())
    Path("script.json").write_text(json.dumps(later))
    while asked := hear():
        exec((USUAL | script).get(asked.get("method", "").removeprefix("session/"), ""))
