"""This module has the form behind a one-time link."""

from django import forms
from django.contrib.auth.password_validation import validate_password
from django.utils.translation import gettext_lazy as _

NEW_PASSWORD = forms.PasswordInput({"autocomplete": "new-password"})


class LinkForm(forms.Form):
    """This asks for a new password twice, and for a user name if the link makes the first administrator."""

    username = forms.CharField(label=_("User name"), initial="admin", max_length=150)
    password = forms.CharField(
        label=_("Choose a password (10 characters or more)"),
        strip=False,
        max_length=1000,
        validators=[validate_password],
        widget=NEW_PASSWORD,
    )
    again = forms.CharField(label=_("The password again"), strip=False, widget=NEW_PASSWORD)

    def clean_again(self) -> str:
        if self.cleaned_data["again"] != self.data.get("password"):
            raise forms.ValidationError(_("The two passwords differ."))
        return ""
