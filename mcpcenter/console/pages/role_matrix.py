"""This module shows the matrix of what each role may do with each tool."""

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext as _

from mcpcenter.console.display.template_filters import format_badge
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.models import Role
from mcpcenter.policy.decision import Decision, ReasonCode
from mcpcenter.policy.types import ToolKind, Verdict
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.policy.role_matrix import build_role_matrix
from mcpcenter.queries.policy_snapshot import snapshot

TOOLS_PER_PAGE = 40


class RoleMatrixPage(ConsolePage):
    """This page has a row for each graded tool and a column for each role."""

    template = "console/matrix.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        require_permission(self.actor, Verb.INSPECT, Role)
        policy = snapshot.get_snapshot()
        server = request.GET.get("server", "")
        tools = [
            tool
            for tool in policy.tools
            if tool.grade and server in ("", tool.server.slug) and tool.kind is not ToolKind.INSTRUCTIONS
        ]
        tools.sort(key=lambda tool: tool.exposed_name)
        page = Paginator(tools, TOOLS_PER_PAGE).get_page(request.GET.get("page"))
        roles = list(policy.grants)
        rows = [
            (tool, format_html_join("", "<td>{}</td>", ([_format_cell(decision)] for decision in decisions)))
            for tool, decisions in build_role_matrix(policy, list(page), roles)
        ]
        return self.render(
            _("Roles and tools"), servers=policy.endpoints.keys(), server=server, page=page, roles=roles, rows=rows
        )


def _format_cell(decision: Decision) -> str:
    if decision.verdict is Verdict.HOLD:
        return format_html("{} {}", format_badge(decision.verdict), decision.approvals)
    return "–" if decision.reason.code is ReasonCode.NOT_GRANTED else format_badge(decision.verdict)
