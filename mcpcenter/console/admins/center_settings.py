"""This module edits the center's own settings, stops the whole center, and confirms a restore from a backup."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from mcpcenter.actions.operations.after_restore import confirm_restore
from mcpcenter.console.actor import get_actor
from mcpcenter.console.admin_base.emergency_stop import EmergencyStopAdmin
from mcpcenter.console.links import get_page_url
from mcpcenter.models import Controls
from mcpcenter.queries.auth.permissions import Verb, require_permission


class ControlsAdmin(EmergencyStopAdmin):
    """This admin's table has one row, so its list leads straight to that row's page."""

    fields = ["max_pending"]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        require_permission(get_actor(request), Verb.LIST, Controls)
        return redirect(get_page_url(Controls.objects.get()))

    def get_urls(self) -> list[Any]:
        return [self.build_action_route("confirm_restore", self._confirm_restore), *super().get_urls()]

    def _confirm_restore(self, request: HttpRequest, controls: Controls) -> HttpResponse:
        confirm_restore(by=get_actor(request))
        return redirect("admin:index")
