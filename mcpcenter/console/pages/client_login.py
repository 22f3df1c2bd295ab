"""This module lets the client program on a member's machine act for the member who is signed in."""

from django import forms
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import urlencode
from django.utils.translation import gettext as _

from mcpcenter.actions.people.client_sign_in import create_sign_in_code
from mcpcenter.console.pages.base import ConsolePage


class ClientLoginForm(forms.Form):
    """This form reads the query of the link that the client opens."""

    challenge = forms.RegexField(r"\A[0-9a-f]{64}\Z")
    port = forms.IntegerField(min_value=1024, max_value=65535)
    machine = forms.CharField(max_length=60)


class ClientLoginPage(ConsolePage):
    """This page asks for the member's consent, and then gives the client a sign-in code.

    The code goes to loopback, so a link that someone else sends signs in no machine of theirs.
    """

    template = "console/client_login.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        form = ClientLoginForm(request.GET)
        if not form.is_valid():
            raise BadRequest
        query = form.cleaned_data
        if request.method != "POST":
            return self.render(_("Sign in the client"), machine=query["machine"])
        code = create_sign_in_code(query["challenge"], query["machine"], by=self.actor)
        return redirect(f"http://127.0.0.1:{query['port']}/?{urlencode({'code': code})}")

    post = get
