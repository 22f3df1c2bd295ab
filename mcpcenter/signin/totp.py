"""Codes from an authenticator app, as a second factor."""

from typing import Any

from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.mfa.base.views import AuthenticateView
from allauth.mfa.totp.views import ActivateTOTPView, DeactivateTOTPView
from django.urls import reverse

from audit.log import recording
from mcpcenter.actions.changes import about, record
from mcpcenter.actions.keys import seal_totp, unseal_totp
from mcpcenter.queries.actor import Actor, Door


class TotpAdapter(DefaultMFAAdapter):
    def encrypt(self, text: str) -> str:
        return seal_totp(text)

    def decrypt(self, encrypted_text: str) -> str:
        return unseal_totp(encrypted_text)


class _Recorded:
    kind: str
    request: Any

    def form_valid(self, form: Any) -> Any:
        with recording():
            record(self.kind, by=Actor.of(self.request, Door.SIGNIN), **about(self.request.user))
            return super().form_valid(form)  # type: ignore[misc]

    def get_success_url(self) -> str:
        return reverse("admin:account")


class Activate(_Recorded, ActivateTOTPView):
    kind = "user.totp_added"
    template_name = "account/totp_activate.html"


class Deactivate(_Recorded, DeactivateTOTPView):
    kind = "user.totp_removed"
    template_name = "account/totp_deactivate.html"


class Authenticate(AuthenticateView):
    template_name = "account/totp.html"

    def form_invalid(self, form: Any) -> Any:
        if form.has_error("code", "incorrect_code"):
            record("user.sign_in_failed", by=Actor.of(self.request, Door.SIGNIN), **about(self.stage.login.user))
        return super().form_invalid(form)
