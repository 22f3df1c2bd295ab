"""Has django-allauth sign people in at the providers in our own table."""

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

from mcpcenter.actions.changes import record_event
from mcpcenter.actions.people import sign_in_providers
from mcpcenter.models import Provider, Secret, User
from mcpcenter.models.base import is_storable
from mcpcenter.policy.credentials import resolve_references
from mcpcenter.queries.auth.actor import Actor, Interface

MOST_GROUPS = 1000
PENDING = "provider_sign_in"


class Attempt(TypedDict):
    """What a provider has confirmed, in a form that a session can hold until the second factor is passed."""

    provider_id: int
    arrival: dict[str, Any]
    link_hash: str
    connects: bool


class ProviderAdapter(DefaultSocialAccountAdapter):
    def list_apps(self, request: HttpRequest, provider: str | None = None, client_id: str | None = None) -> list[Any]:
        return [_app(row) for row in Provider.objects.all() if provider in (None, row.name)]

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        provider, state = Provider.objects.get(name=sociallogin.account.provider), sociallogin.state
        kept = None
        try:
            attempt = Attempt(
                provider_id=provider.pk,
                arrival=asdict(_arrival(provider, sociallogin)),
                link_hash=state.get("data") or "",
                connects=state["process"] == "connect",
            )
            # Whoever is signed in has passed their second factor already.
            member = _sign_in(request, attempt, second_factor_of=Actor.from_request(request, Interface.SIGNIN).user)
        except sign_in_providers.SecondFactorNeeded as needed:
            member = needed.member
            kept = {PENDING: attempt}  # django-allauth keeps this in the session, for as long as that login lasts.
        except ValidationError as refusal:
            raise ImmediateHttpResponse(_refused(request, provider.name, " ".join(refusal.messages))) from None
        raise ImmediateHttpResponse(perform_login(request, member, redirect_url=state.get("next"), signal_kwargs=kept))

    def on_authentication_error(self, request: HttpRequest, provider: Any, *args: Any, **kwargs: Any) -> None:
        raise ImmediateHttpResponse(_refused(request, provider.sub_id, _("The provider did not confirm who you are.")))


class FinishProviderSignIn(LoginStage):
    """The last stage of a login, which makes the changes that had to wait for the member's second factor."""

    key = PENDING

    def handle(self) -> tuple[HttpResponse | None, bool]:
        attempt = (self.login.signal_kwargs or {}).get(PENDING)
        if attempt is None:
            return None, True
        try:
            self.login.user = _sign_in(self.request, attempt, second_factor_of=self.login.user)
        except ValidationError as refusal:
            provider = Provider.objects.filter(pk=attempt["provider_id"]).first()
            return _refused(self.request, str(provider or ""), " ".join(refusal.messages)), False
        return None, True


def _sign_in(request: HttpRequest, attempt: Attempt, second_factor_of: User | None) -> User:
    provider = Provider.objects.filter(pk=attempt["provider_id"]).first()
    if provider is None:
        raise ValidationError(_("This sign-in has expired. Start it again."))
    by = Actor.from_request(request, Interface.SIGNIN)
    return sign_in_providers.sign_in(
        provider,
        sign_in_providers.ProviderAccount(**attempt["arrival"]),
        link_hash=attempt["link_hash"],
        second_factor_passed_by=second_factor_of,
        by=by if attempt["connects"] else replace(by, user=None),
    )


def _app(row: Provider) -> Any:
    secret = resolve_references(row.client_secret, defaultdict(str, Secret.reveal_matching(name__in=row.secret_names)))
    app = SocialApp(provider=row.kind, name=row.label, client_id=row.client_id, secret=secret, settings={})
    if row.kind == Provider.Kind.OIDC:
        app.provider, app.provider_id = "openid_connect", row.name
        app.settings = {"server_url": row.url.rstrip("/"), "scope": row.scope.split(), "oauth_pkce_enabled": True}
    return app


def _arrival(provider: Provider, login: Any) -> sign_in_providers.ProviderAccount:
    told = login.account.extra_data
    claims = told.get("id_token", {}) | told.get("userinfo", {})
    if "id_token" in told and told["id_token"].get("sub") != claims.get("sub"):
        raise ValidationError(_("The provider did not confirm who you are."))
    groups = claims.get(provider.groups_claim)
    for key in provider.groups_claim.split(".") if groups is None else ():
        groups = claims = claims.get(key) if isinstance(claims, dict) else None
    return sign_in_providers.ProviderAccount(
        subject=login.account.uid,
        username=login.user.username,
        name=str(login.provider.extract_common_fields(told).get("name") or ""),
        verified_email=_verified_email(login),
        groups=tuple(filter(is_storable, groups if isinstance(groups, list) else [groups]))[:MOST_GROUPS],
    )


def _verified_email(login: Any) -> str:
    """Return the address that the provider calls verified, unless its ID token or its userinfo contradicts that."""
    address: str = next((each.email for each in login.email_addresses if each.verified), "")
    for source in ("id_token", "userinfo"):
        claims = login.account.extra_data.get(source, {})
        if not parse_bool_safely(claims.get("email_verified", True)):
            return ""
        if str(claims.get("email") or address).lower() != address.lower():
            return ""
    return address


def _refused(request: HttpRequest, provider: str, why: str) -> HttpResponse:
    record_event("user.sign_in_failed", by=Actor.from_request(request, Interface.SIGNIN), provider=provider, note=why)
    messages.error(request, why)
    return redirect("account_login")


def reachable(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """A provider that is down, or answers nonsense, is no fault of the center's."""

    @wraps(view)
    def guarded(request: HttpRequest, **named: str) -> HttpResponse:
        if not ratelimit.consume(request, action="provider", limit_get=True, app="allauth.account"):
            return render(request, "429.html", status=429)
        try:
            return view(request, **named)
        except SocialApp.DoesNotExist:
            raise Http404 from None
        except (RequestException, KeyError, ValueError):
            messages.error(request, _("The provider cannot be reached. Try again, or tell an administrator."))
            return redirect("account_login")

    return guarded


@require_POST
@reachable
def begin(request: HttpRequest, link_hash: str = "") -> HttpResponse:
    name = request.POST.get("provider", "").replace("\0", "")
    if not Provider.objects.filter(name=name).exists():
        raise Http404
    process = "connect" if request.user.is_authenticated and not link_hash else "login"
    provider = get_adapter().get_provider(request, name)
    return provider.redirect(request, process, get_next_redirect_url(request), link_hash)  # type: ignore[no-any-return]
