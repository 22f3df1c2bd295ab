"""Bars over time, as values for a template."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from django.utils.translation import gettext_lazy as _

from mcpcenter.policy.call_stats import CallStats
from mcpcenter.queries.audit_log.call_stats import StatsSeries

CHARTS: dict[Any, tuple[Callable[[CallStats], float | None], Callable[[CallStats], bool]]] = {
    _("Calls"): (lambda figures: figures.rated_calls, lambda figures: False),
    _("Success (%)"): (lambda figures: figures.success, lambda figures: figures.failures * 100 > figures.rated_calls),
    _("p95 (ms)"): (lambda figures: figures.p95_ms, lambda figures: figures.is_slow),
    _("Result tokens a session"): (lambda figures: figures.tokens_per_session, lambda figures: False),
}


def build_charts(series: StatsSeries) -> list[dict[str, Any]]:
    made = []
    for title, (value_of, is_bad) in CHARTS.items():
        top = max(value_of(figures) or 0 for figures in series.periods.values()) or 1
        bars = [
            (datetime.fromtimestamp(start, UTC), value_of(each), round((value_of(each) or 0) / top * 100), is_bad(each))
            for start, each in series.periods.items()
        ]
        made.append({"title": title, "value": value_of(series.total), "is_bad": is_bad(series.total), "bars": bars})
    return made
