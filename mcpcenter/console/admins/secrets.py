"""Secrets, which can be set and never read."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST
from unfold.widgets import UnfoldAdminPasswordWidget

from mcpcenter.actions.credentials import exposures, secrets
from mcpcenter.console.admin_base.model_admin import CenterAdmin, get_actor
from mcpcenter.models import Secret
from mcpcenter.models.exposures import Exposure
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.credentials.exposures import format_rotation_advice, select_open_exposures


class SecretForm(forms.ModelForm[Secret]):
    value = forms.CharField(
        label=_("Value"),
        required=False,
        widget=UnfoldAdminPasswordWidget({"autocomplete": "new-password"}),
        help_text=_("It is encrypted, and never shown again."),
    )


class SecretAdmin(CenterAdmin):
    form = SecretForm
    list_display = ["name", "source", "location", "is_present", "changed_at"]
    search_fields = ["name"]
    conditional_fields = {"value": "source == 'stored'", "location": "source != 'stored'"}
    list_before_template = "console/exposures.html"

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        listed = [
            (exposure, format_rotation_advice(exposure)) for exposure in select_open_exposures(get_actor(request))
        ]
        return super().changelist_view(request, {"to_rotate": listed})

    def get_urls(self) -> list[Any]:
        dismiss = self.admin_site.admin_view(require_POST(self._dismiss))
        return [path("exposed/<int:pk>/dismiss/", dismiss, name="exposure_dismiss"), *super().get_urls()]

    def _dismiss(self, request: HttpRequest, pk: int) -> HttpResponse:
        actor = get_actor(request)
        exposures.dismiss_exposure(get_object_or_404(select_visible(actor, Exposure), pk=pk), by=actor)
        return redirect("admin:mcpcenter_secret_changelist")

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["name", "source", "location", *["value"] * self.has_change_permission(request, obj)]

    def write(self, request: HttpRequest, row: Secret, form: SecretForm) -> None:
        row.pk = secrets.put_secret(
            row.name, row.source, row.location, form.cleaned_data["value"], by=get_actor(request)
        ).pk

    @admin.display(description=_("has a value"), boolean=True)
    def is_present(self, secret: Secret) -> bool:
        return bool(secret.reveal())
