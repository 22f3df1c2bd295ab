"""The first page: the figures, and what needs attention."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils.timezone import now
from django.utils.translation import gettext as _

from mcpcenter.actions.servers.tool_review import ToolReview, review_tools
from mcpcenter.console.display.charts import build_charts
from mcpcenter.console.editing.name_confirmation import build_flag_rows, confirm_posted_names
from mcpcenter.console.links import get_page_url
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.models import Alert, Controls, Server, Skill, Token, Tool, Verification
from mcpcenter.models.rollups import DAY_SECONDS, HOUR_SECONDS
from mcpcenter.policy.approvers import find_approver_shortages
from mcpcenter.queries.approvals import prefetch_approval_details, select_pending_approvals
from mcpcenter.queries.audit_log import call_stats, search
from mcpcenter.queries.auth.permissions import Verb, has_permission
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.checks import select_failing_results
from mcpcenter.queries.credentials.exposures import (
    format_rotation_advice,
    select_open_exposures,
    select_own_open_exposures,
)
from mcpcenter.queries.credentials.member_credentials import list_required_credentials
from mcpcenter.queries.messages import format_alert, format_approval_request, format_name_list
from mcpcenter.queries.policy.name_flags import collect_home_page_flags
from mcpcenter.queries.policy_snapshot import snapshot
from mcpcenter.queries.servers import home_folders
from mcpcenter.queries.servers.status import annotate_status, get_outage_condition
from mcpcenter.queries.skills import list_skill_problems
from mcpcenter.upstream.diagnosis_steps import is_down

RANGES = {"1": (HOUR_SECONDS, 24), "7": (DAY_SECONDS, 7), "30": (DAY_SECONDS, 30)}
MAX_ITEMS_PER_KIND = 10
MAX_FLAGS = 50


class Home(ConsolePage):
    template = "console/home.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        servers: list[Any] = list(annotate_status(select_visible(self.actor, Server)))
        server, tool = (request.GET.get(name, "").replace("\0", "") for name in ("server", "tool"))
        inspected = [each.slug for each in servers if has_permission(self.actor, Verb.INSPECT, each)]
        if server and server not in inspected:
            raise PermissionDenied
        context = self._figures(inspected, server, tool if server else "") if inspected else {}
        if server:
            return self.render(f"{server} {tool}".strip(), **context)
        managed = [each for each in servers if has_permission(self.actor, Verb.REVIEW, each)]
        flags = collect_home_page_flags(self.actor)
        return self.render(
            _("Overview"),
            **context,
            attention=list(self._attention(managed)),
            flags=build_flag_rows(flags[:MAX_FLAGS], self.actor),
            more_flags=len(flags[MAX_FLAGS:]),
            unused=call_stats.list_unused_tools(Tool.objects.filter(server__in=managed), MAX_ITEMS_PER_KIND),
            verification=Verification.objects.last() if self.actor.sees_all else None,
            controls=Controls.objects.get(),
            calls=search.search_calls(self.actor, {}, 5).events,
        )

    def post(self, request: HttpRequest) -> HttpResponse:
        if "confirm" in request.POST:
            assert self.site
            return confirm_posted_names(self.site, request, self.actor)
        tool = get_object_or_404(
            select_visible(self.actor, Tool), kind="tool", exposed_name=self.get_posted_text("retire")
        )
        review_tools(tool.server, [ToolReview(tool.pk, "")], by=self.actor)
        return redirect("admin:index")

    def _figures(self, inspected: list[str], server: str, tool: str) -> dict[str, Any]:
        days = asked if (asked := self.request.GET.get("days", "")) in RANGES else "1"
        span = RANGES[days]
        parts = (
            {}
            if tool
            else call_stats.sum_stats_by_tool(*span, server)
            if server
            else call_stats.sum_stats_by_server(*span)
        )
        rows = sorted(
            ((name, each) for name, each in parts.items() if server or name in inspected),
            key=lambda row: (not row[1].is_slow, -row[1].failures, -row[1].rated_calls),
        )
        shown = call_stats.load_series(*span, server, tool) if server or self.actor.sees_all else None
        causes = sorted(shown.total.causes.items(), key=lambda cause: -cause[1]) if shown else ()
        about = {"server": server, "tool": tool, "days": days, "ranges": RANGES, "causes": causes, "has_figures": True}
        return about | {"rows": rows[:100], "whole": shown and shown.total, "charts": shown and build_charts(shown)}

    def _attention(self, managed: list[Any]) -> Iterator[tuple[str, str, str]]:
        """Each with its badge and its link."""
        actor = self.actor
        for alert in (
            Alert.objects.exclude(condition__in=("down", "credential", "check"))[:MAX_ITEMS_PER_KIND]
            if actor.sees_all
            else ()
        ):
            yield _("alert"), format_alert(alert.condition, alert.about), reverse("admin:mcpcenter_call_changelist")
        for approval in prefetch_approval_details(select_pending_approvals(actor)).order_by("created_at")[
            :MAX_ITEMS_PER_KIND
        ]:
            yield (
                approval.grade or "pending",
                format_approval_request(approval),
                reverse("admin:approval", args=[approval.pk]),
            )
        own = select_own_open_exposures(actor)
        for exposure in own:
            yield _("alert"), format_rotation_advice(exposure), reverse("admin:credentials")
        exposed = select_open_exposures(actor).exclude(pk__in=own)
        for exposure in exposed[:MAX_ITEMS_PER_KIND]:
            yield _("alert"), format_rotation_advice(exposure), reverse("admin:mcpcenter_secret_changelist")
        if (more := exposed.count() - MAX_ITEMS_PER_KIND) > 0:
            text = _("More credentials to rotate: %(count)d") % {"count": more}
            yield _("alert"), text, reverse("admin:mcpcenter_secret_changelist")
        for need in list_required_credentials(actor):
            if need.given and need.given.is_refused:
                yield "failed", format_alert("credential", need.server.slug), reverse("admin:credentials")
        for server in managed:
            if is_down(server.last_cause):
                yield "failed", format_alert(get_outage_condition(server), server.slug), get_page_url(server)
            if server.unreviewed:
                text = _("%(server)s has %(number)s to review") % {"server": server, "number": server.unreviewed}
                yield "unreviewed", text, reverse("admin:review", args=[server.slug])
        slugs, policy = set(map(str, managed)), snapshot.get_snapshot()
        for server in managed:
            if (loaded := policy.servers.get(server.pk)) and loaded.load_error:
                text = _("%(server)s is suspended, because its settings cannot be loaded: %(why)s")
                yield "suspended", text % {"server": server, "why": loaded.load_error}, get_page_url(server)
        for result in select_failing_results():
            if (subject := result.of or result.server) and slugs & (
                result.of.skill.servers if result.of else {result.name}
            ):
                yield "failed", format_alert("check", result.name), get_page_url(subject)
        for skill in select_visible(actor, Skill):
            if found := list_skill_problems(skill, policy):
                yield _("skill"), f"{skill}: {found[0]}", get_page_url(skill)
        for gap in (
            islice(find_approver_shortages(policy, snapshot.build_facts()), MAX_ITEMS_PER_KIND)
            if actor.sees_all
            else ()
        ):
            text = _("%(tool)s needs %(needed)s approval(s), and %(member)s has %(approvers)s approver(s)")
            told = {
                "tool": gap.tool.exposed_name,
                "needed": gap.needed,
                "member": gap.member,
                "approvers": gap.approvers,
            }
            yield _("too few approvers"), text % told, reverse("admin:mcpcenter_role_changelist")
        for text in home_folders.list_set_aside_notices() if actor.is_admin else ():
            yield _("set aside"), text, reverse("admin:mcpcenter_server_changelist")
        if ownerless := [server for server in managed if server.owner_id is None]:
            yield (
                _("no owner"),
                format_name_list([server.slug for server in ownerless], MAX_ITEMS_PER_KIND),
                get_page_url(ownerless[0]),
            )
        soon = select_visible(actor, Token).filter(
            revoked_at=None, expires_at__range=(now(), now() + timedelta(days=7))
        )
        for token in soon.select_related("member").order_by("expires_at")[:MAX_ITEMS_PER_KIND]:
            yield _("expires soon"), f"{token.member}: {token}", get_page_url(token)
