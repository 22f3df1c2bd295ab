"""Why a member's call would be allowed, held or refused, and what each role may do."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext as _

from mcpcenter.console.base import page_of
from mcpcenter.console.pages.arguments import ArgumentsForm
from mcpcenter.console.pages.base import Page
from mcpcenter.console.tags import badge
from mcpcenter.models import Role, Rule, Tool, User
from mcpcenter.policy.decision import Code, Decision
from mcpcenter.policy.skills import SKILLS
from mcpcenter.policy.words import Kind, Verdict
from mcpcenter.queries import snapshot
from mcpcenter.queries.access import require, visible
from mcpcenter.queries.explain import explain, known_tools, matrix
from mcpcenter.queries.names import find_by_either_name
from mcpcenter.queries.wording import reason_text

TOOLS_ON_A_PAGE = 40


class Explain(Page):
    template = "console/explain.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        asked = request.POST or request.GET
        policy, tools = snapshot.current(), visible(self.actor, Tool).filter(kind=Kind.TOOL)
        skills = [skill.exposed_name for skill in policy.shelves[SKILLS].tools]
        names = sorted([*tools.order_by().values_list("exposed_name", flat=True), *skills])
        name, username = (
            asked.get("tool", "").replace("\0", ""),
            asked.get("member", "").replace("\0", "") or str(request.user),
        )
        member = visible(self.actor, User).filter(username=username).first()
        try:
            named = find_by_either_name(policy, name, known_tools(policy, self.actor)) if name else None
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages))
            return self.render(_("Explain"), names=names, name=name, username=username, member=member)
        tool = named if named and named.exposed_name in names else None
        form = ArgumentsForm(tool.definition, request.POST or None) if tool else None
        context: dict[str, Any] = {"names": names, "name": name, "username": username, "member": member, "form": form}
        if member and name:
            arguments = form.arguments() if form and form.is_valid() else None
            found = explain(member, name, arguments, by=self.actor)
            # A grant is shown on its role's or member's page.
            holder = found.source and (found.source if isinstance(found.source, Rule) else found.source.role or member)
            link = page_of(holder) if holder and self.actor.sees_all else None
            why = reason_text(found.decision.reason.code, found.decision.reason.details)
            context |= {"found": found, "why": why, "link": link, "has_arguments": arguments is not None}
        return self.render(_("Explain"), **context)

    post = get


class Matrix(Page):
    template = "console/matrix.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        require(self.actor, "inspect", Role)
        policy, server = snapshot.current(), request.GET.get("server", "")
        tools = [
            tool
            for tool in policy.tools
            if tool.grade and server in ("", tool.server.slug) and tool.kind is not Kind.INSTRUCTIONS
        ]
        page = Paginator(sorted(tools, key=lambda tool: tool.exposed_name), TOOLS_ON_A_PAGE).get_page(
            request.GET.get("page")
        )
        roles = list(policy.grants)
        rows = [
            (tool, format_html_join("", "<td>{}</td>", ([_cell(each)] for each in decisions)))
            for tool, decisions in matrix(policy, list(page), roles)
        ]
        return self.render(
            _("Roles and tools"), servers=policy.endpoints.keys(), server=server, page=page, roles=roles, rows=rows
        )


def _cell(decision: Decision) -> str:
    if decision.verdict is Verdict.HOLD:
        return format_html("{} {}", badge(decision.verdict), decision.approvals)
    return "–" if decision.reason.code is Code.NOT_GRANTED else badge(decision.verdict)
