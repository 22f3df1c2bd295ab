"""Secrets, which can be set and never read."""

from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from unfold.widgets import UnfoldAdminPasswordWidget

from mcpcenter.actions import secrets
from mcpcenter.console.base import CenterAdmin, actor_of
from mcpcenter.models import Secret


class SecretForm(forms.ModelForm[Secret]):
    value = forms.CharField(
        label=_("Value"),
        widget=UnfoldAdminPasswordWidget({"autocomplete": "new-password"}),
        help_text=_("It is encrypted, and never shown again."),
    )


class SecretAdmin(CenterAdmin):
    form = SecretForm
    list_display = ["name", "changed_at"]
    search_fields = ["name"]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["name", "value"] if self.has_change_permission(request, obj) else ["name"]

    def write(self, request: HttpRequest, row: Secret, form: SecretForm) -> None:
        row.pk = secrets.store(row.name, form.cleaned_data["value"], by=actor_of(request)).pk
