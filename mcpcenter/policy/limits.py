"""Rate limits and budgets."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

PERIOD_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400}
BYTES_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1500


class CountedFor(StrEnum):
    TOKEN = auto()
    MEMBER = auto()
    ALL = auto()


class WindowUsage(NamedTuple):
    amount: int
    window_end: float


class Quota(NamedTuple):
    counter: str
    max_amount: int
    window_end: float  # If this opens its window.


def is_open(counter: str, used: WindowUsage, now: float) -> bool:
    """A window that ends later than any could was opened before the clock was set back. A day may have 25 hours."""
    return now < used.window_end <= now + int(counter.split(":")[1].rstrip("t")) * 1.05 + 5


UsageByCounter = Mapping[str, WindowUsage]


@dataclass(frozen=True, slots=True)
class Limit:
    id: int
    role: str | None
    each: CountedFor
    max_amount: int
    seconds: int
    is_budget: bool  # It counts estimated result tokens, not calls.

    def counter(self, member_id: int, token_id: int | None) -> str:
        whose = {CountedFor.TOKEN: f"{member_id}.{token_id}", CountedFor.MEMBER: member_id, CountedFor.ALL: ""}[
            self.each
        ]
        return f"{self.id}:{self.seconds}{'t' * self.is_budget}:{whose}"
