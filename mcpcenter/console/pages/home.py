"""This module is the console's home page, Overview, with the call statistics and what needs attention."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _

from mcpcenter.actions.servers.tool_review import ToolReview, review_tools
from mcpcenter.console.display.charts import build_charts
from mcpcenter.console.editing.name_confirmation import build_flag_rows, confirm_posted_names
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.console.pages.needs_attention import MAX_ITEMS_PER_KIND, list_attention_items
from mcpcenter.models import Controls, Server, Tool, Verification
from mcpcenter.models.rollups import DAY_SECONDS, HOUR_SECONDS
from mcpcenter.policy.call_stats import CallStats
from mcpcenter.queries.audit_log import call_stats, search
from mcpcenter.queries.auth.permissions import Verb, has_permission
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.policy.name_flags import collect_home_page_flags
from mcpcenter.queries.servers.status import annotate_status
from mcpcenter.queries.worker_status import load_worker_status

# For each choice of days, this gives the length of a chart's periods and their number.
RANGES = {"1": (HOUR_SECONDS, 24), "7": (DAY_SECONDS, 7), "30": (DAY_SECONDS, 30)}
MAX_FLAGS = 50
MAX_STATS_ROWS = 100
MAX_LATEST_CALLS = 5


class Home(ConsolePage):
    """The page shows the whole center or, with `?server=` and `?tool=`, only the statistics of those."""

    template = "console/home.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        servers: list[Any] = list(annotate_status(select_visible(self.actor, Server)))
        slug = request.GET.get("server", "").replace("\0", "")
        tool = request.GET.get("tool", "").replace("\0", "") if slug else ""
        inspectable = [server.slug for server in servers if has_permission(self.actor, Verb.INSPECT, server)]
        if slug and slug not in inspectable:
            raise PermissionDenied
        context = self._build_stats_context(inspectable, slug, tool) if inspectable else {}
        if slug:
            return self.render(f"{slug} {tool}".strip(), **context)
        managed = [server for server in servers if has_permission(self.actor, Verb.REVIEW, server)]
        flags = collect_home_page_flags(self.actor)
        return self.render(
            _("Overview"),
            **context,
            attention=list(list_attention_items(self.actor, managed)),
            flags=build_flag_rows(flags[:MAX_FLAGS], self.actor),
            more_flags=len(flags[MAX_FLAGS:]),
            unused=call_stats.list_unused_tools(Tool.objects.filter(server__in=managed), MAX_ITEMS_PER_KIND),
            verification=Verification.objects.last() if self.actor.sees_all else None,
            worker=load_worker_status() if self.actor.sees_all else None,
            controls=Controls.objects.get(),
            calls=search.search_calls(self.actor, {}, MAX_LATEST_CALLS).events,
        )

    def post(self, request: HttpRequest) -> HttpResponse:
        """Confirm flagged names, or retire an unused tool."""
        if "confirm" in request.POST:
            assert self.site
            return confirm_posted_names(self.site, request, self.actor)
        tools = select_visible(self.actor, Tool)
        tool = get_object_or_404(tools, kind="tool", exposed_name=self.get_posted_text("retire"))
        review_tools(tool.server, [ToolReview(tool.pk, "")], by=self.actor)
        return redirect("admin:index")

    def _build_stats_context(self, inspectable: list[str], server: str, tool: str) -> dict[str, Any]:
        """Return the template's variables for the statistics of the center, of a server, or of a tool."""
        days = self.request.GET.get("days", "")
        if days not in RANGES:
            days = "1"
        context: dict[str, Any] = {"has_figures": True, "server": server, "tool": tool, "days": days, "ranges": RANGES}
        context["rows"] = [] if tool else _list_stats_rows(days, inspectable, server)
        if server or self.actor.sees_all:
            series = call_stats.load_series(*RANGES[days], server, tool)
            context["whole"] = series.total
            context["causes"] = sorted(series.total.causes.items(), key=lambda cause: -cause[1])
            context["charts"] = build_charts(series)
        return context


def _list_stats_rows(days: str, inspectable: list[str], server: str) -> list[tuple[str, CallStats]]:
    """Return the statistics of each tool of `server`, or else of each inspectable server, with the worst first."""
    if server:
        rows = list(call_stats.sum_stats_by_tool(*RANGES[days], server).items())
    else:
        by_server = call_stats.sum_stats_by_server(*RANGES[days])
        rows = [(slug, stats) for slug, stats in by_server.items() if slug in inspectable]
    rows.sort(key=lambda row: (not row[1].is_slow, -row[1].failures, -row[1].rated_calls))
    return rows[:MAX_STATS_ROWS]
