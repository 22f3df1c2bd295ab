"""Calling a tool from the console, by the same path as a host."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.translation import gettext as _

from mcpcenter.calls.console_call import call_tool
from mcpcenter.calls.pipeline.respond import find_ticket
from mcpcenter.console.display.template_filters import can_run_again
from mcpcenter.console.forms.tool_arguments import ArgumentsForm
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.models import Approval, Call
from mcpcenter.policy.decide import list_usable_tools
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.listing.tool_lists import CONTINUE_TOOL
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.queries.audit_log.credential_masking import mask_exposed_credentials
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.policy_snapshot import snapshot


class TryIt(ConsolePage):
    template = "console/try.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        assert self.actor.user
        usable = list_usable_tools(
            snapshot.get_snapshot(), Caller(self.actor.user.pk, is_local=False), snapshot.build_facts()
        )
        tools = {tool.exposed_name: (tool, decision) for tool, decision in usable if tool.kind is ToolKind.TOOL}
        tool, decision = tools.get(request.GET.get("tool", ""), (None, None))
        posted = request.POST if request.method == "POST" and "ticket" not in request.POST else None
        form = ArgumentsForm(tool.definition, posted) if tool else None
        if form and (again := request.GET.get("again", "")).isdecimal():
            record = mask_exposed_credentials([get_object_or_404(select_visible(self.actor, Call), pk=again[:18])])[
                0
            ].record
            form.start_with(record["arguments"] if can_run_again(record) else {})
        answer: Json | None = None
        if "ticket" in request.POST:
            answer = call_tool(CONTINUE_TOOL, {"ticket": request.POST["ticket"]}, by=self.actor)
        elif tool and form and form.is_valid():
            answer = call_tool(tool.exposed_name, form.arguments(), by=self.actor)
        ticket = answer and find_ticket(answer)
        return self.render(
            _("Try it"),
            tools=[tool for tool, _decision in tools.values()],
            tool=tool,
            is_withheld=request.GET.get("tool") and not tool,
            decision=decision,
            form=form,
            answer=answer,
            ticket=ticket,
            is_held=ticket and Approval.objects.filter(pk=ticket, state=Approval.State.PENDING).exists(),
        )

    post = get
