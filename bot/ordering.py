"""Decides when each stored update is handled.

That is in order, except that a file keeps only its sender's later words waiting, that a long text waits a moment for
its rest, and that an owner's order to stop passes whatever it has no bearing on. Such an order is handled in the
transaction that stores it, so nothing starts in between and no kill can part the two.

This module only glances at an update. Whether it counts, and what it does, is up to `handle` alone.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import takewhile
from typing import Any

from telegram import Bot, Message

from bot import joining, texts
from bot.chats import FRONTEND, Chats
from orchestrator.ledger.journal import faults, outbox, updates
from orchestrator.ledger.runs import approvals
from orchestrator.ledger.upkeep import switches
from orchestrator.ledger.work import tasks
from orchestrator.protocol import tags
from orchestrator.protocol.errors import CrewlineError
from orchestrator.store import schema as db
from orchestrator.store.schema import Task, Update
from orchestrator.store.states import ApprovalKind, TaskState
from orchestrator.store.tx import Tx

BACKLOG = 2000  # beyond it, storing waits for handling, which bounds the transaction of an order to stop
COMMAND = re.compile(r"\s*(?:@\w+[,:]?\s*)?/(\w+)(?:@\w+)?:?(?!\S)\s*(\S*)")
STOP_TAP = re.compile(r"task:(\d{1,18}):\d+:(?:stop|cancel)|approval:(\w+):no|stuck:[\d:]+:cancel", re.ASCII)
BRAKES = ("pause", "readonly")
SETTING_THE_SCENE = (*BRAKES, "resume", "project", "start")  # what a switch means depends on these

Line = tuple[int, int | None, int]  # one person, in one chat and topic


@dataclass(frozen=True)
class Glance:
    """An update, read without parsing it."""

    stored: Update
    message: dict[str, Any]  # empty for a tap or an edit
    text: str
    command: str
    argument: str

    @classmethod
    def at(cls, stored: Update) -> "Glance":
        message = stored.body.get("message") or {}
        text = str(message.get("text") or message.get("caption") or _rich_text(message))
        is_own = not any(map(message.get, ("forward_origin", "via_bot", "sender_chat")))
        found = COMMAND.match(text) if is_own else None
        return cls(stored, message, text, found[1].lower() if found else "", found[2] if found else "")

    @property
    def tap(self) -> dict[str, Any]:
        return self.stored.body.get("callback_query") or {}

    @property
    def sender(self) -> int | None:
        return ((self.message or self.tap).get("from") or {}).get("id")

    @property
    def stop_tap(self) -> re.Match[str] | None:
        return STOP_TAP.fullmatch(str(self.tap.get("data")))

    @property
    def answered(self) -> int | None:
        return joining.answered(self.message)

    @property
    def may_give_task(self) -> bool:
        return self.command in ("task", "debate") or "[" in self.text

    @property
    def moves_chat(self) -> bool:
        return any(key.startswith(("migrate_", "new_chat_members", "group_chat_created")) for key in self.message)


@dataclass
class Progress:
    answers: list[tuple[Update, str]] = field(default_factory=list)  # for taps and strangers
    files: list[Update] = field(default_factory=list)  # those that are first in their lines, and are to be fetched
    unfinished: bool = False
    expects_more: bool = False  # a long text waits for its rest


class Queue:
    def __init__(
        self,
        bot: Bot,
        source: str,
        chats: Chats,
        handle: Callable[[Tx, Update], str | None],
        obey_caption: Callable[[Tx, Update], None],
        cleaned: Callable[[Any], Any],
    ) -> None:
        self._bot, self._source, self._chats = bot, source, chats
        self._handle, self._obey_caption, self._cleaned = handle, obey_caption, cleaned
        self._heard_at: datetime | None = None  # when a poll last gave all that Telegram had
        self._may_join = True  # a long text may be unhandled, as one may be from before a restart

    def receive(self, tx: Tx, received: Mapping[str, dict[str, Any]]) -> Progress:
        """Store updates, and act at once on an owner's orders to stop."""
        progress, c = Progress(), db.updates.c
        new, self._heard_at = updates.store(tx, self._source, received), tx.now
        if self._may_join or any(map(joining.may_go_on, new)):
            self._may_join = any(map(joining.may_go_on, self._stored(tx)))  # before the join, which may be undone
            faults.contained(tx, "Joining a long message", lambda: joining.join(tx, self._stored(tx), self._cleaned))
            progress.expects_more = any(joining.awaits_rest(stored, tx.now) for stored in self._stored(tx))
        for stored in new:
            what = f"Hurrying your message or tap (update {stored.key})"
            progress.answers += faults.contained(tx, what, partial(self._hurry, tx, stored)) or []
        if (excess := db.updates.count(tx, ~c.handled, c.source == self._source) - BACKLOG) > 0:
            progress.answers += self.work_off(tx, most=excess).answers
        return progress

    def work_off(self, tx: Tx, *, most: int | None = None, until: int | None = None) -> Progress:
        """Handle, in order, all that waits for no file: at most so many updates, or up to the one with this id."""
        progress, handled = Progress(), 0
        lines: set[Line] = set()
        held: list[Glance] = []
        for one in self._unhandled(tx):
            if handled == most or (until is not None and one.stored.id > until):
                progress.unfinished = True
                break
            if line := self._line_to_wait_in(tx, one, lines):
                if line not in lines:
                    progress.files.append(one.stored)
                lines.add(line)
                held.append(one)
            elif joining.awaits_rest(one.stored, self._heard_at) or (held and self._waits(tx, one, held)):
                held.append(one)
            else:
                progress.answers += self._pass(tx, one, held)
                handled += 1
        return progress

    def album(self, tx: Tx, first: Update) -> list[Update]:
        """This update and those whose files came with it. Empty if it has been handled."""
        if db.updates.get(tx, first.id).handled:
            return []
        if not (group := (one := Glance.at(first)).message.get("media_group_id")):
            return [first]
        same = (other for other in self._unhandled(tx) if other.message.get("media_group_id") == group)
        return [other.stored for other in same if other.sender == one.sender]

    def _unhandled(self, tx: Tx) -> Iterator[Glance]:
        return map(Glance.at, self._stored(tx))

    def _stored(self, tx: Tx) -> Iterator[Update]:
        after = 0
        while page := updates.unhandled(tx, self._source, after):
            yield from page
            after = page[-1].id

    def _ahead_of(self, tx: Tx, one: Glance) -> list[Glance]:
        return list(takewhile(lambda other: other.stored.id < one.stored.id, self._unhandled(tx)))

    def _is_urgent(self, tx: Tx, one: Glance) -> bool:
        stops = one.command in BRAKES or (one.command == "cancel" and "caption" not in one.message) or one.stop_tap
        return bool(stops) and one.sender in self._chats.owners(tx)

    def _hurry(self, tx: Tx, stored: Update) -> list[tuple[Update, str]]:
        """Handle an order to stop, after all that it must follow."""
        if not self._is_urgent(tx, one := Glance.at(stored)):
            return []
        ahead, answers = self._ahead_of(tx, one), []
        if one.command in BRAKES:
            earlier = [other for other in ahead if other.command in SETTING_THE_SCENE or other.moves_chat]
        else:
            names = self._names_at_stake(tx, one)
            earlier = [other for other in ahead if names is None or _bears_on(other, names)]
        if earlier:
            answers = self.work_off(tx, until=earlier[-1].stored.id).answers
            ahead = self._ahead_of(tx, one)
        return answers if self._waits(tx, one, ahead) else answers + self._pass(tx, one, ahead)

    def _waits(self, tx: Tx, one: Glance, held: Sequence[Glance]) -> bool:
        """Whether an order to stop may be about a task that a message behind a file has yet to give.

        Nothing but a switch passes such an order.
        """
        if one.command in SETTING_THE_SCENE:
            return False
        if any(self._is_urgent(tx, other) for other in held):
            return True
        if not self._is_urgent(tx, one):
            return False
        if (names := self._names_at_stake(tx, one)) is None:
            return one.command == "cancel" and any(other.may_give_task or other.answered for other in held)
        return any(_may_name(other, names) for other in held)

    def _names_at_stake(self, tx: Tx, one: Glance) -> set[str] | None:
        """The first word of each name that a cancel, Stop or Deny may set free. None if that cannot be told."""
        task = None
        with suppress(CrewlineError):
            task = self._target(tx, one)
        if task is None or not task.is_open:
            return None
        c = db.tasks.c
        job = db.tasks.all(tx, tasks.OPEN, (c.id == task.root) | (c.root_id == task.root))
        return {member.name.partition("-")[0] for member in job}

    def _target(self, tx: Tx, one: Glance) -> Task | None:
        if (tap := one.stop_tap) and tap[2]:
            request = approvals.by_key(tx, tap[2])
            task_id = None if request.kind == ApprovalKind.BUDGET else request.task_id
            return db.tasks.get(tx, task_id) if task_id else None
        if tap:
            return db.tasks.first(tx, db.tasks.c.id == int(tap[1] or 0))
        if not one.argument:
            return _replied_task(tx, one)
        message = self._parsed(one)
        return tasks.find(tx, self._chats.project(tx, message.chat, message), one.argument) if message else None

    def _pass(self, tx: Tx, one: Glance, passed: Sequence[Glance]) -> list[tuple[Update, str]]:
        """Handle an update, and leave on those that it passes what they need to keep their meaning."""
        read_only = switches.read_only_projects(tx) if passed else []
        replies = [(other, _replied_task(tx, other)) for other in passed if not (other.command or other.may_give_task)]
        answer = None
        if "caption" in one.message and self._is_urgent(tx, one):
            self._obey_caption(tx, one.stored)
        else:
            answer = self._handle(tx, one.stored)
        if passed and switches.read_only_projects(tx) != read_only:
            updates.note_switch(tx, one.stored, read_only)
        for other, task in replies:
            if task and task.is_open and db.tasks.get(tx, task.id).state is TaskState.CANCELLED:
                updates.note_moot(tx, other.stored)
        return [(one.stored, answer)] if answer else []

    def _line_to_wait_in(self, tx: Tx, one: Glance, lines: set[Line]) -> Line | None:
        """The line that an update must wait in, if any: a file until it is fetched, and its sender's next words."""
        if not one.message or ("text" in one.message and not lines):
            return None
        message = self._parsed(one)
        if message is None or message.from_user is None or message.sender_chat:
            return None
        line = (message.chat.id, message.message_thread_id if message.is_topic_message else None, message.from_user.id)
        if message.effective_attachment:
            welcome = self._chats.is_ours(tx, message.chat) and self._chats.sender(message.from_user, tx)
            return line if welcome else None
        if line not in lines or one.command not in ("", "task") or not one.text:
            return None
        only_grants = {tag.kind for tag in tags.parse(one.text).tags} == {tags.Kind.AUTHORIZED}
        return None if only_grants and one.answered else line  # a yes on a card keeps its place before a Deny

    def _parsed(self, one: Glance) -> Message | None:
        try:
            return Message.de_json(one.message, self._bot)
        except Exception:  # the handler will report it as unreadable
            return None


def _rich_text(message: dict[str, Any]) -> str:
    try:
        return texts.rich(message.get("rich_message"))
    except Exception:  # the handler will report it as unreadable
        return ""


def _replied_task(tx: Tx, one: Glance) -> Task | None:
    chat = (one.message.get("chat") or {}).get("id")
    row = outbox.behind(tx, FRONTEND, str(chat), str(one.answered)) if one.answered else None
    return db.tasks.get(tx, row.task_id) if row and row.task_id else None


def _may_name(one: Glance, names: set[str]) -> bool:
    """Whether a message may give a task that comes after one of these, or would take its name."""
    return one.may_give_task and any(name in one.text.casefold() or name in tags.slug(one.text) for name in names)


def _bears_on(one: Glance, names: set[str]) -> bool:
    """Whether a message may mean something else once these tasks are cancelled, or their request is denied."""
    is_ordinary = one.command in ("", "task", "help") and not ("[" in one.text or "after=" in one.text.lower())
    return bool(one.tap or one.answered or one.moves_chat) or not is_ordinary or _may_name(one, names)
