"""This module serves OAuth's consent page, client registration, token endpoint and resource metadata."""

import json
import re
from collections.abc import Callable
from functools import wraps
from urllib.parse import quote, unquote, urlsplit

import msgspec
from allauth.core import ratelimit
from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import ObjectDoesNotExist
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from oauth2_provider import views
from oauth2_provider.exceptions import OAuthToolkitError
from oauth2_provider.models import Application
from oauth2_provider.views.base import BaseAuthorizationView
from oauth2_provider.views.dynamic_client_registration import DynamicClientRegistrationView
from oauthlib.oauth2.rfc6749.errors import CustomOAuth2Error

from mcpcenter.models import User
from mcpcenter.policy.gateway_addresses import GATEWAY_ADDRESS, ROOT_ADDRESS
from mcpcenter.policy.types import Json
from mcpcenter.queries.auth.oauth_tokens import get_public_origin
from mcpcenter.queries.auth.visibility import list_current_roles
from mcpcenter.signin.oauth.validator import LOOPBACK_HOSTS

MAX_REGISTRATION_BYTES = 16 << 10


def _find_gateway_path(resource: str, request: HttpRequest) -> str | None:
    """Return the gateway's path that an OAuth resource names, or None if it names none that a host may use."""
    origin = get_public_origin(request.get_host())
    path = unquote(resource[len(origin) :]).rstrip("/") or ROOT_ADDRESS
    address = GATEWAY_ADDRESS.fullmatch(path) if resource.lower().startswith(origin.lower()) else None
    return path if address and not address["local"] else None


class ConsentView(BaseAuthorizationView):
    """This page asks a member to let a host in. It always asks, and reads the request from the URL, not the form."""

    def handle_no_permission(self) -> HttpResponse:
        return redirect_to_login(self.request.get_full_path())

    def render_to_response(self, context: Json, status: int) -> HttpResponse:
        """Show the page for an invalid request, which is all that the toolkit calls this method for."""
        text = _("The host's request is not valid (%(why)s). Remove the center from the host, and add it again.")
        why = context["error"].description or context["error"].error
        return render(self.request, "account/notice.html", {"text": text % {"why": why}}, status=status)

    def get(self, request: HttpRequest) -> HttpResponse:
        try:
            return self._ask_or_redirect(request)
        except OAuthToolkitError as error:
            if request.method == "POST":
                return self.error_response(error, application=None)  # type: ignore[no-any-return]
            # Anyone can register a client, so nobody is sent on to it unasked.
            return self.render_to_response({"error": error.oauthlib_error}, 400)

    post = get

    def _ask_or_redirect(self, request: HttpRequest) -> HttpResponse:
        """Check the host's request. Then show the question or, once it is answered, redirect back to the host."""
        assert isinstance(request.user, User)
        _scopes, parameters = self.validate_authorization_request(request)
        origin = get_public_origin(request.get_host())
        resources = request.GET.getlist("resource") or [origin + ROOT_ADDRESS]
        path = _find_gateway_path(resources[0], request) if len(resources) == 1 else None
        if path is None:
            raise OAuthToolkitError(CustomOAuth2Error("invalid_target", _("the address is not this center's")))
        uses_s256 = parameters.get("code_challenge_method") == "S256"
        has_pkce = uses_s256 and re.fullmatch(r"[\w-]{43}", parameters["code_challenge"])
        if parameters["response_type"] != "code" or not has_pkce:
            raise OAuthToolkitError(
                CustomOAuth2Error("invalid_request", "response_type=code, code_challenge_method=S256")
            )
        member = request.user
        application = Application.objects.get(client_id=parameters["client_id"])
        roles = list_current_roles(member) if not path.startswith("/roles/") else []
        role = request.POST.get("role", "")
        if request.method == "POST" and role in ("", *roles):
            parameters |= {"resource": resources, "claims": {"path": path, "role": role, "salt": member.session_salt}}
            parameters.pop("nonce", None)
            uri, *_rest = self.create_authorization_response(request, "mcp", parameters, allow="allow" in request.POST)
            return self.redirect(uri, application)  # type: ignore[no-any-return]
        target = urlsplit(parameters["redirect_uri"])
        context = {
            "host": application.name or _("An unnamed host"),
            "roles": roles,
            "address": origin + path,
            "target": f"{target.scheme}://{target.netloc}",
            "is_here": target.scheme != "https" or target.hostname in LOOPBACK_HOSTS,
            "published_at": urlsplit(application.client_id).hostname,
        }
        return render(request, "account/consent.html", context)


class ResourceMetadataView(views.OAuthProtectedResourceMetadataView):
    """This tells a host where to sign in for one of the gateway's addresses."""

    def get_resource(self, request: HttpRequest) -> str:
        path = "/" + self.kwargs.get("path", "mcp")
        if not GATEWAY_ADDRESS.fullmatch(path):
            raise Http404
        return get_public_origin(request.get_host()) + quote(path)

    def get_authorization_servers(self, request: HttpRequest) -> list[str]:
        return [get_public_origin(request.get_host())]


@csrf_exempt
@require_POST
def register_client(request: HttpRequest) -> HttpResponse:
    """Register a host as an OAuth client. Anyone may, so the rate and the size are limited."""
    if not ratelimit.consume(request, action="register"):
        return JsonResponse({"error": "temporarily_unavailable"}, status=429)
    if len(request.body) > MAX_REGISTRATION_BYTES or not _is_storable_registration(request.body):
        why = f"It must be one JSON object of at most {MAX_REGISTRATION_BYTES} bytes."
        return JsonResponse({"error": "invalid_client_metadata", "error_description": why}, status=400)
    request.user = AnonymousUser()  # A registration is nobody's, whatever cookie came with it.
    reply = DynamicClientRegistrationView().post(request)
    # Registrations cannot be edited, since a host's name and addresses are what its members agreed to.
    fields = json.loads(reply.content)
    registration = {key: value for key, value in fields.items() if not key.startswith("registration_")}
    if "client_secret" in registration:
        registration["client_secret_expires_at"] = 0
    return JsonResponse(registration, status=reply.status_code)


class _Registration(msgspec.Struct):
    """This holds the one field of a registration whose type is checked before the toolkit reads it."""

    client_name: str = ""


def _is_storable_registration(body: bytes) -> bool:
    """Return whether the body is one JSON object, with text as its name and no NUL in it."""
    try:
        msgspec.json.decode(body, type=_Registration)
    except (ValueError, RecursionError):
        return False
    return b"\\u0000" not in body


def reject_nul_characters(view: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Refuse requests with NUL in a parameter. The toolkit would look it up, and PostgreSQL cannot."""

    @wraps(view)
    def checked(request: HttpRequest) -> HttpResponse:
        if any("\0" in value for query in (request.GET, request.POST) for value in query.values()):
            return JsonResponse({"error": "invalid_request"}, status=400)
        return view(request)

    return checked


def raise_not_found(request: HttpRequest, client_id: str) -> HttpResponse:
    """Answer 404 at the address for editing a registration, which must exist for the toolkit to name it."""
    raise Http404


@csrf_exempt
def issue_token(request: HttpRequest) -> HttpResponse:
    """Exchange an authorization code or a refresh token for new tokens."""
    if request.POST.get("grant_type") not in settings.OAUTH2_PROVIDER["OAUTH2_GRANT_TYPES_SUPPORTED"]:
        return JsonResponse({"error": "unsupported_grant_type"}, status=400)
    try:
        return views.TokenView.as_view()(request)  # type: ignore[no-any-return]
    except ObjectDoesNotExist:  # The toolkit reads a code or token several times, and another request has used it up.
        return JsonResponse({"error": "invalid_grant"}, status=400)
