"""Column types that behave alike on SQLite and Postgres. `settled` gives a value as memory holds it."""

import json
import re
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import DateTime, Dialect, Text, TypeDecorator

# Postgres refuses NUL, and neither database takes half a surrogate pair.
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class AnyText(TypeDecorator[str]):
    impl = Text
    cache_ok = True

    @staticmethod
    def settled(value: str) -> str:
        return value if value.isascii() and "\0" not in value else UNSTORABLE.sub("\ufffd", value)

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else self.settled(value)


class UtcTime(TypeDecorator[datetime]):
    """A time, stored bare in UTC, since SQLite drops a zone without converting."""

    impl = DateTime
    cache_ok = True

    @staticmethod
    def settled(value: datetime) -> datetime:
        return value.astimezone(UTC)

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return None if value is None else value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return None if value is None else value.replace(tzinfo=UTC)


class JsonText(TypeDecorator[Any]):
    """JSON as ASCII text. Unlike jsonb it keeps key order and every character, which model transcripts need."""

    impl = Text
    cache_ok = True

    @staticmethod
    def settled(value: Any) -> str:
        return json.dumps(value)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else self.settled(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)


class Choice(TypeDecorator[StrEnum]):
    impl = Text
    cache_ok = True

    def __init__(self, kind: type[StrEnum]) -> None:
        super().__init__()
        self.kind = self.settled = kind

    def process_bind_param(self, value: StrEnum | None, dialect: Dialect) -> str | None:
        return None if value is None else self.kind(value).value

    def process_result_value(self, value: str | None, dialect: Dialect) -> StrEnum | None:
        return None if value is None else self.kind(value)
