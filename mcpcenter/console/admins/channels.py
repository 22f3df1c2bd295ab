"""Notification channels, and the delivery log."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from mcpcenter.console.admin_base.model_admin import CenterAdmin, get_actor, get_page_url
from mcpcenter.models import Channel, Delivery
from mcpcenter.notify import outbox


class ChannelAdmin(CenterAdmin):
    list_display = ["name", "kind", "language"]
    fields = ["name", "kind", "url", "key", "proxy", "roles", "language", "alerts", "checkpoints"]
    change_form_outer_before_template = "console/channel_test.html"
    conditional_fields = {
        "key": "kind == 'webhook' || kind == 'dingtalk'",
        "proxy": "kind != 'email'",
        "checkpoints": "kind == 'webhook'",
    }

    def get_urls(self) -> list[Any]:
        return [self.build_action_route("test", self._test), *super().get_urls()]

    def respond_after_save(self, request: HttpRequest, row: Channel, response: HttpResponse) -> HttpResponse:
        return redirect(get_page_url(row))

    def _test(self, request: HttpRequest, channel: Channel) -> HttpResponse:
        if problem := outbox.send_test_message(channel, by=get_actor(request)).problem:
            messages.error(request, problem)
        else:
            messages.success(request, _("The test message was sent."))
        return redirect(get_page_url(channel))


class DeliveryAdmin(CenterAdmin):
    list_display = fields = ["created_at", "channel", "occasion", "approval", "state", "attempts", "problem"]
    list_filter = ["state", ("channel", admin.RelatedOnlyFieldListFilter)]
    ordering = ["-pk"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Delivery]:
        return super().get_queryset(request).select_related("channel", "approval")
