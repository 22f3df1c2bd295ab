"""This middleware applies the public address and the user's preferences to each request, and refuses stopped users."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone, translation
from django.utils.deprecation import MiddlewareMixin
from rest_framework.views import APIView

from mcpcenter.models import User
from mcpcenter.models.users import list_time_zones
from mcpcenter.queries.auth.stopped_members import format_stopped_message

Handler = Callable[[HttpRequest], HttpResponse]
SIGN_OUT_VIEWS = ("account_logout", "admin:logout")


def use_public_address(get_response: Handler) -> Handler:
    """Make links and redirects name the public URL, whatever a proxy made of the request."""

    def middleware(request: HttpRequest) -> HttpResponse:
        host = request.get_host()
        public_url = urlsplit(settings.GIVEN_PUBLIC_URL)
        is_direct_browser = request.headers.get("Origin") == f"http://{host}"
        if public_url.netloc and not is_direct_browser:
            request.META["HTTP_HOST"] = public_url.netloc
        if public_url.scheme == "https" and request.headers.get("X-Forwarded-Proto") != "http":
            request.META["wsgi.url_scheme"] = "https"
        return get_response(request)

    return middleware


def apply_user_preferences(get_response: Handler) -> Handler:
    """Use the language and the time zone that the user chose, or else those of their browser."""

    def middleware(request: HttpRequest) -> HttpResponse:
        zone = request.COOKIES.get("zone", "")  # console.js sets it.
        if isinstance(request.user, User):
            zone = request.user.time_zone or zone
            if request.user.language:
                translation.activate(request.user.language)
        with timezone.override(zone if zone in list_time_zones() else None):
            return get_response(request)

    return middleware


class RefuseStoppedMembers(MiddlewareMixin):
    """This middleware answers a stopped member's browser with a page that says so. They can only sign out."""

    def process_view(self, request: HttpRequest, view: Any, args: Any, kwargs: Any) -> HttpResponse | None:
        if not (isinstance(request.user, User) and request.user.stopped):
            return None
        if request.resolver_match and request.resolver_match.view_name in SIGN_OUT_VIEWS:
            return None
        if issubclass(getattr(view, "cls", object), APIView):  # Its authentication refuses them, in JSON.
            return None
        context = {"text": format_stopped_message(request.user.username)}
        return render(request, "account/stopped.html", context, status=403)
