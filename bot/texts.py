"""Reads what a message says as Markdown. Code and quotations are marked again, since no tag acts in those."""

import re
from typing import Any

from telegram import Message, MessageEntity

QUOTING = (MessageEntity.BLOCKQUOTE, MessageEntity.EXPANDABLE_BLOCKQUOTE)
MEDIA = ("animation", "audio", "map", "photo", "video", "voice_note")  # blocks of a rich message
# What Telegram says in someone's name when they pin, join, rename and so on. It needs no answer.
NOTICE = re.compile(
    r"(new|left|delete)_chat_\w+|\w*forum_topic_\w+|(chat|video_chat|giveaway|checklist_tasks|poll_option)_\w+"
    r"|\w+_(created|changed|shared|added|allowed|triggered)|suggested_post_(?!info)\w+|pinned_message|connected_website"
)


def written(message: Message) -> str:
    """A message's text or caption, in whichever form it came."""
    ordinary = marked_up(message.text or message.caption or "", message.entities or message.caption_entities)
    return ordinary or rich(message.api_kwargs.get("rich_message"))


def is_notice(message: Message) -> bool:
    return any(NOTICE.fullmatch(name) for name, value in message.to_dict().items() if value is not False)


def marked_up(text: str, entities: tuple[MessageEntity, ...]) -> str:
    units, parts, at = text.encode("utf-16-le", "surrogatepass"), [], 0

    def between(start: int, end: int | None = None) -> str:
        return units[2 * start : None if end is None else 2 * end].decode("utf-16-le", "replace")

    for entity in sorted(entities, key=lambda entity: (entity.offset, -entity.length)):
        if entity.offset >= at and (marked := _marked(entity, between(entity.offset, entity.offset + entity.length))):
            parts += [between(at, entity.offset), marked]
            at = entity.offset + entity.length
    return "".join([*parts, between(at)]).strip()


def rich(message: Any) -> str:
    """The text of a `rich_message`, which the library does not know. A new kind of block still gives its words."""
    return _block(message).strip()


def has_media(part: Any) -> bool:
    """Whether a rich message holds something besides words."""
    if isinstance(part, dict):
        return part.get("type") in MEDIA or any(map(has_media, part.values()))
    return isinstance(part, list) and any(map(has_media, part))


def _block(block: Any) -> str:
    if isinstance(block, list):
        return "\n".join(filter(None, map(_block, block)))
    if not isinstance(block, dict):
        return _inline(block)
    kind, words = block.get("type"), _inline(block.get("text") or block.get("summary") or block.get("expression"))
    if kind == MessageEntity.PRE:
        return _code(words, fenced=True).strip()
    rows = ["| " + " | ".join(_inline(cell) for cell in row) + " |" for row in block.get("cells") or ()]
    items = [_item(item) for item in block.get("items") or ()]
    caption, credit = _inline(block.get("caption")), _inline(block.get("credit"))
    text = "\n".join(filter(None, [words, _block(block.get("blocks")), *rows, *items, caption, credit]))
    return _quotation(text) if kind in ("blockquote", "pullquote") else text


def _item(item: dict[str, Any]) -> str:
    box = ("☑" if item.get("is_checked") else "☐") if item.get("has_checkbox") else ""
    label, text = f"{item.get('label') or '-'} {box}".strip(), _block(item.get("blocks"))
    # After a label, the mark of a quotation or of code would no longer begin its line.
    return f"{label}\n{text}" if text.startswith((">", "```")) else f"{label} {text}"


def _inline(part: Any) -> str:
    if isinstance(part, list):
        return "".join(map(_inline, part))
    if not isinstance(part, dict):
        return part if isinstance(part, str) else ""
    text = _inline(part.get("text") or part.get("alternative_text") or part.get("expression"))
    if part.get("type") == MessageEntity.CODE:
        return _code(text, fenced="\n" in text)
    return f"{text} ({part['url']})" if part.get("url") not in (None, text) else text


def _marked(entity: MessageEntity, text: str) -> str | None:
    if entity.type in QUOTING:
        return _quotation(text)
    if entity.type == MessageEntity.TEXT_LINK:
        return f"{text} ({entity.url})"
    if entity.type in (MessageEntity.CODE, MessageEntity.PRE):
        return _code(text, fenced=entity.type == MessageEntity.PRE or "\n" in text)
    return None


def _quotation(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.split("\n"))


def _code(text: str, *, fenced: bool) -> str:
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"\n``{ticks}\n{text}\n``{ticks}\n" if fenced else f"{ticks}{text}{ticks}"
