"""This module adds, removes and checks the second factor: codes from an authenticator app (TOTP)."""

from typing import Any

from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.mfa.base.views import AuthenticateView
from allauth.mfa.models import Authenticator
from allauth.mfa.totp.views import ActivateTOTPView, DeactivateTOTPView
from django.urls import reverse

from audit.log import log_transaction
from mcpcenter.actions.change_events import build_subject_fields, record_event
from mcpcenter.actions.credentials.key_rotation import seal_totp, unseal_totp
from mcpcenter.queries.auth.actor import Actor, Interface
from mcpcenter.queries.auth.stopped_members import require_not_stopped


class TotpAdapter(DefaultMFAAdapter):
    """This has django-allauth store an authenticator's secret encrypted."""

    def encrypt(self, text: str) -> str:
        return seal_totp(text)

    def decrypt(self, encrypted_text: str) -> str:
        return unseal_totp(encrypted_text)


class _RecordedChangeMixin:
    """This records a view's change as an event, in the same transaction, and refuses a stopped member."""

    event_kind: str
    request: Any

    def form_valid(self, form: Any) -> Any:
        by = Actor.from_request(self.request, Interface.SIGNIN)
        with log_transaction():
            require_not_stopped(by)
            record_event(self.event_kind, by=by, **build_subject_fields(self.request.user))
            return super().form_valid(form)  # type: ignore[misc]

    def get_success_url(self) -> str:
        return reverse("admin:account")


class ActivateView(_RecordedChangeMixin, ActivateTOTPView):
    """This page adds an authenticator."""

    event_kind = "user.totp_added"
    template_name = "account/totp_activate.html"

    def form_valid(self, form: Any) -> Any:
        with log_transaction():
            response = super().form_valid(form)
            # Activating only compares the code. Validating it notes it as used, in the cache that all processes share.
            authenticator = Authenticator.objects.get(user=self.request.user, type=Authenticator.Type.TOTP)
            authenticator.wrap().validate_code(form.cleaned_data["code"])
        return response


class DeactivateView(_RecordedChangeMixin, DeactivateTOTPView):
    """This page removes the authenticator."""

    event_kind = "user.totp_removed"
    template_name = "account/totp_deactivate.html"


class EnterCodeView(AuthenticateView):
    """This page asks for a code during sign-in, and records a wrong one."""

    template_name = "account/totp.html"

    def form_invalid(self, form: Any) -> Any:
        if form.has_error("code", "incorrect_code"):
            record_event(
                "user.sign_in_failed",
                by=Actor.from_request(self.request, Interface.SIGNIN),
                **build_subject_fields(self.stage.login.user),
            )
        return super().form_invalid(form)
