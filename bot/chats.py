"""Which chats Crewline listens to, and who is an owner there. Configured ids win over those from pairing."""

from telegram import Chat, Message, User

from orchestrator.ledger.journal import events, outbox
from orchestrator.ledger.team import places, projects
from orchestrator.ledger.team.authority import Rank, Sender
from orchestrator.ledger.upkeep import pairing
from orchestrator.protocol.text import one_line
from orchestrator.settings.load import TelegramSettings
from orchestrator.store import schema as db
from orchestrator.store.schema import Place
from orchestrator.store.states import EventKind, Priority
from orchestrator.store.tx import Tx

FRONTEND = "telegram"
GENERAL_TOPIC = 1


class Chats:
    def __init__(self, settings: TelegramSettings) -> None:
        self.settings = settings

    def owners(self, tx: Tx) -> frozenset[int]:
        """The owners' ids: none until someone has paired."""
        if self.settings.owner_ids:
            return self.settings.owner_ids
        paired = pairing.owner(tx, FRONTEND)
        return frozenset([int(paired)] if paired else [])

    def group(self, tx: Tx) -> int | None:
        """The home group, under its present id."""
        chosen = self.settings.group_id or pairing.home(tx, FRONTEND, list(map(str, self.owners(tx))))
        return _current(tx, chosen) if chosen else None

    def groups(self, tx: Tx) -> set[int | None]:
        """The home group, and those that projects are bound to."""
        bound = [chat for chat, _ in places.bindings(tx).values() if chat.startswith("-")]
        return {self.group(tx), *(_current(tx, chat) for chat in bound)}

    def home(self, tx: Tx) -> int:
        """The group, or with none the private chat of an owner. There must be an owner."""
        return self.group(tx) or min(self.owners(tx))

    def is_ours(self, tx: Tx, chat: Chat | int) -> bool:
        """Whether Crewline listens here. A member's private chat is not ours, since no owner would see its cards."""
        chat = chat.id if isinstance(chat, Chat) else chat
        owners = self.owners(tx)
        return chat in owners or (bool(owners) and _current(tx, chat) in self.groups(tx))  # a user's chat has their id

    def sender(self, user: User | None, tx: Tx) -> Sender | None:
        """Who is speaking, or None if they may not give work. Only the numeric id counts; the name is for display."""
        owners = self.owners(tx)
        if user is None or user.id not in (*owners, *tx.config.telegram.members):
            return None
        rank = Rank.OWNER if user.id in owners else Rank.MEMBER
        return Sender(f"{one_line(user.full_name, 40)} ({user.id})", rank, person=str(user.id))

    def project(self, tx: Tx, chat: Chat, message: Message | None) -> str:
        """A message's project: that of the card which it is or answers, or else that of its topic or chat."""
        for one in filter(None, (message, message.reply_to_message if message else None)):
            if row := outbox.behind(tx, FRONTEND, str(chat.id), str(one.message_id)):
                return db.places.get(tx, row.place_id).project
        here, bound = _current(tx, chat.id), {address: name for name, address in self._bound(tx).items()}
        return bound.get((here, _topic(message))) or bound.get((here, None)) or projects.DEFAULT_PROJECT

    def place(self, tx: Tx, chat: Chat, message: Message | None) -> Place:
        address = str(_current(tx, chat.id)), str(_topic(message) or "")
        return places.place(tx, FRONTEND, *address, self.project(tx, chat, message))

    def address(self, tx: Tx, place: Place) -> tuple[int, int | None]:
        """The chat and the thread to send to. News for a former home or a former owner goes to the present home."""
        chat, thread = self._own_address(tx, place)
        if chat == self._bound(tx).get(place.project, (None,))[0] and places.out_of_reach(tx, place.project):
            return self.home(tx), None
        return chat, thread

    def bring_home(self, tx: Tx, chat: int, cause: str) -> bool:
        """Send home, from now on, what is for this chat of a project. False if it is no such chat."""
        bound = [name for name, (its, _) in self._bound(tx).items() if its == chat and its != self.home(tx)]
        fresh = [name for name in bound if not places.out_of_reach(tx, name)]
        for name in fresh:
            places.set_out_of_reach(tx, name, cause)
            headline, detail = f"⚠️ The chat of {name} is out of reach", places.out_of_reach(tx, name) or ""
            events.record(tx, places.place(tx), EventKind.ERROR, headline, detail, tell=Priority.ROUTINE)
        return bool(fresh)

    def bring_strays_home(self, tx: Tx) -> None:
        """Send home what is for a private chat that is no owner's, such as a group's id typed without its minus."""
        for chat, _ in self._bound(tx).values():
            if not self.is_ours(tx, chat):
                self.bring_home(tx, chat, "it is no group, whose id starts with a minus, and no owner's")

    def heard_from(self, tx: Tx, chat: Chat) -> None:
        """Send to a chat that was out of reach again, now that the bot has heard from it."""
        for name, (its, _) in self._bound(tx).items():
            if its == _current(tx, chat.id) and places.out_of_reach(tx, name):
                places.set_out_of_reach(tx, name, None)

    def _own_address(self, tx: Tx, place: Place) -> tuple[int, int | None]:
        if place.chat and self.is_ours(tx, int(place.chat)):
            return _current(tx, place.chat), int(place.topic) if place.topic else None
        bound = self._bound(tx).get(place.project)
        return bound if bound and self.is_ours(tx, bound[0]) else (self.home(tx), None)

    def _bound(self, tx: Tx) -> dict[str, tuple[int, int | None]]:
        return {
            name: (_current(tx, chat) if chat else self.home(tx), _addressable(int(topic or 0)))
            for name, (chat, topic) in places.bindings(tx).items()
        }


def _topic(message: Message | None) -> int | None:
    """A message's forum topic. Ordinary reply chains carry a thread id too."""
    return _addressable(message.message_thread_id) if message and message.is_topic_message else None


def _addressable(topic: int | None) -> int | None:
    return topic if topic and topic != GENERAL_TOPIC else None


def _current(tx: Tx, chat: int | str) -> int:
    return int(places.current_chat(tx, FRONTEND, str(chat)))
