"""Gives a real model one task in each dialect, through `crewline run`, with the tests' Telegram server as the chat.

    python -m scripts.local_model_trial [FOLDER [MODEL]]

A small model may well fail the task. What must hold is that the owner hears how it ended.
"""

import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from scripts.local_model_server import serve
from tests.servers.telegram import Message
from tests.support.crew import Crew

DIALECTS = {"anthropic": "", "openai": "/v1", "openai-chat": "/v1"}  # and where Ollama serves each
TASK = "@solo [TASK:capital] Name the capital of France."
ENDINGS = ("capital is DONE", "capital is BLOCKED and needs you")
WAIT_SECONDS = 1800


def play_the_owner(crew: Crew, card: Message) -> bool:
    """Deal with whatever else the model puts to the owner: a question, a payment or a stuck subtask."""
    if "Reply to this message to answer" in card.text:
        return bool(crew.owner.say("Use what you know, and finish the task.", reply_to=card))
    return any(crew.owner.tap(card, label) for label in card.buttons if "Deny" in label or "Cancel" in label)


def trial(model: str, base_url: str) -> str:
    """Print the log and the chat, and return how the task ended. Raises AssertionError if the owner was not told."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        crew = Crew(Path(folder) / "home", stack)
        del crew.env["ANTHROPIC_API_KEY"], crew.env["OPENAI_API_KEY"]  # a loopback server needs no key
        # One agent only, or a takeover would finish the task in another dialect.
        agent = {"model": model, "base_url": base_url, "max_tokens": 80, "price": {"input": 0, "output": 0}}
        crew.config["agents"] = {"solo": agent}
        crew.config["tasks"] |= {"max_steps": 3, "max_questions": 1, "max_subtasks": 1, "max_depth": 1}
        crew.start().owner.say(TASK)
        started, answered = time.monotonic(), set()

        def ending() -> object:
            assert crew.process.poll() is None, "crewline run exited"
            for sent in list(crew.tg.messages):
                if any(words in sent.text for words in ENDINGS):
                    return sent
                if sent not in answered and play_the_owner(crew, sent):
                    answered.add(sent)
            return None

        alert = crew.tg.wait_until(ending, WAIT_SECONDS, "a result or an alert")
        seconds, task = time.monotonic() - started, crew.task("capital")
        assert not alert.silent, "the last message made no sound"
        assert (task["state"], task["waiting_on"]) in (("DONE", None), ("BLOCKED", "owner")), f"it ended as {task}"
        assert crew.stop() == 0, "crewline run did not stop cleanly"
        return f"{task['state']} after {task['blocks']} block(s) and {seconds:.0f} s: {alert.text!r}"


def main(folder: str = ".local-model", *model: str) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so that Ollama and Crewline are stopped
    outcomes = {}
    with serve(Path(folder), *model) as (root, name):
        for dialect, path in DIALECTS.items():
            print(f"── {dialect} ──", flush=True)
            try:
                outcomes[dialect] = trial(f"{dialect}:{name}", root + path)
            except AssertionError as error:
                outcomes[dialect] = f"FAILED: {error}"
    for dialect, outcome in outcomes.items():
        print(f"{dialect}: {outcome}")
    return any(outcome.startswith("FAILED") for outcome in outcomes.values())


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
