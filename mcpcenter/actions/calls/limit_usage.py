"""These actions keep the counts of rate limits and budgets in the database, where all processes share them."""

import time
from collections.abc import Iterable, Sequence

from django.db.models import QuerySet

from audit.log import log_transaction
from mcpcenter.actions.calls.stale_decisions import StaleDecision
from mcpcenter.models import Usage
from mcpcenter.policy.limits import CounterKey, Quota, UsageByCounter, WindowUsage, is_window_open


class OverLimitError(StaleDecision):
    """Other calls have used up a limit since this one was decided. `usage` holds the counters that are full."""

    def __init__(self, usage: UsageByCounter) -> None:
        self.usage = usage


def _read_open_windows(rows: QuerySet[Usage]) -> dict[CounterKey, WindowUsage]:
    now = time.time()
    stored = {CounterKey.decode(key): WindowUsage(amount, until) for key, amount, until in rows.values_list()}
    return {counter: usage for counter, usage in stored.items() if is_window_open(counter, usage, now)}


def _load(counters: Iterable[CounterKey]) -> dict[CounterKey, WindowUsage]:
    return _read_open_windows(Usage.objects.filter(counter__in=[counter.encode() for counter in counters]))


def _save(usage_by_counter: UsageByCounter) -> None:
    rows = [Usage(counter.encode(), usage.amount, usage.window_end) for counter, usage in usage_by_counter.items()]
    Usage.objects.bulk_create(rows, update_conflicts=True, update_fields=["amount", "until"], unique_fields=["counter"])


def count_calls(calls: Sequence[Sequence[Quota]]) -> list[OverLimitError | None]:
    """Count each call against its quotas, and return an error for each call that does not fit.

    Run this in the transaction that records the calls' starts. That makes a rate limit exact across processes.
    """
    counters = {quota.counter for quotas in calls for quota in quotas}
    if not counters:
        return [None] * len(calls)
    usage_by_counter = _load(counters)
    errors = [_count_call(quotas, usage_by_counter) for quotas in calls]
    _save(usage_by_counter)
    return errors


def _count_call(quotas: Sequence[Quota], usage_by_counter: dict[CounterKey, WindowUsage]) -> OverLimitError | None:
    """Add one to each of the call's counters or, if any is full, to none."""
    current = {quota: usage_by_counter.get(quota.counter, WindowUsage(0, quota.window_end)) for quota in quotas}
    full = {quota.counter: usage for quota, usage in current.items() if usage.amount >= quota.max_amount}
    if full:
        return OverLimitError(full)
    for quota, usage in current.items():
        usage_by_counter[quota.counter] = usage.add(1)
    return None


def sync_budget_usage(added: UsageByCounter) -> dict[CounterKey, WindowUsage]:
    """Add one process's result tokens to the budgets, and return the totals of all processes."""
    if added:
        with log_transaction():
            totals = {counter: usage.add(added[counter].amount) for counter, usage in _load(added).items()}
            _save({**added, **totals})
    budgets = Usage.objects.filter(until__gt=time.time(), counter__contains=CounterKey.get_budget_marker())
    return _read_open_windows(budgets)


def delete_expired_usage() -> None:
    Usage.objects.filter(until__lte=time.time()).delete()
