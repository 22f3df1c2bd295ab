"""Counts of calls, which add up over times and tools."""

import math
from collections.abc import Iterable
from typing import TypeVar

import msgspec

from mcpcenter.policy.words import Outcome

K = TypeVar("K")
STEP = 1.05  # Durations are rounded up in steps of this factor, so that they can be counted.
SLOW_MS = 2000
FAILURES = (Outcome.ERROR, Outcome.FAILED, Outcome.TIMEOUT, Outcome.UNKNOWN)


class Figures(msgspec.Struct, array_like=True):
    outcomes: dict[str, int] = {}
    causes: dict[str, int] = {}  # Of failures.
    durations: dict[int, int] = {}
    tokens: int = 0
    sessions: int = 0  # Those that made their first such call.

    def add(self, other: "Figures") -> None:
        _add(self.outcomes, other.outcomes)
        _add(self.causes, other.causes)
        _add(self.durations, other.durations)
        self.tokens += other.tokens
        self.sessions += other.sessions

    @property
    def failures(self) -> int:
        return sum(self.causes.values())

    @property
    def judged(self) -> int:
        """A refused, held or cancelled call is neither a success nor a failure."""
        return self.outcomes.get(Outcome.OK, 0) + self.failures

    @property
    def refused(self) -> int:
        return self.outcomes.get(Outcome.REFUSED, 0)

    @property
    def success(self) -> float | None:
        return 100 * (1 - self.failures / self.judged) if self.judged else None

    @property
    def p95_ms(self) -> float | None:
        left = math.ceil(sum(self.durations.values()) * 0.95)
        for power in sorted(self.durations):
            if (left := left - self.durations[power]) <= 0:
                return SLOW_MS * STEP**power
        return None

    @property
    def is_slow(self) -> bool:
        return (self.p95_ms or 0) > SLOW_MS

    @property
    def tokens_per_session(self) -> int | None:
        return round(self.tokens / self.sessions) if self.sessions else None


def _add(counts: dict[K, int], more: dict[K, int]) -> None:
    for key, count in more.items():
        counts[key] = counts.get(key, 0) + count


def of_call(outcome: str, cause: str | None, duration_ms: float | None, tokens: int, times: int) -> Figures:
    causes = {cause or outcome: times} if outcome in FAILURES else {}
    power = {} if duration_ms is None else {math.ceil(math.log(max(duration_ms, 1) / SLOW_MS, STEP)): times}
    return Figures({outcome: times}, causes, power, tokens)


def total(parts: Iterable[Figures]) -> Figures:
    whole = Figures()
    for part in parts:
        whole.add(part)
    return whole
