"""This module has django-allauth record sign-ins, sign-outs and password changes in the log."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from django.conf import settings
from django.http import HttpRequest
from django.utils.translation import get_language

from mcpcenter.actions.change_events import build_subject_fields, record_event
from mcpcenter.actions.people import users
from mcpcenter.models import User
from mcpcenter.queries.auth.actor import Actor, Interface


class AccountAdapter(DefaultAccountAdapter):
    """This hooks into django-allauth's handling of accounts. Nobody can sign up."""

    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def get_login_stages(self) -> list[str]:
        return [*super().get_login_stages(), "mcpcenter.signin.provider_adapter.FinishProviderSignIn"]

    def login(self, request: HttpRequest, user: Any) -> None:
        """Record the sign-in. At a member's first, keep their browser's language as their preference."""
        by = Actor(Interface.SIGNIN, user, source=request.META.get("REMOTE_ADDR"))
        record_event("user.signed_in", by=by, **build_subject_fields(user))
        if not (user.last_login or user.language or user.stopped) and get_language() != settings.LANGUAGE_CODE:
            users.set_preferences(get_language() or "", user.time_zone, by=by)  # So that their hosts get it too.
        super().login(request, user)

    def logout(self, request: HttpRequest) -> None:
        by = Actor.from_request(request, Interface.SIGNIN)
        super().logout(request)
        record_event("user.signed_out", by=by, **build_subject_fields(by.user) if by.user else {})

    def authentication_failed(self, request: HttpRequest, **credentials: Any) -> None:
        # What was typed is kept only if it is a user's name, because people type passwords there too.
        user = User.objects.filter(username__iexact=credentials.get("username", "")).first()
        record_event(
            "user.sign_in_failed",
            by=Actor.from_request(request, Interface.SIGNIN),
            **build_subject_fields(user) if user else {},
        )

    def set_password(self, user: Any, password: str) -> None:
        users.set_password(user, password, by=Actor.from_request(self.request, Interface.SIGNIN))

    def get_password_change_redirect_url(self, request: HttpRequest) -> str:
        return "/"
