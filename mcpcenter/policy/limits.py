"""Rate limits and budgets are counted in windows of time. This module defines them and their counters."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

PERIOD_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400}


class CountedFor(StrEnum):
    """A limit keeps one count for each token, one for each member, or one for all callers together."""

    TOKEN = auto()
    MEMBER = auto()
    ALL = auto()


class CounterKey(NamedTuple):
    """A key identifies one count that a limit keeps.

    It is stored as `LIMIT:SECONDS:OWNER`, with a `t` after the seconds for a budget. The owner is `MEMBER.TOKEN`,
    `MEMBER` or empty. Only this class reads or writes that format.
    """

    limit_id: int
    seconds: int
    is_budget: bool
    each: CountedFor
    member_id: int | None = None
    token_id: int | None = None  # Also None for a call from the console, which has no token.

    def encode(self) -> str:
        """Return the key as it is stored."""
        period = f"{self.seconds}t" if self.is_budget else str(self.seconds)
        if self.each is CountedFor.TOKEN:
            owner = f"{self.member_id}.{self.token_id}"
        elif self.each is CountedFor.MEMBER:
            owner = str(self.member_id)
        else:
            owner = ""
        return f"{self.limit_id}:{period}:{owner}"

    @classmethod
    def decode(cls, stored: str) -> "CounterKey":
        """Read a key that `encode` wrote."""
        limit_id, period, owner = stored.split(":")
        limit = (int(limit_id), int(period.removesuffix("t")), period.endswith("t"))
        if not owner:
            return cls(*limit, CountedFor.ALL)
        member_id, _, token_id = owner.partition(".")
        if not token_id:
            return cls(*limit, CountedFor.MEMBER, int(member_id))
        return cls(*limit, CountedFor.TOKEN, int(member_id), None if token_id == "None" else int(token_id))

    @staticmethod
    def format_limit_prefix(limit_id: int) -> str:
        """Return the text with which all stored keys of one limit begin."""
        return f"{limit_id}:"

    @staticmethod
    def get_budget_marker() -> str:
        """Return the text that the stored keys of budgets contain, and no others."""
        return "t:"


class WindowUsage(NamedTuple):
    """This holds the calls or result tokens that a counter has counted in one window."""

    amount: int
    window_end: float

    def add(self, amount: int) -> "WindowUsage":
        """Return the usage of the same window with the amount added."""
        return WindowUsage(self.amount + amount, self.window_end)


class Quota(NamedTuple):
    """A quota is one limit as it applies to one call: the counter to add to, and how high it may go."""

    counter: CounterKey
    max_amount: int
    window_end: float  # Applies only if this call opens the window.


UsageByCounter = Mapping[CounterKey, WindowUsage]


def is_window_open(counter: CounterKey, usage: WindowUsage, now: float) -> bool:
    """Return whether the usage still counts.

    A window that ends later than any could was opened before the clock was set back, so it is treated as closed. The
    margin allows for a day of 25 hours.
    """
    return now < usage.window_end <= now + counter.seconds * 1.05 + 5


@dataclass(frozen=True, slots=True)
class Limit:
    """A limit caps the calls, or the result tokens, in each period."""

    id: int
    role: str | None
    each: CountedFor
    max_amount: int
    seconds: int
    is_budget: bool  # A budget counts estimated result tokens, not calls.

    def build_counter_key(self, member_id: int, token_id: int | None) -> CounterKey:
        """Return the key of the counter that this caller's calls add to."""
        return CounterKey(
            self.id,
            self.seconds,
            self.is_budget,
            self.each,
            None if self.each is CountedFor.ALL else member_id,
            token_id if self.each is CountedFor.TOKEN else None,
        )
