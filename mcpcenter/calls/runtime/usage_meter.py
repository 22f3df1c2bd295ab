"""Each process keeps its own view of how much of each limit is used, so that deciding needs no database.

Calls are counted in the database when their start is recorded. Result tokens are counted here, and are added to the
shared totals once a second.
"""

import time
from datetime import timedelta

from django.utils import timezone

from mcpcenter.actions.calls import limit_usage
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.policy.decide import list_applicable_limits
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.limits import PERIOD_SECONDS, CounterKey, Limit, Quota, WindowUsage, is_window_open
from mcpcenter.policy.results.token_estimate import estimate_tokens
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.types import Json
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot, build_facts


class UsageMeter:
    """The meter holds the usage that `decide` reads, and the result tokens that are not saved yet."""

    def __init__(self) -> None:
        self.usage: dict[CounterKey, WindowUsage] = {}
        self._unsaved: dict[CounterKey, WindowUsage] = {}

    def charge_result(self, snapshot: CenterSnapshot, caller: Caller, tool: Tool, answer: Json) -> None:
        """Count an answer, or one page of it, against the caller's budgets as it is handed out."""
        budgets = list_quotas(snapshot, caller, tool, budgets=True)
        tokens = estimate_tokens(answer) if budgets else 0
        for budget in budgets:
            added = WindowUsage(tokens, budget.window_end)
            _add_usage(self.usage, budget.counter, added)
            _add_usage(self._unsaved, budget.counter, added)

    async def sync(self, database: DatabaseThreads) -> None:
        """Save this process's result tokens, and fetch the totals of all processes."""
        saving = self._unsaved
        self._unsaved = {}
        try:
            totals = await database(limit_usage.sync_budget_usage, saving)
        except BaseException:
            for counter, usage in saving.items():  # Keep them for the next attempt.
                _add_usage(self._unsaved, counter, usage)
            raise
        for counter, usage in self._unsaved.items():  # These were charged while the others were being saved.
            _add_usage(totals, counter, usage)
        self.usage = totals


def _add_usage(usage_by_counter: dict[CounterKey, WindowUsage], counter: CounterKey, added: WindowUsage) -> None:
    """Add to the counter's open window or, if it has none, start the window of `added`."""
    current = usage_by_counter.get(counter)
    if current and is_window_open(counter, current, time.time()):
        usage_by_counter[counter] = current.add(added.amount)
    else:
        usage_by_counter[counter] = added


def list_quotas(snapshot: CenterSnapshot, caller: Caller, tool: Tool, *, budgets: bool) -> list[Quota]:
    """Return the caller's quotas for this tool: its budgets, or else its limits on calls."""
    limits = list_applicable_limits(snapshot, caller, tool, build_facts()) if tool.limits else ()
    return [_build_quota(limit, caller) for limit in limits if limit.is_budget is budgets]


def _build_quota(limit: Limit, caller: Caller) -> Quota:
    counter = limit.build_counter_key(caller.member_id, caller.token_id)
    return Quota(counter, limit.max_amount, _compute_window_end(limit))


def _compute_window_end(limit: Limit) -> float:
    """Return when a window that opens now would end. A day ends at midnight, and a shorter period runs in full."""
    if limit.seconds != PERIOD_SECONDS["day"]:
        return time.time() + limit.seconds
    tomorrow = timezone.localtime(timezone=timezone.get_default_timezone()) + timedelta(days=1)
    return tomorrow.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
