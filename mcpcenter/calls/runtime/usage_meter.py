"""What this process knows of limits. Calls are counted with their record; result tokens are pooled each second."""

import time
from datetime import timedelta

from django.utils import timezone

from mcpcenter.actions.calls import limit_usage
from mcpcenter.calls.answers import estimate_tokens
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.policy.decide import list_applicable_limits
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.limits import PERIOD_SECONDS, Limit, Quota, WindowUsage, is_open
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.types import Json
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot, build_facts


class UsageMeter:
    def __init__(self) -> None:
        self.usage: dict[str, WindowUsage] = {}
        self._unsaved: dict[str, WindowUsage] = {}

    def charge_result(self, snapshot: CenterSnapshot, caller: Caller, tool: Tool, answer: Json) -> None:
        """Count an answer, or one page of it, against the caller's budgets as it is handed out."""
        budgets = list_quotas(snapshot, caller, tool, budgets=True)
        tokens = estimate_tokens(answer) if budgets else 0
        for budget in budgets:
            for counts in (self.usage, self._unsaved):
                _add(counts, budget.counter, WindowUsage(tokens, budget.window_end))

    async def sync(self, database: DatabaseThreads) -> None:
        saving, self._unsaved = self._unsaved, {}
        try:
            pooled = await database(limit_usage.sync_budget_usage, saving)
        except BaseException:
            for counter, used in saving.items():
                _add(self._unsaved, counter, used)
            raise
        for counter, used in self._unsaved.items():
            _add(pooled, counter, used)
        self.usage = pooled


def _add(counts: dict[str, WindowUsage], counter: str, more: WindowUsage) -> None:
    before = counts.get(counter)
    counts[counter] = (
        WindowUsage(before.amount + more.amount, before.window_end)
        if before and is_open(counter, before, time.time())
        else more
    )


def list_quotas(snapshot: CenterSnapshot, caller: Caller, tool: Tool, *, budgets: bool) -> list[Quota]:
    """Return the counters of the tool's budgets, or else of its limits on calls, that hold for this caller."""
    limits = list_applicable_limits(snapshot, caller, tool, build_facts()) if tool.limits else ()
    return [_count_of(limit, caller) for limit in limits if limit.is_budget is budgets]


def _count_of(limit: Limit, caller: Caller) -> Quota:
    """A day ends at midnight. A shorter period begins with its first call."""
    until = time.time() + limit.seconds
    if limit.seconds == PERIOD_SECONDS["day"]:
        tomorrow = timezone.localtime(timezone=timezone.get_default_timezone()) + timedelta(days=1)
        until = tomorrow.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    return Quota(limit.counter(caller.member_id, caller.token_id), limit.max_amount, until)
