"""This module sums calls into the `Tally` rows behind the dashboard's statistics."""

from collections import defaultdict
from collections.abc import Container, Iterable

import msgspec

from mcpcenter.actions.audit_log.session_grouping import Scope
from mcpcenter.models import Tally
from mcpcenter.models.rollups import FIVE_MINUTES_SECONDS, TALLY_SPANS
from mcpcenter.policy.call_stats import CallStats, build_call_stats
from mcpcenter.queries.audit_log.call_stats import decode_stats, get_period_start
from mcpcenter.queries.audit_log.stored_calls import CallRecord

TallyRow = tuple[str, int, int, str, str, str]  # It has the values of a `Tally`'s fields, in their order.


class TallyBuilder:
    """A builder sums calls for each five minutes, and from those sums makes the tallies of every span."""

    def __init__(self) -> None:
        self._sums = defaultdict[tuple[int, Scope], CallStats](CallStats)

    def add(self, call: CallRecord, scopes: Iterable[Scope], new_scopes: Container[Scope]) -> None:
        """Count a call in each of `scopes`, and its session in those of them that are in `new_scopes`."""
        start = get_period_start(call.at.timestamp(), FIVE_MINUTES_SECONDS)
        stats = build_call_stats(call.outcome, call.cause, call.duration_ms, call.result_tokens, call.repeats or 1)
        for scope in scopes:
            stats.sessions = int(scope in new_scopes)
            self._sums[start, scope].add(stats)

    def build_rows(self) -> list[TallyRow]:
        """Return a row for each tally that the calls belong to. It includes what is stored for that tally."""
        sums = defaultdict[tuple[int, int, str, str], CallStats](CallStats)
        for (start, (server, tool)), stats in self._sums.items():
            spans = TALLY_SPANS[1:] if tool else TALLY_SPANS  # Tools have no five-minute tallies.
            for span in spans:
                sums[span, get_period_start(start, span), server, tool].add(stats)
        fields_by_key = {Tally.build_key(*fields): fields for fields in sums}
        for key, stored in Tally.objects.in_bulk(fields_by_key).items():
            sums[fields_by_key[key]].add(decode_stats(stored.figures))
        return [(key, *fields, msgspec.json.encode(sums[fields]).decode()) for key, fields in fields_by_key.items()]
