"""This module turns call statistics into the bar charts of the overview page."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from django.utils.translation import gettext_lazy as _

from mcpcenter.policy.call_stats import CallStats
from mcpcenter.queries.audit_log.call_stats import StatsSeries


@dataclass(frozen=True, slots=True)
class Chart:
    """A chart says which value of the statistics it plots, and when that value is shown as a problem."""

    title: Any
    get_value: Callable[[CallStats], float | None]
    is_bad: Callable[[CallStats], bool] = lambda stats: False


CHARTS = [
    Chart(_("Calls"), lambda stats: stats.rated_calls),
    Chart(_("Success (%)"), lambda stats: stats.success, lambda stats: stats.failures * 100 > stats.rated_calls),
    Chart(_("p95 (ms)"), lambda stats: stats.p95_ms, lambda stats: stats.is_slow),
    Chart(_("Result tokens a session"), lambda stats: stats.tokens_per_session),
]


def build_charts(series: StatsSeries) -> list[dict[str, Any]]:
    """Return, for the template, each chart's title, its value over the whole series, and its bars."""
    return [
        {
            "title": chart.title,
            "value": chart.get_value(series.total),
            "is_bad": chart.is_bad(series.total),
            "bars": _build_bars(chart, series),
        }
        for chart in CHARTS
    ]


def _build_bars(chart: Chart, series: StatsSeries) -> list[tuple[datetime, float | None, int, bool]]:
    """Return each period's start, its value, its height in percent of the highest, and whether it is a problem."""
    highest = max(chart.get_value(stats) or 0 for stats in series.periods.values()) or 1
    bars = []
    for start, stats in series.periods.items():
        value = chart.get_value(stats)
        height = round((value or 0) / highest * 100)
        bars.append((datetime.fromtimestamp(start, UTC), value, height, chart.is_bad(stats)))
    return bars
