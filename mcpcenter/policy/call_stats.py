"""Counts of calls, which add up over times and tools."""

import math
from collections.abc import Iterable
from typing import TypeVar

import msgspec

from mcpcenter.policy.types import Outcome

K = TypeVar("K")
DURATION_BUCKET_FACTOR = 1.05  # Durations are rounded up in steps of this factor, so that they can be counted.
SLOW_MS = 2000
FAILED_OUTCOMES = (Outcome.ERROR, Outcome.FAILED, Outcome.TIMEOUT, Outcome.UNKNOWN)


class CallStats(msgspec.Struct, array_like=True):
    outcomes: dict[str, int] = {}
    causes: dict[str, int] = {}  # Of failures.
    durations: dict[int, int] = {}
    tokens: int = 0
    sessions: int = 0  # Those that made their first such call.

    def add(self, other: "CallStats") -> None:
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
        """A refused, held or cancelled call is neither a success nor a failure."""
        return self.outcomes.get(Outcome.OK, 0) + self.failures

    @property
    def refused(self) -> int:
        return self.outcomes.get(Outcome.REFUSED, 0)

    @property
    def success(self) -> float | None:
        return 100 * (1 - self.failures / self.rated_calls) if self.rated_calls else None

    @property
    def p95_ms(self) -> float | None:
        left = math.ceil(sum(self.durations.values()) * 0.95)
        for power in sorted(self.durations):
            if (left := left - self.durations[power]) <= 0:
                return SLOW_MS * DURATION_BUCKET_FACTOR**power
        return None

    @property
    def is_slow(self) -> bool:
        return (self.p95_ms or 0) > SLOW_MS

    @property
    def tokens_per_session(self) -> int | None:
        return round(self.tokens / self.sessions) if self.sessions else None


def _add_counts(counts: dict[K, int], more: dict[K, int]) -> None:
    for key, count in more.items():
        counts[key] = counts.get(key, 0) + count


def build_call_stats(outcome: str, cause: str | None, duration_ms: float | None, tokens: int, times: int) -> CallStats:
    causes = {cause or outcome: times} if outcome in FAILED_OUTCOMES else {}
    power = (
        {}
        if duration_ms is None
        else {math.ceil(math.log(max(duration_ms, 1) / SLOW_MS, DURATION_BUCKET_FACTOR)): times}
    )
    return CallStats({outcome: times}, causes, power, tokens)


def sum_stats(parts: Iterable[CallStats]) -> CallStats:
    whole = CallStats()
    for part in parts:
        whole.add(part)
    return whole
