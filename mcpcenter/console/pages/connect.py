"""Connecting a host."""

from dataclasses import replace
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db.models import Max
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from mcpcenter.actions import tokens
from mcpcenter.console.pages.base import Page
from mcpcenter.hosts.formats import HOSTS
from mcpcenter.hosts.host import SYSTEMS, TOKEN_VARIABLE, Host, Setup
from mcpcenter.models import Token
from mcpcenter.queries.configs import host_named, roles_with_config, setup_for
from mcpcenter.queries.credentials import needs
from mcpcenter.queries.explain import list_size


class Connect(Page):
    template = "console/connect.html"

    def _chosen(self) -> tuple[Host, str]:
        return host_named(self.request.GET.get("host") or next(iter(HOSTS))), self.request.GET.get("role", "")

    def get(self, request: HttpRequest, token: str | None = None) -> HttpResponse:
        assert self.actor.member
        (host, role), member = self._chosen(), self.actor.member
        used = member.tokens.filter(host=host.name, revoked_at=None).aggregate(at=Max("last_used_at"))["at"]
        is_oauth = request.GET.get("auth") == "oauth" and not token
        return self.render_live(
            _("Connect a host"),
            used,
            **self._files(host, replace(setup_for(self.actor, role), token=token, oauth=is_oauth)),
            host=host,
            hosts=HOSTS.values(),
            role=role,
            roles=roles_with_config(self.actor),
            is_too_large=(size := list_size(role or None, member.pk)).exceeds(host.limit),
            size=size,
            variable=TOKEN_VARIABLE,
            center=settings.PUBLIC_URL,
            is_personal=bool(token),
            used=used,
            lacking=sorted({need.server.slug for need in needs(self.actor) if not need.given}),
            is_oauth=is_oauth,
        )

    def _files(self, host: Host, setup: Setup) -> dict[str, Any]:
        install = (
            host.install(host.entry(setup)) if host.install and (host.variable or setup.token or setup.oauth) else ""
        )
        return {
            "config": host.file(setup)[1],
            "places": [(title, files) for system, title in SYSTEMS.items() if (files := host.files_on(system))],
            "more_files": [each for each in host.more_files.items() if each[0] != "managed" or self.actor.is_admin],
            "command" if " " in install else "link": install,
        }

    def post(self, request: HttpRequest) -> HttpResponse:
        assert self.actor.member
        host, role = self._chosen()
        try:
            token = Token(member=self.actor.member, host=host.name, roles=[role] if role else [])
            return self.get(request, tokens.issue(token, by=self.actor))
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages))
            return self.get(request)
