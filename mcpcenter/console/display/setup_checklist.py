"""This module lists the steps from an empty center to its first call. Administrators see them on every page."""

from dataclasses import dataclass

from django.urls import reverse
from django.utils.http import urlencode
from django.utils.translation import gettext as _

from audit.models import Event
from mcpcenter.console.links import get_page_url
from mcpcenter.models import Grant, Server, Tool
from mcpcenter.queries.auth.actor import Actor


@dataclass(frozen=True, slots=True)
class ChecklistStep:
    """A step says what to do next, and links to the pages where it is done."""

    title: str
    is_done: bool
    advice: str
    links: dict[str, str]  # URLs by their buttons' titles.


def build_checklist(actor: Actor) -> list[ChecklistStep]:
    """Return the steps, or none if the actor is not an administrator or the first call has been made."""
    if not (actor.is_admin and actor.member) or Event.objects.filter(closes__isnull=False).exists():
        return []
    tool = Tool.objects.exclude(seen=None).select_related("server").order_by("-grade").first()
    server = tool.server if tool else Server.objects.first()
    registration_links = {
        _("Register a server"): reverse("admin:mcpcenter_server_add"),
        _("Import servers"): reverse("admin:import"),
    }
    role_query = urlencode({"server": server.pk if server else "", "member": actor.member.pk})
    return [
        ChecklistStep(
            _("Register"),
            bool(tool),
            _("Give an MCP server's URL or command, and the center finds its tools."),
            {_("See why it has no tools"): get_page_url(server)} if server else registration_links,
        ),
        ChecklistStep(
            _("Grade"),
            bool(tool and tool.grade),
            _("Say how risky each tool is. The center suggests a grade."),
            {_("Grade the tools"): reverse("admin:review", args=[server.slug])} if server else {},
        ),
        ChecklistStep(
            _("Grant"),
            Grant.objects.exists(),
            _("Nobody may call a tool until it is granted, not even you."),
            {_("Make a role"): f"{reverse('admin:mcpcenter_role_add')}?{role_query}"},
        ),
        ChecklistStep(
            _("First call"),
            False,
            _("Call a tool from your AI host, or from here. It is checked and recorded either way."),
            {_("Connect your host"): reverse("admin:connect"), _("Try a tool here"): reverse("admin:try")},
        ),
    ]
