"""Letting the client on this machine act for the signed-in member."""

from django import forms
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import urlencode
from django.utils.translation import gettext as _

from mcpcenter.actions.servers.local_servers import create_sign_in_code
from mcpcenter.console.pages.base import ConsolePage


class Asked(forms.Form):
    challenge = forms.RegexField(r"\A[0-9a-f]{64}\Z")
    port = forms.IntegerField(min_value=1024, max_value=65535)
    machine = forms.CharField(max_length=60)


class ClientLogin(ConsolePage):
    """The code goes to loopback, so a link that someone else sends signs in no machine of theirs."""

    template = "console/client_login.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        if not (form := Asked(request.GET)).is_valid():
            raise BadRequest
        asked = form.cleaned_data
        if request.method != "POST":
            return self.render(_("Sign in the client"), machine=asked["machine"])
        code = create_sign_in_code(asked["challenge"], asked["machine"], by=self.actor)
        return redirect(f"http://127.0.0.1:{asked['port']}/?{urlencode({'code': code})}")

    post = get
