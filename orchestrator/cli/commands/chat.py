"""`crewline chat …`. It uses argparse, which loads faster than Typer, and exit code 2 means a timeout here."""

import json
import math
import os
import sys
import time
from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from typing import Any, NoReturn

from orchestrator.cli.client import Client, connect
from orchestrator.gateways.operations.base import MAX_WAIT
from orchestrator.gateways.operations.messages import Member, Message
from orchestrator.ledger.journal import mail
from orchestrator.ledger.outside import incoming
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import decode, visible

DEFAULT_TIMEOUT = 300


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CrewlineError(f"{self.prog}: {message}\n{self.format_usage().strip()}")


def run(arguments: list[str]) -> int:
    given = _parser().parse_args(_attached(arguments))
    try:
        code: int = given.command(connect(), given) or 0
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # what was not printed stays unread
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return code


def _attached(arguments: list[str]) -> list[str]:
    """Join -m to its message, whose first dash argparse would take for an option."""
    for at, word in enumerate(arguments[:-1]):
        if word in ("-m", "--message"):
            return [*arguments[:at], f"--message={arguments[at + 1]}", *arguments[at + 2 :]]
    return arguments


def _parser() -> ArgumentParser:
    parser = _Parser(prog="crewline chat", description="Rooms for agents. AGENT_CHAT_NAME says who you are.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Any, *flags: str, room: bool = True) -> ArgumentParser:
        one = commands.add_parser(function.__name__.strip("_"), help=function.__doc__, description=function.__doc__)
        one.set_defaults(command=function)
        if room:
            one.add_argument("room")
        for flag in flags:
            one.add_argument(flag, action="store_true")
        return one

    command(_join, "--history").add_argument("--role", default="")
    say = command(_say)
    say.add_argument("-m", "--message", help="by default, standard input")
    say.add_argument("--to", default="", help="only that agent and the owner see it")
    say.add_argument("--reply-to", type=int, metavar="ID")
    say.add_argument("--type", choices=("question", "answer", "status", "done"), default="")
    command(_read, "--peek", "--all", "--mine", "--json")
    wait = command(_wait, "--mine", "--json")
    wait.add_argument("--timeout", type=float, default=DEFAULT_TIMEOUT, metavar="SECONDS")
    wait.add_argument("--from", dest="sender", default="", metavar="NAME", help="what others say stays unread")
    wait.add_argument("--timeout-exit", type=int, default=2, metavar="CODE")
    command(_who, "--json")
    command(_log, "--json").add_argument("--tail", type=int, metavar="N")
    command(_leave).add_argument("-m", "--message", default="")
    command(_rooms, "--json", room=False)
    command(_clean, room=False).add_argument("room", nargs="?", default="")
    return parser


def _join(client: Client, given: Namespace) -> None:
    """Join a room, which is made if need be."""
    members = client.call("join_room", room=given.room, role=given.role, history=given.history)["members"]
    print(f"Joined {given.room}. Here now:")
    _print_members(members)


def _say(client: Client, given: Namespace) -> None:
    """Say something. Tags in it act on tasks."""
    text = _standard_input() if given.message is None else os.fsencode(given.message).decode(errors="replace")
    sent = client.call(
        "send_message", text=text, room=given.room, to=given.to, type=given.type, reply_to=given.reply_to
    )
    print(_line(sent["message"]))
    for problem in sent["problems"]:
        print(problem, file=sys.stderr)


def _standard_input() -> str:
    data = sys.stdin.buffer.read(4 * incoming.MAX_MESSAGE + 8) if sys.stdin else b""
    if (text := decode(data)) is None:
        raise CrewlineError("Standard input is not text. Send it as UTF-8.")
    return text


def _read(client: Client, given: Namespace) -> None:
    """Print what is new for you."""
    _deliver(client, given, {"mine": given.mine or given.all, "after": 0 if given.all else None}, mark=not given.peek)


def _wait(client: Client, given: Namespace) -> int:
    """Block until something is new for you, and print it. Exits with 2 on a timeout."""
    if math.isnan(given.timeout) or given.timeout < 0 or not 0 <= given.timeout_exit <= 255:
        raise CrewlineError("--timeout is seconds, zero or more, and --timeout-exit is 0 to 255.")
    end, wanted = time.monotonic() + given.timeout, {"mine": given.mine, "sender": given.sender}
    while True:
        wait = min(max(end - time.monotonic(), 0.001), MAX_WAIT)
        page = client.call("read_messages", room=given.room, peek=True, wait=wait, **wanted)
        if page["messages"]:
            _deliver(client, given, wanted, mark=True, page=page)
            return 0
        if time.monotonic() >= end:
            print("[]" if given.json else "Nothing came in time.", file=sys.stdout if given.json else sys.stderr)
            return int(given.timeout_exit)


def _deliver(client: Client, given: Namespace, wanted: dict[str, Any], *, mark: bool, page: Any = None) -> None:
    """Print messages and only then mark them as read, so that a reader that is killed loses none."""
    page = page or client.call("read_messages", room=given.room, peek=True, **wanted)
    found = page["messages"]
    while page["more"] and (wanted.get("after") is not None or not mark):  # else the rest comes with the next call
        page = client.call("read_messages", room=given.room, peek=True, **{**wanted, "after": found[-1]["id"]})
        found += page["messages"]
    _print_messages(found, given)
    sys.stdout.flush()
    if found and mark:
        client.call("mark_read", through=found[-1]["id"], room=given.room, sender=wanted.get("sender", ""))
    if page["more"]:
        print("There is more. Read again.", file=sys.stderr)


def _who(client: Client, given: Namespace) -> None:
    """List who is in a room."""
    members = client.call("room_members", room=given.room)["members"]
    print(json.dumps(members)) if given.json else _print_members(members)


def _log(client: Client, given: Namespace) -> None:
    """Print a room's transcript."""
    if given.tail is not None and given.tail < 0:
        raise CrewlineError("--tail is a number of messages, zero or more.")
    found: list[Message] = []
    while (left := mail.PAGE if given.tail is None else given.tail - len(found)) > 0:
        before = found[0]["id"] if found else None
        page = client.call("room_log", room=given.room, before=before, tail=min(left, mail.PAGE))
        found[:0] = page["messages"]
        if not page["more"]:
            break
    _print_messages(found, given)


def _leave(client: Client, given: Namespace) -> None:
    """Leave a room."""
    client.call("leave_room", room=given.room, text=given.message)
    print(f"Left {given.room}.")


def _rooms(client: Client, given: Namespace) -> None:
    """List the rooms."""
    rooms = client.call("list_rooms")["rooms"]
    lines = [f"{room['name']}: {', '.join(room['members']) or 'empty'}" for room in rooms]
    print(json.dumps(rooms) if given.json else "\n".join(lines) or "No rooms yet.")


def _clean(client: Client, given: Namespace) -> None:
    """Remove a room, or all of them. Tasks and the audit trail stay."""
    cleaned = [room["name"] for room in client.call("clean_rooms", room=given.room)["rooms"]]
    print(f"Cleaned: {', '.join(cleaned) or 'nothing'}.")


def _print_members(members: list[Member]) -> None:
    for one in members:
        idle = one["idle_seconds"]
        ago = f"{idle}s" if idle < 120 else f"{idle // 60}m" if idle < 7200 else f"{idle // 3600}h"
        role = f" ({one['role']})" if one["role"] else ""
        print(f"{one['name']}{role}, last seen {ago} ago")


def _print_messages(messages: list[Message], given: Namespace) -> None:
    if given.json or messages:
        print(json.dumps(messages) if given.json else "\n".join(map(_line, messages)))


def _line(message: Message) -> str:
    """Write a message out. Further lines are indented, so that no text passes for another's message."""
    moment = datetime.fromtimestamp(message["ts"], UTC).astimezone()
    marks = [] if message["type"] == "message" else [message["type"]]
    marks += [f"re #{message['reply_to']}"] if message["reply_to"] else []
    head = f"#{message['id']} {moment:%H:%M:%S} {message['from']}" + (f" -> {message['to']}" if message["to"] else "")
    text = "\n  ".join("\t".join(map(visible, line.split("\t"))) for line in message["text"].splitlines())
    return head + (f" ({', '.join(marks)})" if marks else "") + f": {text}"
