"""This module has the console's pages for notification channels and for the delivery log."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from mcpcenter.channels.base import ChannelKind
from mcpcenter.channels.registry import CHANNEL_KINDS
from mcpcenter.console.actor import get_actor
from mcpcenter.console.admin_base.model_admin import CenterAdmin
from mcpcenter.console.links import get_page_url
from mcpcenter.models import Channel, Delivery
from mcpcenter.notify import outbox_and_retries


def _build_condition(has_field: Callable[[ChannelKind], bool]) -> str:
    """Return the JavaScript condition that shows a field only while one of the kinds that have it is chosen."""
    return " || ".join(f"kind == '{name}'" for name, kind in CHANNEL_KINDS.items() if has_field(kind))


class ChannelAdmin(CenterAdmin):
    """These pages list and edit channels. A channel's page has a button that sends a test message."""

    list_display = ["name", "kind", "language"]
    fields = ["name", "kind", "url", "key", "proxy", "roles", "language", "alerts", "checkpoints"]
    change_form_outer_before_template = "console/channel_test.html"
    conditional_fields = {
        "key": _build_condition(lambda kind: kind.accepts_key),
        "proxy": f"!({_build_condition(lambda kind: not kind.accepts_proxy)})",
        "checkpoints": _build_condition(lambda kind: kind.accepts_checkpoints),
    }

    def get_urls(self) -> list[Any]:
        return [self.build_action_route("test", self._send_test_message), *super().get_urls()]

    def respond_after_save(self, request: HttpRequest, row: Channel, response: HttpResponse) -> HttpResponse:
        """Stay on the channel's page, where its test button is."""
        return redirect(get_page_url(row))

    def _send_test_message(self, request: HttpRequest, channel: Channel) -> HttpResponse:
        delivery = outbox_and_retries.send_test_message(channel, by=get_actor(request))
        if delivery.problem:
            messages.error(request, delivery.problem)
        else:
            messages.success(request, _("The test message was sent."))
        return redirect(get_page_url(channel))


class DeliveryAdmin(CenterAdmin):
    """These pages show the delivery log."""

    list_display = fields = ["created_at", "channel", "occasion", "approval", "state", "attempts", "problem"]
    list_filter = ["state", ("channel", admin.RelatedOnlyFieldListFilter)]
    ordering = ["-pk"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Delivery]:
        return super().get_queryset(request).select_related("channel", "approval")
