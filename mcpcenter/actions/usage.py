"""The counts of rate limits and budgets, which outlive a restart."""

import time
from collections.abc import Mapping

from audit.log import recording
from mcpcenter.models import Usage
from mcpcenter.policy.limits import Used


def pool(added: Mapping[str, Used]) -> dict[str, Used]:
    """Add one process's counts, and give everyone's."""
    open_windows = Usage.objects.filter(until__gt=time.time())
    if added:
        with recording():
            Usage.objects.exclude(until__gt=time.time()).delete()
            stored = open_windows.in_bulk(added)
            rows = [stored.get(counter) or Usage(counter, 0, used.until) for counter, used in added.items()]
            for row in rows:
                row.amount += added[row.counter].amount
            Usage.objects.bulk_create(
                rows, update_conflicts=True, update_fields=["amount", "until"], unique_fields=["counter"]
            )
    return {counter: Used(amount, until) for counter, amount, until in open_windows.values_list()}
