"""What there is, and asking for it."""

from collections import defaultdict

from django import forms
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _
from unfold.widgets import UnfoldAdminSelectWidget, UnfoldAdminTextareaWidget

from mcpcenter.actions import access_requests
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.models import Role, Server
from mcpcenter.models.approvals import MAX_NOTE_LENGTH
from mcpcenter.policy.skill_expressions import SKILLS_SERVER
from mcpcenter.policy.snapshot import Tool
from mcpcenter.queries.policy.catalogue import build_catalogue_entry, find_role_or_tool, is_in_catalogue, matches_search
from mcpcenter.queries.policy_snapshot import snapshot

DURATIONS = {1: _("1 hour"), 8: _("8 hours"), 24: _("1 day"), 168: _("7 days"), 720: _("30 days")}


class Catalogue(ConsolePage):
    template = "console/catalogue.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        assert self.actor.member
        policy, member_id, chosen = snapshot.get_snapshot(), self.actor.member.pk, request.GET.get("server")
        wanted, tools = request.GET.get("q", "").strip(), defaultdict[str, list[Tool]](list)
        for tool in filter(is_in_catalogue, policy.tools):
            tools[tool.server.slug].append(tool)
        servers = [
            (row, len(tools[row.slug]))
            for row in Server.objects.select_related("owner")
            if tools[row.slug]
            and chosen in (None, row.slug)
            and (not wanted or matches_search(wanted, tools[row.slug], row.slug, row.title, row.description))
        ]
        skills = () if chosen else policy.tools_by_server[SKILLS_SERVER].tools
        held = self.actor.member.memberships.filter(expires_at=None).values("role")
        return self.render(
            _("Catalogue"),
            wanted=wanted,
            servers=servers,
            offers=[build_catalogue_entry(policy, member_id, tool) for tool in tools[chosen or ""]],
            skills=[
                build_catalogue_entry(policy, member_id, skill) for skill in skills if matches_search(wanted, [skill])
            ],
            roles=() if chosen or wanted else Role.objects.exclude(pk__in=held),
        )


class AccessForm(forms.Form):
    hours = forms.TypedChoiceField(
        label=_("For how long"), choices=DURATIONS, coerce=int, initial=8, widget=UnfoldAdminSelectWidget
    )
    reason = forms.CharField(label=_("Why"), max_length=MAX_NOTE_LENGTH, widget=UnfoldAdminTextareaWidget({"rows": 3}))


class AskForAccess(ConsolePage):
    template = "console/ask.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        if (wanted := find_role_or_tool(request.GET.get("role"), request.GET.get("tool"))) is None:
            raise Http404
        form = AccessForm(request.POST or None)
        if form.is_valid():
            try:
                return redirect(
                    "admin:approval", access_requests.request_access(wanted, **form.cleaned_data, by=self.actor).pk
                )
            except ValidationError as refusal:
                form.add_error(None, refusal)
        return self.render(_("Ask for %(name)s") % {"name": wanted}, form=form)

    post = get
