"""The dashboard's figures."""

import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta

import msgspec
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from mcpcenter.models import Tally, Tool
from mcpcenter.models.insight import DAY, MINUTES_5
from mcpcenter.policy.figures import Figures, total
from mcpcenter.policy.words import Kind

UNUSED_DAYS = 30
decode = msgspec.json.Decoder(Figures).decode


def start_of(moment: float, span: int) -> int:
    """Days begin at midnight in the center's time zone, by its winter time all year."""
    return int(moment - (moment - time.timezone) % span)


def _recent(span: int, periods: int) -> QuerySet[Tally]:
    return Tally.objects.filter(span=span, start__gt=start_of(time.time(), span) - periods * span)


def _summed(rows: QuerySet[Tally], by: str) -> dict[str, Figures]:
    sums: dict[str, Figures] = defaultdict(Figures)
    for name, text in rows.values_list(by, "figures"):
        sums[name].add(decode(text))
    return dict(sums)


def by_server(span: int, periods: int) -> dict[str, Figures]:
    """The center's own are under the empty name."""
    return _summed(_recent(span, periods).filter(tool=""), "server")


def lately() -> dict[str, Figures]:
    """By server, over the last 10 to 15 minutes."""
    return by_server(MINUTES_5, 3)


def by_tool(span: int, periods: int, server: str) -> dict[str, Figures]:
    return _summed(_recent(span, periods).filter(server=server).exclude(tool=""), "tool")


@dataclass(frozen=True, slots=True)
class Series:
    periods: dict[int, Figures]
    whole: Figures


def series(span: int, periods: int, server: str = "", tool: str = "") -> Series:
    starts = range(start_of(time.time(), span), 0, -span)[:periods][::-1]
    stored = Tally.objects.in_bulk([Tally.key(span, start, server, tool) for start in starts])
    found = {row.start: decode(row.figures) for row in stored.values()}
    return Series({start: found.get(start) or Figures() for start in starts}, total(found.values()))


def unused(tools: QuerySet[Tool], most: int) -> list[Tool]:
    """Graded tools of servers that have been here for the whole time, and that nobody has asked for."""
    old = tools.filter(kind=Kind.TOOL, server__first_discovered_at__lt=timezone.now() - timedelta(days=UNUSED_DAYS))
    asked = _recent(DAY, UNUSED_DAYS + 1).filter(tool=OuterRef("name"), server=OuterRef("server__slug"))
    return list(old.exclude(grade="").exclude(Exists(asked)).order_by("exposed_name")[:most])
