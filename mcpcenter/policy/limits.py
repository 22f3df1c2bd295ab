"""Rate limits and budgets."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

PERIODS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400}
BYTES_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1500


class Each(StrEnum):
    TOKEN = auto()
    MEMBER = auto()
    ALL = auto()


class Used(NamedTuple):
    amount: int
    until: float


class Count(NamedTuple):
    counter: str
    most: int
    until: float  # If this opens its window.


def is_open(counter: str, used: Used, now: float) -> bool:
    """A window that ends later than any could was opened before the clock was set back. A day may have 25 hours."""
    return now < used.until <= now + int(counter.split(":")[1].rstrip("t")) * 1.05 + 5


Usage = Mapping[str, Used]


@dataclass(frozen=True, slots=True)
class Limit:
    id: int
    role: str | None
    each: Each
    most: int
    seconds: int
    is_budget: bool  # It counts estimated result tokens, not calls.

    def counter(self, member_id: int, token_id: int | None) -> str:
        whose = {Each.TOKEN: f"{member_id}.{token_id}", Each.MEMBER: member_id, Each.ALL: ""}[self.each]
        return f"{self.id}:{self.seconds}{'t' * self.is_budget}:{whose}"
