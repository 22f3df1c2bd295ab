"""Connecting a host."""

from dataclasses import replace
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db.models import Max
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from mcpcenter.actions.people import tokens
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.hosts.config_format import SYSTEM_TITLES, TOKEN_VARIABLE, ConnectionSettings, Host
from mcpcenter.hosts.supported_hosts import HOSTS
from mcpcenter.models import Token
from mcpcenter.queries.credentials.member_credentials import list_required_credentials
from mcpcenter.queries.hosts.host_configs import build_host_setup, get_host_or_404, list_config_roles
from mcpcenter.queries.hosts.tool_list_size import measure_tool_list


class Connect(ConsolePage):
    template = "console/connect.html"

    def _chosen(self) -> tuple[Host, str]:
        return get_host_or_404(self.request.GET.get("host") or next(iter(HOSTS))), self.request.GET.get("role", "")

    def get(self, request: HttpRequest, token: str | None = None) -> HttpResponse:
        assert self.actor.member
        (host, role), member = self._chosen(), self.actor.member
        used = member.tokens.filter(host=host.name, revoked_at=None).aggregate(at=Max("last_used_at"))["at"]
        is_oauth = request.GET.get("auth") == "oauth" and not token
        return self.render_live(
            _("Connect a host"),
            used,
            **self._files(host, replace(build_host_setup(self.actor, role), token=token, oauth=is_oauth)),
            host=host,
            hosts=HOSTS.values(),
            role=role,
            roles=list_config_roles(self.actor),
            is_too_large=(size := measure_tool_list(role or None, member.pk)).exceeds(host.list_limit),
            size=size,
            variable=TOKEN_VARIABLE,
            center=settings.PUBLIC_URL,
            is_personal=bool(token),
            used=used,
            lacking=sorted({need.server.slug for need in list_required_credentials(self.actor) if not need.given}),
            is_oauth=is_oauth,
        )

    def _files(self, host: Host, setup: ConnectionSettings) -> dict[str, Any]:
        install = (
            host.build_install_link(host.build_entry(setup))
            if host.build_install_link and (host.variable or setup.token or setup.oauth)
            else ""
        )
        return {
            "config": host.render_file(setup)[1],
            "places": [
                (title, files) for system, title in SYSTEM_TITLES.items() if (files := host.list_user_files(system))
            ],
            "more_files": [each for each in host.extra_files.items() if each[0] != "managed" or self.actor.is_admin],
            "command" if " " in install else "link": install,
        }

    def post(self, request: HttpRequest) -> HttpResponse:
        assert self.actor.member
        host, role = self._chosen()
        try:
            token = Token(member=self.actor.member, host=host.name, roles=[role] if role else [])
            return self.get(request, tokens.issue_token(token, by=self.actor))
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages))
            return self.get(request)
