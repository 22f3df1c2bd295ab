"""These statistics of calls can be added up over periods and tools."""

import math
from collections.abc import Iterable
from typing import TypeVar

import msgspec

from mcpcenter.policy.types import Outcome

Key = TypeVar("Key")
DURATION_BUCKET_FACTOR = 1.05  # Durations are rounded up in steps of this factor, so that they can be counted.
SLOW_MS = 2000
FAILED_OUTCOMES = (Outcome.ERROR, Outcome.FAILED, Outcome.TIMEOUT, Outcome.UNKNOWN)


class CallStats(msgspec.Struct, array_like=True):
    """This holds the counts for a set of calls. It is stored as an array, so the fields must keep their order."""

    outcomes: dict[str, int] = {}
    causes: dict[str, int] = {}  # The number of failures with each cause.
    durations: dict[int, int] = {}  # The number of calls in each duration bucket.
    tokens: int = 0
    sessions: int = 0  # The number of sessions that made their first such call.

    def add(self, other: "CallStats") -> None:
        """Add another set's counts to these, in place."""
        _add_counts(self.outcomes, other.outcomes)
        _add_counts(self.causes, other.causes)
        _add_counts(self.durations, other.durations)
        self.tokens += other.tokens
        self.sessions += other.sessions

    @property
    def failures(self) -> int:
        return sum(self.causes.values())

    @property
    def rated_calls(self) -> int:
        """Return the number of successes and failures. A refused, held or cancelled call is neither."""
        return self.outcomes.get(Outcome.OK, 0) + self.failures

    @property
    def refused(self) -> int:
        return self.outcomes.get(Outcome.REFUSED, 0)

    @property
    def success(self) -> float | None:
        """Return the percentage of rated calls that succeeded, or None if there were none."""
        return 100 * (1 - self.failures / self.rated_calls) if self.rated_calls else None

    @property
    def p95_ms(self) -> float | None:
        """Return the 95th percentile of the durations, rounded up to its bucket, or None if there are none."""
        remaining = math.ceil(sum(self.durations.values()) * 0.95)
        for bucket in sorted(self.durations):
            remaining -= self.durations[bucket]
            if remaining <= 0:
                return SLOW_MS * DURATION_BUCKET_FACTOR**bucket
        return None

    @property
    def is_slow(self) -> bool:
        return (self.p95_ms or 0) > SLOW_MS

    @property
    def tokens_per_session(self) -> int | None:
        return round(self.tokens / self.sessions) if self.sessions else None


def _add_counts(counts: dict[Key, int], more: dict[Key, int]) -> None:
    for key, count in more.items():
        counts[key] = counts.get(key, 0) + count


def build_call_stats(outcome: str, cause: str | None, duration_ms: float | None, tokens: int, times: int) -> CallStats:
    """Return the statistics of one recorded call, which stands for `times` identical calls."""
    causes = {cause or outcome: times} if outcome in FAILED_OUTCOMES else {}
    durations = {}
    if duration_ms is not None:
        bucket = math.ceil(math.log(max(duration_ms, 1) / SLOW_MS, DURATION_BUCKET_FACTOR))
        durations[bucket] = times
    return CallStats({outcome: times}, causes, durations, tokens)


def sum_stats(parts: Iterable[CallStats]) -> CallStats:
    total = CallStats()
    for part in parts:
        total.add(part)
    return total
