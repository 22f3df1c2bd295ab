"""This module reads the call statistics for the dashboard, the metrics and the alerts.

A `span` is the length of a period in seconds, and `periods` is how many of the latest periods to cover.
"""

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
    """Return the start of the period that contains a timestamp.

    Days begin at midnight in the center's time zone, by its standard time all year.
    """
    return int(moment - (moment - time.timezone) % span)


def _select_recent_tallies(span: int, periods: int) -> QuerySet[Tally]:
    return Tally.objects.filter(span=span, start__gt=get_period_start(time.time(), span) - periods * span)


def _sum_tallies(rows: QuerySet[Tally], column: str) -> dict[str, CallStats]:
    sums: dict[str, CallStats] = defaultdict(CallStats)
    for name, text in rows.values_list(column, "figures"):
        sums[name].add(decode_stats(text))
    return dict(sums)


def sum_stats_by_server(span: int, periods: int) -> dict[str, CallStats]:
    """Return the statistics by server name. The totals for the whole center are under the empty name."""
    return _sum_tallies(_select_recent_tallies(span, periods).filter(tool=""), "server")


def sum_recent_stats() -> dict[str, CallStats]:
    """Return the statistics of the last 10 to 15 minutes, by server name."""
    return sum_stats_by_server(FIVE_MINUTES_SECONDS, 3)


def sum_stats_by_tool(span: int, periods: int, server: str) -> dict[str, CallStats]:
    return _sum_tallies(_select_recent_tallies(span, periods).filter(server=server).exclude(tool=""), "tool")


@dataclass(frozen=True, slots=True)
class StatsSeries:
    """A series has the statistics of consecutive periods, oldest first and by start time, and their total."""

    periods: dict[int, CallStats]
    total: CallStats


def load_series(span: int, periods: int, server: str = "", tool: str = "") -> StatsSeries:
    """Return the series of a tool, of a server if no tool is given, or of the whole center if neither is."""
    starts = range(get_period_start(time.time(), span), 0, -span)[:periods][::-1]
    stored = Tally.objects.in_bulk([Tally.build_key(span, start, server, tool) for start in starts])
    found = {row.start: decode_stats(row.figures) for row in stored.values()}
    return StatsSeries({start: found.get(start) or CallStats() for start in starts}, sum_stats(found.values()))


def list_unused_tools(tools: QuerySet[Tool], limit: int) -> list[Tool]:
    """Return the graded tools that nobody has called for UNUSED_DAYS, on servers that are at least that old."""
    old = tools.filter(kind=ToolKind.TOOL, server__first_discovered_at__lt=timezone.now() - timedelta(days=UNUSED_DAYS))
    called = _select_recent_tallies(DAY_SECONDS, UNUSED_DAYS + 1).filter(
        tool=OuterRef("name"), server=OuterRef("server__slug")
    )
    return list(old.exclude(grade="").exclude(Exists(called)).order_by("exposed_name")[:limit])
