"""The terms of approval, the center's own settings, and the emergency stop."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from mcpcenter.actions.recovery import confirm_restore
from mcpcenter.actions.stops import set_stopped
from mcpcenter.console.base import CenterAdmin, actor_of, page_of
from mcpcenter.models import Controls
from mcpcenter.queries.access import require


class StoppableAdmin(CenterAdmin):
    def get_urls(self) -> list[Any]:
        return [self.verb_url("stop", self._stop), *super().get_urls()]

    def _stop(self, request: HttpRequest, row: Any) -> HttpResponse:
        set_stopped(row, "resume" not in request.POST, by=actor_of(request))
        text = (
            _("%(name)s is stopped, and its pending requests are ended.") if row.stopped else _("%(name)s works again.")
        )
        messages.warning(request, text % {"name": row})
        return redirect("admin:index" if isinstance(row, Controls) else page_of(row))


class ControlsAdmin(StoppableAdmin):
    fields = ["max_pending"]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        require(actor_of(request), "list", Controls)
        return redirect(page_of(Controls.objects.get()))

    def get_urls(self) -> list[Any]:
        return [self.verb_url("confirm_restore", self._confirm_restore), *super().get_urls()]

    def _confirm_restore(self, request: HttpRequest, controls: Controls) -> HttpResponse:
        confirm_restore(by=actor_of(request))
        return redirect("admin:index")


class TermsAdmin(CenterAdmin):
    asks_first = True
    list_display = fields = ["grade", "approvals", "minutes_to_decide", "minutes_to_run", "requester_confirms"]
