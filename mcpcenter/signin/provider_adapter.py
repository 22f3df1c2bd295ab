"""This module has django-allauth sign people in at the providers in the center's own table."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import wraps
from typing import Any, TypedDict

from allauth.account.stages import LoginStage
from allauth.account.utils import get_next_redirect_url, perform_login
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.core.internal import ratelimit
from allauth.core.internal.datakit import parse_bool_safely
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter, get_adapter
from allauth.socialaccount.models import SocialApp
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST
from requests import RequestException

from mcpcenter.actions.change_events import record_event
from mcpcenter.actions.people import provider_sign_in
from mcpcenter.models import Provider, Secret, User
from mcpcenter.models.base import is_storable
from mcpcenter.policy.credentials.references import resolve_references
from mcpcenter.queries.auth.actor import Actor, Interface

MAX_GROUPS = 1000
PENDING_SIGN_IN_KEY = "provider_sign_in"


class SignInAttempt(TypedDict):
    """This is what a provider has confirmed, in a form that a session can hold until the second factor is passed."""

    provider_id: int
    arrival: dict[str, Any]
    link_hash: str
    connects: bool


class ProviderAdapter(DefaultSocialAccountAdapter):
    """This gives django-allauth the center's providers, and takes over once one has confirmed a person."""

    def list_apps(self, request: HttpRequest, provider: str | None = None, client_id: str | None = None) -> list[Any]:
        return [_build_social_app(row) for row in Provider.objects.all() if provider in (None, row.name)]

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        """Sign the person in or refuse them. It always raises, so that django-allauth makes no account of its own."""
        provider = Provider.objects.get(name=sociallogin.account.provider)
        state = sociallogin.state
        pending = None
        try:
            attempt = SignInAttempt(
                provider_id=provider.pk,
                arrival=asdict(_read_confirmed_identity(provider, sociallogin)),
                link_hash=state.get("data") or "",
                connects=state["process"] == "connect",
            )
            # Whoever is signed in has passed their second factor already.
            member = _sign_in(request, attempt, second_factor_of=Actor.from_request(request, Interface.SIGNIN).user)
        except provider_sign_in.SecondFactorNeeded as needed:
            member = needed.member
            # django-allauth keeps this in the session, for as long as that login lasts.
            pending = {PENDING_SIGN_IN_KEY: attempt}
        except ValidationError as refusal:
            raise ImmediateHttpResponse(_refuse_sign_in(request, provider.name, " ".join(refusal.messages))) from None
        raise ImmediateHttpResponse(
            perform_login(request, member, redirect_url=state.get("next"), signal_kwargs=pending)
        )

    def on_authentication_error(self, request: HttpRequest, provider: Any, *args: Any, **kwargs: Any) -> None:
        raise ImmediateHttpResponse(
            _refuse_sign_in(request, provider.sub_id, _("The provider did not confirm who you are."))
        )


class FinishProviderSignIn(LoginStage):
    """This last stage of a login makes the changes that had to wait for the member's second factor."""

    key = PENDING_SIGN_IN_KEY

    def handle(self) -> tuple[HttpResponse | None, bool]:
        attempt = (self.login.signal_kwargs or {}).get(PENDING_SIGN_IN_KEY)
        if attempt is None:
            return None, True
        try:
            self.login.user = _sign_in(self.request, attempt, second_factor_of=self.login.user)
        except ValidationError as refusal:
            provider = Provider.objects.filter(pk=attempt["provider_id"]).first()
            return _refuse_sign_in(self.request, str(provider or ""), " ".join(refusal.messages)), False
        return None, True


def _sign_in(request: HttpRequest, attempt: SignInAttempt, second_factor_of: User | None) -> User:
    """Return the member whom the attempt signs in. `second_factor_of` is whoever has passed their second factor."""
    provider = Provider.objects.filter(pk=attempt["provider_id"]).first()
    if provider is None:
        raise ValidationError(_("This sign-in has expired. Start it again."))
    by = Actor.from_request(request, Interface.SIGNIN)
    return provider_sign_in.sign_in(
        provider,
        provider_sign_in.ProviderAccount(**attempt["arrival"]),
        link_hash=attempt["link_hash"],
        second_factor_passed_by=second_factor_of,
        by=by if attempt["connects"] else replace(by, user=None),
    )


def _build_social_app(row: Provider) -> Any:
    """Return a provider as django-allauth's unsaved description of an OAuth client."""
    secret = resolve_references(row.client_secret, defaultdict(str, Secret.reveal_matching(name__in=row.secret_names)))
    app = SocialApp(provider=row.kind, name=row.label, client_id=row.client_id, secret=secret, settings={})
    if row.kind == Provider.Kind.OIDC:
        app.provider = "openid_connect"
        app.provider_id = row.name
        app.settings = {"server_url": row.url.rstrip("/"), "scope": row.scope.split(), "oauth_pkce_enabled": True}
    return app


def _read_confirmed_identity(provider: Provider, login: Any) -> provider_sign_in.ProviderAccount:
    """Return who the provider says the person is, with their groups."""
    extra_data = login.account.extra_data
    claims = extra_data.get("id_token", {}) | extra_data.get("userinfo", {})
    if "id_token" in extra_data and extra_data["id_token"].get("sub") != claims.get("sub"):
        raise ValidationError(_("The provider did not confirm who you are."))
    groups = _read_claim(claims, provider.groups_claim)
    return provider_sign_in.ProviderAccount(
        subject=login.account.uid,
        username=login.user.username,
        name=str(login.provider.extract_common_fields(extra_data).get("name") or ""),
        verified_email=_find_verified_email(login),
        groups=tuple(filter(is_storable, groups if isinstance(groups, list) else [groups]))[:MAX_GROUPS],
    )


def _read_claim(claims: dict[str, Any], name: str) -> Any:
    """Return the claim of this name, or else the one that the name leads to as a dotted path, like `realm.roles`."""
    if claims.get(name) is not None:
        return claims[name]
    value: Any = claims
    for key in name.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _find_verified_email(login: Any) -> str:
    """Return the address that the provider calls verified, unless its ID token or its userinfo contradicts that."""
    address: str = next((candidate.email for candidate in login.email_addresses if candidate.verified), "")
    for source in ("id_token", "userinfo"):
        claims = login.account.extra_data.get(source, {})
        if not parse_bool_safely(claims.get("email_verified", True)):
            return ""
        if str(claims.get("email") or address).lower() != address.lower():
            return ""
    return address


def _refuse_sign_in(request: HttpRequest, provider: str, reason: str) -> HttpResponse:
    """Record a failed sign-in, and send the person back to the sign-in page with the reason."""
    record_event(
        "user.sign_in_failed", by=Actor.from_request(request, Interface.SIGNIN), provider=provider, note=reason
    )
    messages.error(request, reason)
    return redirect("account_login")


def guard_provider_view(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Rate-limit a view, and show a message and not a server error if its provider is down or answers nonsense."""

    @wraps(view)
    def guarded(request: HttpRequest, **parameters: str) -> HttpResponse:
        if not ratelimit.consume(request, action="provider", limit_get=True, app="allauth.account"):
            return render(request, "429.html", status=429)
        try:
            return view(request, **parameters)
        except SocialApp.DoesNotExist:
            raise Http404 from None
        except (RequestException, KeyError, ValueError):
            messages.error(request, _("The provider cannot be reached. Try again, or tell an administrator."))
            return redirect("account_login")

    return guarded


@require_POST
@guard_provider_view
def start_provider_sign_in(request: HttpRequest, link_hash: str = "") -> HttpResponse:
    """Redirect to the chosen provider, to sign in there or to link the signed-in member's account."""
    name = request.POST.get("provider", "").replace("\0", "")
    if not Provider.objects.filter(name=name).exists():
        raise Http404
    process = "connect" if request.user.is_authenticated and not link_hash else "login"
    provider = get_adapter().get_provider(request, name)
    return provider.redirect(request, process, get_next_redirect_url(request), link_hash)  # type: ignore[no-any-return]
