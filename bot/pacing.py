"""Keeps within Telegram's rates, and backs off when it fails."""

import asyncio
import time
import warnings
from collections import defaultdict, deque
from datetime import timedelta

from telegram.error import RetryAfter

from orchestrator.settings.config import TelegramConfig

LONGEST_BACKOFF_SECONDS = 30.0


def retry_seconds(error: RetryAfter) -> float:
    with warnings.catch_warnings(action="ignore"):  # the library is moving from int to timedelta
        wait = error.retry_after
    return wait.total_seconds() if isinstance(wait, timedelta) else float(wait)


class Backoff:
    def __init__(self) -> None:
        self.failures = 0

    async def wait(self, error: Exception) -> None:
        self.failures += 1
        usual = min(0.25 * 2 ** min(self.failures, 10), LONGEST_BACKOFF_SECONDS)
        await asyncio.sleep(retry_seconds(error) if isinstance(error, RetryAfter) else usual)


class Pacer:
    """Each chat has its own turn, so a wait in one does not hold up another."""

    def __init__(self, config: TelegramConfig) -> None:
        self._config = config
        self._free_at: dict[int, float] = defaultdict(float)
        self._recent: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=config.group_per_minute))

    def delay(self, chat: int) -> float:
        return max(0.0, self._free_at[chat] - time.monotonic())

    def hold(self, chat: int, seconds: float) -> None:
        self._free_at[chat] = max(self._free_at[chat], time.monotonic() + seconds)

    def sent(self, chat: int) -> None:
        self.hold(chat, self._config.pace.total_seconds())
        recent = self._recent[chat]
        recent.append(time.monotonic())
        if chat < 0 and len(recent) == recent.maxlen:  # groups have negative ids
            self.hold(chat, recent[0] + 60 - time.monotonic())
