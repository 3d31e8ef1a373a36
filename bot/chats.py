"""Which chats Crewline listens to, and who is an owner there."""

from telegram import Chat, Message, User

from orchestrator.chat.incoming import Sender
from orchestrator.ledger import places
from orchestrator.protocol.text import one_line
from orchestrator.settings.load import TelegramSettings
from orchestrator.store.schema import Place
from orchestrator.store.tx import Tx

FRONTEND = "telegram"
GENERAL_TOPIC = 1


class Chats:
    def __init__(self, settings: TelegramSettings) -> None:
        self._settings = settings

    def home(self, tx: Tx) -> int:
        """The group, under its present id, or with none the private chat of an owner."""
        configured = self._settings.group_id or min(self._settings.owner_ids)
        return int(places.current_chat(tx, FRONTEND, str(configured)))

    def is_ours(self, tx: Tx, chat: Chat) -> bool:
        private = chat.type == Chat.PRIVATE and chat.id in self._settings.owner_ids
        return private or int(places.current_chat(tx, FRONTEND, str(chat.id))) == self.home(tx)

    def sender(self, user: User | None) -> Sender | None:
        """None for anyone who may not command. Only the numeric id counts; the name is for display."""
        if user is None or user.id not in self._settings.owner_ids:
            return None
        return Sender(f"{one_line(user.full_name, 40)} ({user.id})", is_owner=True)

    def place(self, tx: Tx, chat: Chat, message: Message | None) -> Place:
        # Ordinary reply chains carry a thread id too, and the General topic must be addressed without one.
        topic = message.message_thread_id if message and message.is_topic_message else None
        chat_id = places.current_chat(tx, FRONTEND, str(chat.id))
        return places.place(tx, FRONTEND, chat_id, "" if topic in (None, GENERAL_TOPIC) else str(topic))

    def address(self, tx: Tx, place: Place) -> tuple[int, int | None]:
        """The chat and the thread to send to."""
        chat = int(places.current_chat(tx, FRONTEND, place.chat)) if place.chat else self.home(tx)
        return chat, int(place.topic) if place.topic else None
