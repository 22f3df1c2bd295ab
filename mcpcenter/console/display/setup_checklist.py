"""The way from an empty center to its first call, which administrators see on every page until then."""

from dataclasses import dataclass

from django.urls import reverse
from django.utils.http import urlencode
from django.utils.translation import gettext as _

from audit.models import Event
from mcpcenter.console.admin_base.model_admin import get_page_url
from mcpcenter.models import Grant, Server, Tool
from mcpcenter.queries.auth.actor import Actor


@dataclass(frozen=True, slots=True)
class Step:
    title: str
    is_done: bool
    advice: str
    links: dict[str, str]


def checklist(actor: Actor) -> list[Step]:
    if not (actor.is_admin and actor.member) or Event.objects.filter(closes__isnull=False).exists():
        return []
    found = Tool.objects.exclude(seen=None).select_related("server").order_by("-grade").first()
    server = found.server if found else Server.objects.first()
    registering = {
        _("Register a server"): reverse("admin:mcpcenter_server_add"),
        _("Import servers"): reverse("admin:import"),
    }
    role = urlencode({"server": server.pk if server else "", "member": actor.member.pk})
    return [
        Step(
            _("Register"),
            bool(found),
            _("Give an MCP server's URL or command, and the center finds its tools."),
            {_("See why it has no tools"): get_page_url(server)} if server else registering,
        ),
        Step(
            _("Grade"),
            bool(found and found.grade),
            _("Say how risky each tool is. The center suggests a grade."),
            {_("Grade the tools"): reverse("admin:review", args=[server.slug])} if server else {},
        ),
        Step(
            _("Grant"),
            Grant.objects.exists(),
            _("Nobody may call a tool until it is granted, not even you."),
            {_("Make a role"): f"{reverse('admin:mcpcenter_role_add')}?{role}"},
        ),
        Step(
            _("First call"),
            False,
            _("Call a tool from your AI host, or from here. It is checked and recorded either way."),
            {_("Connect your host"): reverse("admin:connect"), _("Try a tool here"): reverse("admin:try")},
        ),
    ]
