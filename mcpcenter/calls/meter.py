"""Counting against limits. Counts are kept here, and pooled with other processes' through the database."""

import time
from collections.abc import Iterable
from datetime import timedelta

from django.utils import timezone

from mcpcenter.actions import usage
from mcpcenter.calls.database import Database
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.limits import PERIODS, Limit, Used


class Meter:
    def __init__(self) -> None:
        self.usage: dict[str, Used] = {}
        self._unsaved: dict[str, Used] = {}

    def add(self, limits: Iterable[Limit], caller: Caller, amount: int) -> None:
        now = time.time()
        for limit in limits:
            counter = limit.counter(caller.member_id, caller.token_id)
            open_window = self.usage.get(counter)
            until = open_window.until if open_window and now < open_window.until else _window_end(limit, now)
            for counts in (self.usage, self._unsaved):
                _add(counts, counter, Used(amount, until))

    async def pool(self, database: Database) -> None:
        saving, self._unsaved = self._unsaved, {}
        try:
            pooled = await database(usage.pool, saving)
        except BaseException:
            for counter, used in saving.items():
                _add(self._unsaved, counter, used)
            raise
        for counter, used in self._unsaved.items():
            _add(pooled, counter, used)
        self.usage = pooled


def _add(counts: dict[str, Used], counter: str, more: Used) -> None:
    before = counts.get(counter)
    is_open = before is not None and time.time() < before.until
    counts[counter] = Used(max(before.amount + more.amount, 0), before.until) if before and is_open else more


def _window_end(limit: Limit, now: float) -> float:
    """A day ends at midnight. A shorter period begins with its first call."""
    if limit.seconds == PERIODS["day"]:
        tomorrow = timezone.localtime(timezone=timezone.get_default_timezone()) + timedelta(days=1)
        return tomorrow.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    return now + limit.seconds
