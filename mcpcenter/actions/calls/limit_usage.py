"""The counts of rate limits and budgets, which all processes share."""

import time
from collections.abc import Mapping, Sequence

from django.db.models import QuerySet

from audit.log import log_transaction
from mcpcenter.actions.calls.stale_decisions import StaleDecision
from mcpcenter.models import Usage
from mcpcenter.policy.limits import Quota, WindowUsage, is_open


class OverLimitError(StaleDecision):
    """Other calls have used up what this one was decided by."""

    def __init__(self, usage: Mapping[str, WindowUsage]) -> None:
        self.usage = usage


def _open(rows: QuerySet[Usage]) -> dict[str, WindowUsage]:
    now, counts = time.time(), {counter: WindowUsage(amount, until) for counter, amount, until in rows.values_list()}
    return {counter: used for counter, used in counts.items() if is_open(counter, used, now)}


def _save(counts: Mapping[str, WindowUsage]) -> None:
    rows = [Usage(counter, used.amount, used.window_end) for counter, used in counts.items()]
    Usage.objects.bulk_create(rows, update_conflicts=True, update_fields=["amount", "until"], unique_fields=["counter"])


def count_calls(calls: Sequence[Sequence[Quota]]) -> list[OverLimitError | None]:
    """Count each call that has room, in the recording of its start. So a rate limit is exact across processes."""
    if not (counters := {count.counter for counts in calls for count in counts}):
        return [None] * len(calls)
    usage, verdicts = _open(Usage.objects.filter(counter__in=counters)), list[OverLimitError | None]()
    for counts in calls:
        before = [(count, usage.get(count.counter, WindowUsage(0, count.window_end))) for count in counts]
        full = {count.counter: used for count, used in before if used.amount >= count.max_amount}
        if not full:
            usage |= {count.counter: WindowUsage(used.amount + 1, used.window_end) for count, used in before}
        verdicts.append(OverLimitError(full) if full else None)
    _save(usage)
    return verdicts


def sync_budget_usage(added: Mapping[str, WindowUsage]) -> dict[str, WindowUsage]:
    """Add one process's result tokens, and give everyone's counts."""
    if added:
        with log_transaction():
            stored = _open(Usage.objects.filter(counter__in=added))
            sums = {
                counter: WindowUsage(used.amount + added[counter].amount, used.window_end)
                for counter, used in stored.items()
            }
            _save({**added, **sums})
    return _open(Usage.objects.filter(until__gt=time.time(), counter__contains="t:"))


def delete_expired_usage() -> None:
    Usage.objects.filter(until__lte=time.time()).delete()
