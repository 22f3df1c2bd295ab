"""The dashboard's figures."""

import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta

import msgspec
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from mcpcenter.models import Tally, Tool
from mcpcenter.models.rollups import DAY_SECONDS, FIVE_MINUTES_SECONDS
from mcpcenter.policy.call_stats import CallStats, sum_stats
from mcpcenter.policy.types import ToolKind

UNUSED_DAYS = 30
decode_stats = msgspec.json.Decoder(CallStats).decode


def get_period_start(moment: float, span: int) -> int:
    """Days begin at midnight in the center's time zone, by its winter time all year."""
    return int(moment - (moment - time.timezone) % span)


def _recent(span: int, periods: int) -> QuerySet[Tally]:
    return Tally.objects.filter(span=span, start__gt=get_period_start(time.time(), span) - periods * span)


def _summed(rows: QuerySet[Tally], by: str) -> dict[str, CallStats]:
    sums: dict[str, CallStats] = defaultdict(CallStats)
    for name, text in rows.values_list(by, "figures"):
        sums[name].add(decode_stats(text))
    return dict(sums)


def sum_stats_by_server(span: int, periods: int) -> dict[str, CallStats]:
    """The center's own are under the empty name."""
    return _summed(_recent(span, periods).filter(tool=""), "server")


def sum_recent_stats() -> dict[str, CallStats]:
    """By server, over the last 10 to 15 minutes."""
    return sum_stats_by_server(FIVE_MINUTES_SECONDS, 3)


def sum_stats_by_tool(span: int, periods: int, server: str) -> dict[str, CallStats]:
    return _summed(_recent(span, periods).filter(server=server).exclude(tool=""), "tool")


@dataclass(frozen=True, slots=True)
class StatsSeries:
    periods: dict[int, CallStats]
    total: CallStats


def load_series(span: int, periods: int, server: str = "", tool: str = "") -> StatsSeries:
    starts = range(get_period_start(time.time(), span), 0, -span)[:periods][::-1]
    stored = Tally.objects.in_bulk([Tally.build_key(span, start, server, tool) for start in starts])
    found = {row.start: decode_stats(row.figures) for row in stored.values()}
    return StatsSeries({start: found.get(start) or CallStats() for start in starts}, sum_stats(found.values()))


def list_unused_tools(tools: QuerySet[Tool], most: int) -> list[Tool]:
    """Graded tools of servers that have been here for the whole time, and that nobody has asked for."""
    old = tools.filter(kind=ToolKind.TOOL, server__first_discovered_at__lt=timezone.now() - timedelta(days=UNUSED_DAYS))
    asked = _recent(DAY_SECONDS, UNUSED_DAYS + 1).filter(tool=OuterRef("name"), server=OuterRef("server__slug"))
    return list(old.exclude(grade="").exclude(Exists(asked)).order_by("exposed_name")[:most])
