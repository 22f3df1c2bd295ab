"""This module shows a member how to connect a host to the center, and gives them its config file."""

from dataclasses import replace
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import Max
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from mcpcenter.actions.people.tokens import issue_token
from mcpcenter.console.display.errors import show_error
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.hosts.config_format import SYSTEM_TITLES, TOKEN_VARIABLE, ConnectionSettings, Host
from mcpcenter.hosts.supported_hosts import HOSTS
from mcpcenter.models import Token
from mcpcenter.queries.credentials.member_credentials import list_required_credentials
from mcpcenter.queries.hosts.host_configs import build_connection_settings, get_host_or_404, list_config_roles
from mcpcenter.queries.hosts.tool_list_size import measure_tool_list


class ConnectHostPage(ConsolePage):
    """This page shows the config for the chosen host and role. A POST makes a personal one, with a new token in it."""

    template = "console/connect.html"

    def get(self, request: HttpRequest, token: str | None = None) -> HttpResponse:
        member = self.actor.member
        assert member
        host = self._get_chosen_host()
        role = request.GET.get("role", "")
        is_oauth = request.GET.get("auth") == "oauth" and not token
        setup = replace(build_connection_settings(self.actor, role), token=token, oauth=is_oauth)
        host_tokens = member.tokens.filter(host=host.name, revoked_at=None)
        last_used_at = host_tokens.aggregate(latest=Max("last_used_at"))["latest"]
        size = measure_tool_list(role or None, member.pk)
        missing_credentials = [need for need in list_required_credentials(self.actor) if not need.given]
        return self.render_live(
            _("Connect a host"),
            last_used_at,
            **self._build_config_context(host, setup),
            host=host,
            hosts=HOSTS.values(),
            role=role,
            roles=list_config_roles(self.actor),
            is_too_large=size.exceeds(host.list_limit),
            size=size,
            variable=TOKEN_VARIABLE,
            center=settings.PUBLIC_URL,
            is_personal=bool(token),
            used=last_used_at,
            lacking=sorted({need.server.slug for need in missing_credentials}),
            is_oauth=is_oauth,
        )

    def post(self, request: HttpRequest) -> HttpResponse:
        assert self.actor.member
        role = request.GET.get("role", "")
        token = Token(member=self.actor.member, host=self._get_chosen_host().name, roles=[role] if role else [])
        try:
            return self.get(request, issue_token(token, by=self.actor))
        except ValidationError as error:
            show_error(request, error)
            return self.get(request)

    def _get_chosen_host(self) -> Host:
        return get_host_or_404(self.request.GET.get("host") or next(iter(HOSTS)))

    def _build_config_context(self, host: Host, setup: ConnectionSettings) -> dict[str, Any]:
        """Return the host's config, the files where it belongs, and a command or link that installs it."""
        _file_name, config = host.render_file(setup)
        paths_by_system = {title: host.list_user_files(system) for system, title in SYSTEM_TITLES.items()}
        extra_files = host.extra_files.items()
        context: dict[str, Any] = {
            "config": config,
            "places": [(title, paths) for title, paths in paths_by_system.items() if paths],
            "more_files": [(name, file) for name, file in extra_files if name != "managed" or self.actor.is_admin],
        }
        can_sign_in = host.variable or setup.token or setup.oauth
        if host.build_install_link and can_sign_in:
            installer = host.build_install_link(host.build_entry(setup))
            context["command" if " " in installer else "link"] = installer
        return context
