"""Connecting a host."""

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from mcpcenter.console.pages.base import Page
from mcpcenter.hosts.formats import HOSTS, TOKEN_VARIABLE
from mcpcenter.queries.configs import config_for, roles_with_config


class Connect(Page):
    template = "console/connect.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        host, role = request.GET.get("host") or next(iter(HOSTS)), request.GET.get("role", "")
        return self.render(
            _("Connect a host"),
            config=config_for(self.actor, host, role),
            host=HOSTS[host],
            hosts=HOSTS.values(),
            role=role,
            roles=roles_with_config(self.actor),
            variable=TOKEN_VARIABLE,
        )
