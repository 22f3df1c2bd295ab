"""This module adds the emergency stop button to the pages of servers, users and the center."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from mcpcenter.actions.emergency_stop import set_stopped
from mcpcenter.console.actor import get_actor
from mcpcenter.console.admin_base.model_admin import CenterAdmin
from mcpcenter.console.links import get_page_url
from mcpcenter.models import Controls


class EmergencyStopAdmin(CenterAdmin):
    """This admin has a route that stops a row, or lifts its stop."""

    def get_urls(self) -> list[Any]:
        return [self.build_action_route("stop", self._set_stopped), *super().get_urls()]

    def _set_stopped(self, request: HttpRequest, row: Any) -> HttpResponse:
        set_stopped(row, "resume" not in request.POST, by=get_actor(request))
        if row.stopped:
            messages.warning(request, _("%(name)s is stopped, and its pending requests are ended.") % {"name": row})
        else:
            messages.warning(request, _("%(name)s works again.") % {"name": row})
        return redirect("admin:index" if isinstance(row, Controls) else get_page_url(row))
