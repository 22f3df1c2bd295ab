"""This module edits the secrets, which can be set but never read, and lists the credentials that need rotating."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST
from unfold.widgets import UnfoldAdminPasswordWidget

from mcpcenter.actions.credentials.exposures import dismiss_exposure
from mcpcenter.actions.credentials.secrets import put_secret
from mcpcenter.console.actor import get_actor
from mcpcenter.console.admin_base.model_admin import CenterAdmin
from mcpcenter.models import Exposure, Secret
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.credentials.exposures import format_rotation_advice, select_open_exposures


class SecretForm(forms.ModelForm[Secret]):
    """This form takes a secret's new value, and never shows the stored one."""

    value = forms.CharField(
        label=_("Value"),
        required=False,
        widget=UnfoldAdminPasswordWidget({"autocomplete": "new-password"}),
        help_text=_("It is encrypted, and never shown again."),
    )


class SecretAdmin(CenterAdmin):
    """This admin sets secrets, and shows the credentials to rotate above their list."""

    form = SecretForm
    list_display = ["name", "source", "location", "has_value", "changed_at"]
    search_fields = ["name"]
    conditional_fields = {"value": "source == 'stored'", "location": "source != 'stored'"}
    list_before_template = "console/exposures.html"

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        exposures = select_open_exposures(get_actor(request))
        to_rotate = [(exposure, format_rotation_advice(exposure)) for exposure in exposures]
        return super().changelist_view(request, {"to_rotate": to_rotate})

    def get_urls(self) -> list[Any]:
        dismiss_view = self.admin_site.admin_view(require_POST(self._dismiss_exposure))
        return [path("exposed/<int:pk>/dismiss/", dismiss_view, name="exposure_dismiss"), *super().get_urls()]

    def _dismiss_exposure(self, request: HttpRequest, pk: int) -> HttpResponse:
        actor = get_actor(request)
        dismiss_exposure(get_object_or_404(select_visible(actor, Exposure), pk=pk), by=actor)
        return redirect("admin:mcpcenter_secret_changelist")

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        fields = ["name", "source", "location"]
        return [*fields, "value"] if self.has_change_permission(request, obj) else fields

    def save_row(self, request: HttpRequest, row: Secret, form: SecretForm) -> None:
        if row._state.adding:  # The name may have been taken since validation, and this would replace that secret.
            row.validate_unique()
        secret = put_secret(row.name, row.source, row.location, form.cleaned_data["value"], by=get_actor(request))
        row.pk = secret.pk

    @admin.display(description=_("has a value"), boolean=True)
    def has_value(self, secret: Secret) -> bool:
        return bool(secret.reveal())
