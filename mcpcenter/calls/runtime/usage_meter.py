"""What this process knows of limits. Calls are counted with their record; result tokens are pooled each second."""

import time
from datetime import timedelta

from django.utils import timezone

from mcpcenter.actions import usage
from mcpcenter.calls.answers import estimate_tokens
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.policy.decide import limits_on
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.limits import PERIODS, Count, Limit, Used, is_open
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.words import Json
from mcpcenter.queries.snapshot import Snapshot, facts


class Meter:
    def __init__(self) -> None:
        self.usage: dict[str, Used] = {}
        self._unsaved: dict[str, Used] = {}

    def charge(self, snapshot: Snapshot, caller: Caller, tool: Tool, answer: Json) -> None:
        """Count an answer, or one page of it, against the caller's budgets as it is handed out."""
        budgets = counts_of(snapshot, caller, tool, budgets=True)
        tokens = estimate_tokens(answer) if budgets else 0
        for budget in budgets:
            for counts in (self.usage, self._unsaved):
                _add(counts, budget.counter, Used(tokens, budget.until))

    async def pool(self, database: DatabaseThreads) -> None:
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
    counts[counter] = (
        Used(before.amount + more.amount, before.until) if before and is_open(counter, before, time.time()) else more
    )


def counts_of(snapshot: Snapshot, caller: Caller, tool: Tool, *, budgets: bool) -> list[Count]:
    """Return the counters of the tool's budgets, or else of its limits on calls, that hold for this caller."""
    limits = limits_on(snapshot, caller, tool, facts()) if tool.limits else ()
    return [_count_of(limit, caller) for limit in limits if limit.is_budget is budgets]


def _count_of(limit: Limit, caller: Caller) -> Count:
    """A day ends at midnight. A shorter period begins with its first call."""
    until = time.time() + limit.seconds
    if limit.seconds == PERIODS["day"]:
        tomorrow = timezone.localtime(timezone=timezone.get_default_timezone()) + timedelta(days=1)
        until = tomorrow.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    return Count(limit.counter(caller.member_id, caller.token_id), limit.most, until)
