"""Keeps within Telegram's rates, and backs off when it fails."""

import asyncio
import time
import warnings
from collections import defaultdict, deque
from datetime import timedelta

from telegram.error import RetryAfter

from orchestrator.chat.watchdog import Pulse
from orchestrator.settings.config import TelegramConfig
from orchestrator.store.states import Priority

LONGEST_BACKOFF_SECONDS = 30.0
# How much of a group's minute may be used up before a message of each priority has to wait.
SHARES: dict[int, float] = {Priority.DECISION: 1, Priority.URGENT: 0.8, Priority.ANSWER: 0.8, Priority.ROUTINE: 0.7}


def retry_seconds(error: RetryAfter) -> float:
    with warnings.catch_warnings(action="ignore"):  # the library is moving from int to timedelta
        wait = error.retry_after
    return wait.total_seconds() if isinstance(wait, timedelta) else float(wait)


class Backoff:
    def __init__(self) -> None:
        self.failures = 0

    async def wait(self, error: Exception, pulse: Pulse = lambda _: None) -> None:
        self.failures += 1
        usual = min(0.25 * 2 ** min(self.failures, 10), LONGEST_BACKOFF_SECONDS)
        pulse(seconds := retry_seconds(error) if isinstance(error, RetryAfter) else usual)
        await asyncio.sleep(seconds)


class Pacer:
    """Spaces out messages. Each chat has its own turn, so a wait in one does not hold up another."""

    def __init__(self, config: TelegramConfig) -> None:
        self._config = config
        self._free_at: dict[int, float] = defaultdict(float)
        self._recent: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=config.group_per_minute))

    def delay(self, chat: int, priority: int = Priority.DECISION) -> float:
        """The seconds to wait. Other messages leave a part of a group's minute free for approvals."""
        free_at, recent, most = self._free_at[chat], self._recent[chat], self._config.group_per_minute
        allowed = max(1, int(most * SHARES[priority]))
        if chat < 0 and len(recent) >= allowed:  # groups have negative ids
            free_at = max(free_at, recent[-allowed] + 60)
        return max(0.0, free_at - time.monotonic())

    def hold(self, chat: int, seconds: float) -> None:
        self._free_at[chat] = max(self._free_at[chat], time.monotonic() + seconds)

    def sent(self, chat: int) -> None:
        self.hold(chat, self._config.pace.total_seconds())
        self._recent[chat].append(time.monotonic())
