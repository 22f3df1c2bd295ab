"""Why a member's call would be allowed, held or refused, and what each role may do."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext as _

from mcpcenter.console.admin_base.model_admin import get_page_url
from mcpcenter.console.display.template_filters import badge
from mcpcenter.console.forms.tool_arguments import ArgumentsForm
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.models import Role, Rule, Tool, User
from mcpcenter.policy.decision import Decision, ReasonCode
from mcpcenter.policy.skill_expressions import SKILLS_SERVER
from mcpcenter.policy.types import ToolKind, Verdict
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.messages import format_reason
from mcpcenter.queries.policy.explain import explain_call
from mcpcenter.queries.policy.role_matrix import build_role_matrix
from mcpcenter.queries.policy.tool_lookup import find_tool_by_either_name, list_visible_tools
from mcpcenter.queries.policy_snapshot import snapshot

TOOLS_ON_A_PAGE = 40


class Explain(ConsolePage):
    template = "console/explain.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        asked = request.POST or request.GET
        policy, tools = snapshot.get_snapshot(), select_visible(self.actor, Tool).filter(kind=ToolKind.TOOL)
        skills = [skill.exposed_name for skill in policy.tools_by_server[SKILLS_SERVER].tools]
        names = sorted([*tools.order_by().values_list("exposed_name", flat=True), *skills])
        name, username = (
            asked.get("tool", "").replace("\0", ""),
            asked.get("member", "").replace("\0", "") or str(request.user),
        )
        member = select_visible(self.actor, User).filter(username=username).first()
        try:
            named = find_tool_by_either_name(policy, name, list_visible_tools(policy, self.actor)) if name else None
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages))
            return self.render(_("Explain"), names=names, name=name, username=username, member=member)
        tool = named if named and named.exposed_name in names else None
        form = ArgumentsForm(tool.definition, request.POST or None) if tool else None
        context: dict[str, Any] = {"names": names, "name": name, "username": username, "member": member, "form": form}
        if member and name:
            arguments = form.arguments() if form and form.is_valid() else None
            found = explain_call(member, name, arguments, by=self.actor)
            # A grant is shown on its role's or member's page.
            holder = found.source and (found.source if isinstance(found.source, Rule) else found.source.role or member)
            link = get_page_url(holder) if holder and self.actor.sees_all else None
            why = format_reason(found.decision.reason.code, found.decision.reason.details)
            context |= {"found": found, "why": why, "link": link, "has_arguments": arguments is not None}
        return self.render(_("Explain"), **context)

    post = get


class Matrix(ConsolePage):
    template = "console/matrix.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        require_permission(self.actor, Verb.INSPECT, Role)
        policy, server = snapshot.get_snapshot(), request.GET.get("server", "")
        tools = [
            tool
            for tool in policy.tools
            if tool.grade and server in ("", tool.server.slug) and tool.kind is not ToolKind.INSTRUCTIONS
        ]
        page = Paginator(sorted(tools, key=lambda tool: tool.exposed_name), TOOLS_ON_A_PAGE).get_page(
            request.GET.get("page")
        )
        roles = list(policy.grants)
        rows = [
            (tool, format_html_join("", "<td>{}</td>", ([_cell(each)] for each in decisions)))
            for tool, decisions in build_role_matrix(policy, list(page), roles)
        ]
        return self.render(
            _("Roles and tools"), servers=policy.endpoints.keys(), server=server, page=page, roles=roles, rows=rows
        )


def _cell(decision: Decision) -> str:
    if decision.verdict is Verdict.HOLD:
        return format_html("{} {}", badge(decision.verdict), decision.approvals)
    return "–" if decision.reason.code is ReasonCode.NOT_GRANTED else badge(decision.verdict)
