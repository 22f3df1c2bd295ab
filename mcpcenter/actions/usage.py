"""The counts of rate limits and budgets, which all processes share."""

import time
from collections.abc import Mapping, Sequence

from django.db.models import QuerySet

from audit.log import recording
from mcpcenter.actions.stale import Stale
from mcpcenter.models import Usage
from mcpcenter.policy.limits import Count, Used, is_open


class OverLimit(Stale):
    """Other calls have used up what this one was decided by."""

    def __init__(self, usage: Mapping[str, Used]) -> None:
        self.usage = usage


def _open(rows: QuerySet[Usage]) -> dict[str, Used]:
    now, counts = time.time(), {counter: Used(amount, until) for counter, amount, until in rows.values_list()}
    return {counter: used for counter, used in counts.items() if is_open(counter, used, now)}


def _save(counts: Mapping[str, Used]) -> None:
    rows = [Usage(counter, used.amount, used.until) for counter, used in counts.items()]
    Usage.objects.bulk_create(rows, update_conflicts=True, update_fields=["amount", "until"], unique_fields=["counter"])


def take(calls: Sequence[Sequence[Count]]) -> list[OverLimit | None]:
    """Count each call that has room, in the recording of its start. So a rate limit is exact across processes."""
    if not (counters := {count.counter for counts in calls for count in counts}):
        return [None] * len(calls)
    usage, verdicts = _open(Usage.objects.filter(counter__in=counters)), list[OverLimit | None]()
    for counts in calls:
        before = [(count, usage.get(count.counter, Used(0, count.until))) for count in counts]
        full = {count.counter: used for count, used in before if used.amount >= count.most}
        if not full:
            usage |= {count.counter: Used(used.amount + 1, used.until) for count, used in before}
        verdicts.append(OverLimit(full) if full else None)
    _save(usage)
    return verdicts


def pool(added: Mapping[str, Used]) -> dict[str, Used]:
    """Add one process's result tokens, and give everyone's counts."""
    if added:
        with recording():
            stored = _open(Usage.objects.filter(counter__in=added))
            sums = {counter: Used(used.amount + added[counter].amount, used.until) for counter, used in stored.items()}
            _save({**added, **sums})
    return _open(Usage.objects.filter(until__gt=time.time(), counter__contains="t:"))


def forget_old() -> None:
    Usage.objects.filter(until__lte=time.time()).delete()
