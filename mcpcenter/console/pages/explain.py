"""This module explains why a member's call would be allowed, held or refused."""

from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from mcpcenter.console.display.errors import show_error
from mcpcenter.console.forms.posted_values import remove_nul
from mcpcenter.console.forms.tool_arguments import ArgumentsForm
from mcpcenter.console.links import get_page_url
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.models import Rule, Tool, User
from mcpcenter.policy.skill_expressions import SKILLS_SERVER
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.messages.decisions import format_reason
from mcpcenter.queries.policy.explain import explain_call
from mcpcenter.queries.policy.tool_lookup import find_tool_by_either_name, list_visible_tools
from mcpcenter.queries.policy_snapshot import snapshot


class ExplainPage(ConsolePage):
    """This page decides a call by the grants, and by the rules too once arguments are posted. It calls nothing."""

    template = "console/explain.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        query = request.POST or request.GET
        name = remove_nul(query.get("tool", ""))
        username = remove_nul(query.get("member", "")) or str(request.user)
        member = select_visible(self.actor, User).filter(username=username).first()
        policy = snapshot.get_snapshot()
        names = self._list_tool_names(policy)
        context: dict[str, Any] = {"names": names, "name": name, "username": username, "member": member}
        try:
            tool = find_tool_by_either_name(policy, name, list_visible_tools(policy, self.actor)) if name else None
        except ValidationError as error:
            show_error(request, error)
            return self.render(_("Explain"), **context)
        form = ArgumentsForm(tool.definition, request.POST or None) if tool and tool.exposed_name in names else None
        if member and name:
            arguments = form.get_arguments() if form and form.is_valid() else None
            context |= self._explain(member, name, arguments)
        return self.render(_("Explain"), form=form, **context)

    post = get

    def _list_tool_names(self, policy: snapshot.CenterSnapshot) -> list[str]:
        """Return the names of the tools that the actor may see, and of all skills."""
        tools = select_visible(self.actor, Tool).filter(kind=ToolKind.TOOL)
        skill_names = [skill.exposed_name for skill in policy.tools_by_server[SKILLS_SERVER].tools]
        return sorted([*tools.order_by().values_list("exposed_name", flat=True), *skill_names])

    def _explain(self, member: User, name: str, arguments: Json | None) -> dict[str, Any]:
        explanation = explain_call(member, name, arguments, by=self.actor)
        source = explanation.source
        link = None
        if source and self.actor.sees_all:
            # A grant is shown on its role's or member's page.
            link = get_page_url(source if isinstance(source, Rule) else source.role or member)
        reason = explanation.decision.reason
        return {
            "explanation": explanation,
            "why": format_reason(reason.code, reason.details),
            "link": link,
            "has_arguments": arguments is not None,
        }
