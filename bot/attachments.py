"""Brings files and voice notes in, beside the handler, so that a download keeps no button waiting."""

import asyncio
import logging
import mimetypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from telegram import Audio, Bot, Document, Message, PhotoSize, Video, Voice
from telegram.error import BadRequest, TelegramError

from bot.chats import Chats
from bot.pacing import Backoff
from orchestrator.agents.host import mirror, uploads
from orchestrator.agents.providers import transcription
from orchestrator.chat import intake
from orchestrator.chat.incoming import Incoming, reply
from orchestrator.ledger.talk import with_owner
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.load import Settings
from orchestrator.store.backends import is_outage
from orchestrator.store.tx import Tx
from orchestrator.store.writer import Store

MAX_BYTES = 20 * 1024 * 1024  # the most that Telegram lets a bot download
ALBUM_SECONDS = 1.0  # an album comes as one update for each file, and nothing marks the last
DOWNLOAD_SECONDS = 120
ATTEMPTS = 5
UNSUPPORTED = ("sticker", "animation", "video_note", "venue", "location", "contact", "poll", "dice", "story", "game")

File = Audio | Document | PhotoSize | Video | Voice

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arrival:
    """What came of one message with an attachment, or of a whole album."""

    messages: tuple[Message, ...]
    paths: tuple[str, ...] = ()
    heard: str = ""
    problems: tuple[str, ...] = ()

    def hand_over(self, tx: Tx, message: Incoming, text_of: Callable[[Message], str | None]) -> None:
        caption = "\n".join(filter(None, map(text_of, self.messages)))
        if self.problems:  # work on a part of what was sent would only have to be done again
            unused = "\nThe caption was not acted on." if caption else ""
            reply(tx, message.place, "\n".join(self.problems) + unused)
            caption, message = "", replace(message, replying_to=None)
        if self.heard:
            reply(tx, message.place, f"🎤 Heard: {self.heard}")
            intake.receive(tx, replace(message, text=f"{self.heard}\n{caption}", spoken=True))
        elif self.paths:
            intake.receive(tx, replace(message, text=caption, files=self.paths))


def described(message: Message) -> str:
    """The file in a message, by the name that it has in the workspace, more or less."""
    if message.photo:
        is_ours = message.from_user and message.from_user.is_bot
        return "(a picture)" if is_ours else f"(the photo {uploads.FOLDER}/photo-{message.message_id}.jpg)"
    file = message.document or message.video or message.audio
    return f"(the file {one_line(file.file_name or 'without a name')})" if file else ""


def cannot_read(message: Message) -> str:
    kind = next((kind for kind in (*UNSUPPORTED, "checklist") if getattr(message, kind)), "kind of message")
    return (
        f"Crewline cannot read this {kind.replace('_', ' ')}, so it did nothing. "
        "Send text, a document, a photo or a voice note."
    )


class Porter:
    def __init__(self, bot: Bot, store: Store, chats: Chats, settings: Settings) -> None:
        self._bot, self._store, self._chats, self._settings = bot, store, chats, settings

    async def bring(self, messages: Sequence[Message]) -> Arrival:
        paths, heard, problems = [], "", []
        for message in messages:
            try:
                if message.voice:
                    heard = await self._hear(message, message.voice)
                else:
                    paths.append(await self._save(message))
            except CrewlineError as error:
                problems.append(str(error))
            except Exception as error:  # or this update would stop the service at every start
                if is_outage(error):
                    raise
                log.exception("The attachment of message %d could not be taken.", message.message_id)
                problems.append(f"That could not be taken in ({type(error).__name__}). The log has the details.")
        return Arrival(tuple(messages), tuple(dict.fromkeys(paths)), heard, tuple(problems))

    async def _save(self, message: Message) -> str:
        file = message.photo[-1] if message.photo else message.document or message.video or message.audio
        if file is None or any(getattr(message, kind) for kind in UNSUPPORTED):
            raise CrewlineError(cannot_read(message))
        if isinstance(file, PhotoSize):
            name = f"photo-{message.message_id}.jpg"
        else:
            name = file.file_name or f"file-{message.message_id}{mimetypes.guess_extension(file.mime_type or '') or ''}"
        name = self._settings.redact(name)
        data = await self._download(file, f'"{one_line(name, 80)}"')
        project = await self._store.read(self._chats.project, message.chat, message)
        path = await asyncio.to_thread(uploads.save, self._settings.of(project).workspace, name, data)
        await mirror.sync(self._store, self._settings.of(project))
        return path

    async def _hear(self, message: Message, voice: Voice) -> str:
        endpoint = transcription.endpoint(self._settings)
        transcription.check_length(voice.to_dict()["duration"], voice.file_size or 0)
        audio = await self._download(voice, "The voice note")
        await self._store.write(lambda tx: with_owner.admit_voice(tx, self._chats.place(tx, message.chat, message)))
        return await transcription.transcribe(endpoint, audio, voice.mime_type)

    async def _download(self, file: File, what: str) -> bytes:
        too_large = CrewlineError(
            f"{what} is over 20 MB, the most that Telegram gives a bot, so it was not saved. "
            "Split or compress it, send a link, or copy it into the workspace."
        )
        if (file.file_size or 0) > MAX_BYTES:
            raise too_large
        backoff = Backoff()
        try:
            async with asyncio.timeout(DOWNLOAD_SECONDS):
                while True:
                    try:
                        found = await self._bot.get_file(file.file_id)
                        return bytes(await found.download_as_bytearray(read_timeout=None))
                    except TelegramError as error:
                        if isinstance(error, BadRequest) or backoff.failures + 1 == ATTEMPTS:
                            raise
                        await backoff.wait(error)
        except TimeoutError:
            cause = f"it took over {DOWNLOAD_SECONDS} s"
        except TelegramError as error:
            cause = one_line(self._settings.redact(error.message))
        if "too big" in cause:
            raise too_large
        raise CrewlineError(f"{what} could not be fetched from Telegram ({cause}). Send it again.")
