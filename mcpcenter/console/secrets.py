"""Secrets, which can be set and never read."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from unfold.widgets import UnfoldAdminPasswordWidget

from mcpcenter.actions import secrets
from mcpcenter.console.base import CenterAdmin, actor_of
from mcpcenter.models import Secret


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

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["name", "source", "location", *["value"] * self.has_change_permission(request, obj)]

    def write(self, request: HttpRequest, row: Secret, form: SecretForm) -> None:
        row.pk = secrets.put(row.name, row.source, row.location, form.cleaned_data["value"], by=actor_of(request)).pk

    @admin.display(description=_("has a value"), boolean=True)
    def is_present(self, secret: Secret) -> bool:
        return bool(secret.reveal())
