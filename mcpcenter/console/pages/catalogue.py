"""This module shows the catalogue of servers, tools, skills and roles, and takes requests for access to them."""

from collections import defaultdict

from django import forms
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _
from unfold.widgets import UnfoldAdminSelectWidget, UnfoldAdminTextareaWidget

from mcpcenter.actions.access_requests import request_access
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.models import Role, Server
from mcpcenter.models.approvals import MAX_NOTE_LENGTH
from mcpcenter.policy.skill_expressions import SKILLS_SERVER
from mcpcenter.policy.snapshot import Tool
from mcpcenter.queries.policy.catalogue import build_catalogue_entry, find_role_or_tool, is_in_catalogue, matches_search
from mcpcenter.queries.policy_snapshot import snapshot

DURATION_LABELS_BY_HOURS = {1: _("1 hour"), 8: _("8 hours"), 24: _("1 day"), 168: _("7 days"), 720: _("30 days")}


class CataloguePage(ConsolePage):
    """This page searches the servers and skills. With `?server=NAME` it lists that server's tools."""

    template = "console/catalogue.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        member = self.actor.member
        assert member
        policy = snapshot.get_snapshot()
        chosen_slug = request.GET.get("server")
        query = request.GET.get("q", "").strip()
        tools_by_slug = defaultdict[str, list[Tool]](list)
        for tool in filter(is_in_catalogue, policy.tools):
            tools_by_slug[tool.server.slug].append(tool)
        servers = []
        for server in Server.objects.select_related("owner"):
            tools = tools_by_slug[server.slug]
            if not tools or chosen_slug not in (None, server.slug):
                continue
            if not query or matches_search(query, tools, server.slug, server.title, server.description):
                servers.append((server, len(tools)))
        all_skills = () if chosen_slug else policy.tools_by_server[SKILLS_SERVER].tools
        skills = [skill for skill in all_skills if matches_search(query, [skill])]
        permanent_roles = member.memberships.filter(expires_at=None).values("role")
        return self.render(
            _("Catalogue"),
            query=query,
            servers=servers,
            offers=[build_catalogue_entry(policy, member.pk, tool) for tool in tools_by_slug[chosen_slug or ""]],
            skills=[build_catalogue_entry(policy, member.pk, skill) for skill in skills],
            roles=() if chosen_slug or query else Role.objects.exclude(pk__in=permanent_roles),
        )


class AccessRequestForm(forms.Form):
    """This form asks for how long access is wanted, and why."""

    hours = forms.TypedChoiceField(
        label=_("For how long"), choices=DURATION_LABELS_BY_HOURS, coerce=int, initial=8, widget=UnfoldAdminSelectWidget
    )
    reason = forms.CharField(label=_("Why"), max_length=MAX_NOTE_LENGTH, widget=UnfoldAdminTextareaWidget({"rows": 3}))


class AccessRequestPage(ConsolePage):
    """This page asks for the role or the tool that its URL names."""

    template = "console/ask.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        role_or_tool = find_role_or_tool(request.GET.get("role"), request.GET.get("tool"))
        if role_or_tool is None:
            raise Http404
        form = AccessRequestForm(request.POST or None)
        if form.is_valid():
            try:
                approval = request_access(role_or_tool, **form.cleaned_data, by=self.actor)
                return redirect("admin:approval", approval.pk)
            except ValidationError as error:
                form.add_error(None, error)
        return self.render(_("Ask for %(name)s") % {"name": role_or_tool}, form=form)

    post = get
