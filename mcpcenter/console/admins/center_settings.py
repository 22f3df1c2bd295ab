"""The terms of approval, the center's own settings, and the emergency stop."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from mcpcenter.actions.emergency_stop import set_stopped
from mcpcenter.actions.operations.after_restore import confirm_restore
from mcpcenter.console.admin_base.model_admin import CenterAdmin, get_actor, get_page_url
from mcpcenter.models import Controls
from mcpcenter.queries.auth.permissions import Verb, require_permission


class StoppableAdmin(CenterAdmin):
    def get_urls(self) -> list[Any]:
        return [self.build_action_route("stop", self._stop), *super().get_urls()]

    def _stop(self, request: HttpRequest, row: Any) -> HttpResponse:
        set_stopped(row, "resume" not in request.POST, by=get_actor(request))
        text = (
            _("%(name)s is stopped, and its pending requests are ended.") if row.stopped else _("%(name)s works again.")
        )
        messages.warning(request, text % {"name": row})
        return redirect("admin:index" if isinstance(row, Controls) else get_page_url(row))


class ControlsAdmin(StoppableAdmin):
    fields = ["max_pending"]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        require_permission(get_actor(request), Verb.LIST, Controls)
        return redirect(get_page_url(Controls.objects.get()))

    def get_urls(self) -> list[Any]:
        return [self.build_action_route("confirm_restore", self._confirm_restore), *super().get_urls()]

    def _confirm_restore(self, request: HttpRequest, controls: Controls) -> HttpResponse:
        confirm_restore(by=get_actor(request))
        return redirect("admin:index")


class TermsAdmin(CenterAdmin):
    previews_changes = True
    list_display = fields = ["grade", "approvals", "minutes_to_decide", "minutes_to_run", "requester_confirms"]
