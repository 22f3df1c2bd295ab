"""This module edits the providers with which people sign in, such as OpenID Connect, Feishu and DingTalk."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from mcpcenter.console.admin_base.model_admin import CenterAdmin
from mcpcenter.console.links import get_page_url
from mcpcenter.models import Provider


class ProviderAdmin(CenterAdmin):
    """This admin stays on a provider's page after a save, because that page shows the redirect URI to register."""

    list_display = ["name", "title", "kind", "url"]
    fields = [
        *("name", "title", "kind", "url", "client_id", "client_secret", "redirect_uri"),
        *("scope", "groups_claim", "groups", "groups_invite", "link_by_email"),
    ]
    readonly_fields = ["redirect_uri"]

    def respond_after_save(self, request: HttpRequest, row: Provider, response: HttpResponse) -> HttpResponse:
        return redirect(get_page_url(row))

    @admin.display(description=_("Redirect URI"))
    def redirect_uri(self, provider: Provider) -> Any:
        return provider.redirect_uri if provider.pk else _("Shown once it is saved. Register it with the provider.")
