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

from mcpcenter.actions.tools import Judgement, review
from mcpcenter.console.base import page_of
from mcpcenter.console.charts import charts
from mcpcenter.console.flags import confirm_posted, shown_flags
from mcpcenter.console.pages.base import Page
from mcpcenter.models import Alert, Controls, Server, Skill, Token, Tool, Verification
from mcpcenter.models.insight import DAY, HOUR
from mcpcenter.policy.approvers import gaps
from mcpcenter.queries import figures, homes, search, snapshot
from mcpcenter.queries.access import may, visible
from mcpcenter.queries.approvals import pending, with_details
from mcpcenter.queries.checks import failing
from mcpcenter.queries.credentials import needs
from mcpcenter.queries.exposures import advice_on, own_to_rotate, to_rotate
from mcpcenter.queries.names import flagged_for
from mcpcenter.queries.servers import trouble_of, with_status
from mcpcenter.queries.skills import flaws
from mcpcenter.queries.wording import alert_text, request_text, some
from mcpcenter.upstream.steps import is_down

RANGES = {"1": (HOUR, 24), "7": (DAY, 7), "30": (DAY, 30)}
MOST = 10
MAX_FLAGS = 50


class Home(Page):
    template = "console/home.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        servers: list[Any] = list(with_status(visible(self.actor, Server)))
        server, tool = (request.GET.get(name, "").replace("\0", "") for name in ("server", "tool"))
        inspected = [each.slug for each in servers if may(self.actor, "inspect", each)]
        if server and server not in inspected:
            raise PermissionDenied
        context = self._figures(inspected, server, tool if server else "") if inspected else {}
        if server:
            return self.render(f"{server} {tool}".strip(), **context)
        managed = [each for each in servers if may(self.actor, "review", each)]
        flags = flagged_for(self.actor)
        return self.render(
            _("Overview"),
            **context,
            attention=list(self._attention(managed)),
            flags=shown_flags(flags[:MAX_FLAGS], self.actor),
            more_flags=len(flags[MAX_FLAGS:]),
            unused=figures.unused(Tool.objects.filter(server__in=managed), MOST),
            verification=Verification.objects.last() if self.actor.sees_all else None,
            controls=Controls.objects.get(),
            calls=search.page(self.actor, {}, 5).events,
        )

    def post(self, request: HttpRequest) -> HttpResponse:
        if "confirm" in request.POST:
            assert self.site
            return confirm_posted(self.site, request, self.actor)
        tool = get_object_or_404(visible(self.actor, Tool), kind="tool", exposed_name=self.typed("retire"))
        review(tool.server, [Judgement(tool.pk, "")], by=self.actor)
        return redirect("admin:index")

    def _figures(self, inspected: list[str], server: str, tool: str) -> dict[str, Any]:
        days = asked if (asked := self.request.GET.get("days", "")) in RANGES else "1"
        span = RANGES[days]
        parts = {} if tool else figures.by_tool(*span, server) if server else figures.by_server(*span)
        rows = sorted(
            ((name, each) for name, each in parts.items() if server or name in inspected),
            key=lambda row: (not row[1].is_slow, -row[1].failures, -row[1].judged),
        )
        shown = figures.series(*span, server, tool) if server or self.actor.sees_all else None
        causes = sorted(shown.whole.causes.items(), key=lambda cause: -cause[1]) if shown else ()
        about = {"server": server, "tool": tool, "days": days, "ranges": RANGES, "causes": causes, "has_figures": True}
        return about | {"rows": rows[:100], "whole": shown and shown.whole, "charts": shown and charts(shown)}

    def _attention(self, managed: list[Any]) -> Iterator[tuple[str, str, str]]:
        """Each with its badge and its link."""
        actor = self.actor
        for alert in (
            Alert.objects.exclude(condition__in=("down", "credential", "check"))[:MOST] if actor.sees_all else ()
        ):
            yield _("alert"), alert_text(alert.condition, alert.about), reverse("admin:mcpcenter_call_changelist")
        for approval in with_details(pending(actor)).order_by("created_at")[:MOST]:
            yield approval.grade or "pending", request_text(approval), reverse("admin:approval", args=[approval.pk])
        own = own_to_rotate(actor)
        for exposure in own:
            yield _("alert"), advice_on(exposure), reverse("admin:credentials")
        exposed = to_rotate(actor).exclude(pk__in=own)
        for exposure in exposed[:MOST]:
            yield _("alert"), advice_on(exposure), reverse("admin:mcpcenter_secret_changelist")
        if (more := exposed.count() - MOST) > 0:
            text = _("More credentials to rotate: %(count)d") % {"count": more}
            yield _("alert"), text, reverse("admin:mcpcenter_secret_changelist")
        for need in needs(actor):
            if need.given and need.given.is_refused:
                yield "failed", alert_text("credential", need.server.slug), reverse("admin:credentials")
        for server in managed:
            if is_down(server.last_cause):
                yield "failed", alert_text(trouble_of(server), server.slug), page_of(server)
            if server.unreviewed:
                text = _("%(server)s has %(number)s to review") % {"server": server, "number": server.unreviewed}
                yield "unreviewed", text, reverse("admin:review", args=[server.slug])
        slugs, policy = set(map(str, managed)), snapshot.current()
        for server in managed:
            if (loaded := policy.servers.get(server.pk)) and loaded.load_error:
                text = _("%(server)s is suspended, because its settings cannot be loaded: %(why)s")
                yield "suspended", text % {"server": server, "why": loaded.load_error}, page_of(server)
        for result in failing():
            if (subject := result.of or result.server) and slugs & (
                result.of.skill.servers if result.of else {result.name}
            ):
                yield "failed", alert_text("check", result.name), page_of(subject)
        for skill in visible(actor, Skill):
            if found := flaws(skill, policy):
                yield _("skill"), f"{skill}: {found[0]}", page_of(skill)
        for gap in islice(gaps(policy, snapshot.facts()), MOST) if actor.sees_all else ():
            text = _("%(tool)s needs %(needed)s approval(s), and %(member)s has %(approvers)s approver(s)")
            told = {
                "tool": gap.tool.exposed_name,
                "needed": gap.needed,
                "member": gap.member,
                "approvers": gap.approvers,
            }
            yield _("too few approvers"), text % told, reverse("admin:mcpcenter_role_changelist")
        for text in homes.set_aside_notices() if actor.is_admin else ():
            yield _("set aside"), text, reverse("admin:mcpcenter_server_changelist")
        if ownerless := [server for server in managed if server.owner_id is None]:
            yield _("no owner"), some([server.slug for server in ownerless], MOST), page_of(ownerless[0])
        soon = visible(actor, Token).filter(revoked_at=None, expires_at__range=(now(), now() + timedelta(days=7)))
        for token in soon.select_related("member").order_by("expires_at")[:MOST]:
            yield _("expires soon"), f"{token.member}: {token}", page_of(token)
