"""The consent page, registration and metadata."""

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
from mcpcenter.signin.oauth.validator import LOOPBACK

LARGEST_REGISTRATION = 16 << 10


def _path_of(resource: str, request: HttpRequest) -> str | None:
    """The gateway's address that a resource names."""
    origin = get_public_origin(request.get_host())
    path = unquote(resource[len(origin) :]).rstrip("/") or ROOT_ADDRESS
    address = GATEWAY_ADDRESS.fullmatch(path) if resource.lower().startswith(origin.lower()) else None
    return path if address and not address["local"] else None


class Consent(BaseAuthorizationView):
    """It is asked every time, and all that is granted comes from the address, not from the form."""

    def handle_no_permission(self) -> HttpResponse:
        return redirect_to_login(self.request.get_full_path())

    def render_to_response(self, context: Json, status: int) -> HttpResponse:
        text = _("The host's request is not valid (%(why)s). Remove the center from the host, and add it again.")
        why = context["error"].description or context["error"].error
        return render(self.request, "account/notice.html", {"text": text % {"why": why}}, status=status)

    def get(self, request: HttpRequest) -> HttpResponse:
        try:
            return self._ask(request)
        except OAuthToolkitError as error:
            if request.method == "POST":
                return self.error_response(error, application=None)  # type: ignore[no-any-return]
            # Anyone can register a client, so nobody is sent on to it unasked.
            return self.render_to_response({"error": error.oauthlib_error}, 400)

    post = get

    def _ask(self, request: HttpRequest) -> HttpResponse:
        assert isinstance(request.user, User)
        _scopes, asked = self.validate_authorization_request(request)
        origin = get_public_origin(request.get_host())
        resources = request.GET.getlist("resource") or [origin + ROOT_ADDRESS]
        if len(resources) > 1 or (path := _path_of(resources[0], request)) is None:
            raise OAuthToolkitError(CustomOAuth2Error("invalid_target", _("the address is not this center's")))
        has_pkce = asked.get("code_challenge_method") == "S256" and re.fullmatch(r"[\w-]{43}", asked["code_challenge"])
        if asked["response_type"] != "code" or not has_pkce:
            raise OAuthToolkitError(
                CustomOAuth2Error("invalid_request", "response_type=code, code_challenge_method=S256")
            )
        member, application = request.user, Application.objects.get(client_id=asked["client_id"])
        roles = list_current_roles(member) if not path.startswith("/roles/") else []
        if request.method == "POST" and (role := request.POST.get("role", "")) in ("", *roles):
            asked |= {"resource": resources, "claims": {"path": path, "role": role, "salt": member.session_salt}}
            asked.pop("nonce", None)
            uri, *_rest = self.create_authorization_response(request, "mcp", asked, allow="allow" in request.POST)
            return self.redirect(uri, application)  # type: ignore[no-any-return]
        target = urlsplit(asked["redirect_uri"])
        is_here = target.scheme != "https" or target.hostname in LOOPBACK
        context = {"host": application.name or _("An unnamed host"), "roles": roles, "address": origin + path}
        context |= {"target": f"{target.scheme}://{target.netloc}", "is_here": is_here}
        context["published_at"] = urlsplit(application.client_id).hostname
        return render(request, "account/consent.html", context)


class ResourceMetadata(views.OAuthProtectedResourceMetadataView):
    def get_resource(self, request: HttpRequest) -> str:
        if not GATEWAY_ADDRESS.fullmatch(path := "/" + self.kwargs.get("path", "mcp")):
            raise Http404
        return get_public_origin(request.get_host()) + quote(path)

    def get_authorization_servers(self, request: HttpRequest) -> list[str]:
        return [get_public_origin(request.get_host())]


@csrf_exempt
@require_POST
def register(request: HttpRequest) -> HttpResponse:
    if not ratelimit.consume(request, action="register"):
        return JsonResponse({"error": "temporarily_unavailable"}, status=429)
    if len(request.body) > LARGEST_REGISTRATION or not _is_plain(request.body):
        why = f"It must be one JSON object of at most {LARGEST_REGISTRATION} bytes."
        return JsonResponse({"error": "invalid_client_metadata", "error_description": why}, status=400)
    request.user = AnonymousUser()  # A registration is nobody's, whatever cookie came with it.
    reply = DynamicClientRegistrationView().post(request)
    # Registrations cannot be edited, since a host's name and addresses are what its members agreed to.
    told = {key: value for key, value in json.loads(reply.content).items() if not key.startswith("registration_")}
    return JsonResponse(
        told | ({"client_secret_expires_at": 0} if "client_secret" in told else {}), status=reply.status_code
    )


class _Registration(msgspec.Struct):
    client_name: str = ""


def _is_plain(body: bytes) -> bool:
    try:
        msgspec.json.decode(body, type=_Registration)
    except (ValueError, RecursionError):
        return False
    return b"\\u0000" not in body


def without_nul(view: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """The toolkit would look it up, and PostgreSQL cannot."""

    @wraps(view)
    def checked(request: HttpRequest) -> HttpResponse:
        if any("\0" in value for given in (request.GET, request.POST) for value in given.values()):
            return JsonResponse({"error": "invalid_request"}, status=400)
        return view(request)

    return checked


def no_page(request: HttpRequest, client_id: str) -> HttpResponse:
    raise Http404


@csrf_exempt
def token(request: HttpRequest) -> HttpResponse:
    if request.POST.get("grant_type") not in settings.OAUTH2_PROVIDER["OAUTH2_GRANT_TYPES_SUPPORTED"]:
        return JsonResponse({"error": "unsupported_grant_type"}, status=400)
    try:
        return views.TokenView.as_view()(request)  # type: ignore[no-any-return]
    except ObjectDoesNotExist:  # The toolkit reads a code or token several times, and another request has used it up.
        return JsonResponse({"error": "invalid_grant"}, status=400)
