"""What every page needs before it is made: the public address, its reader's preferences, and a check for a stop."""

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

View = Callable[[HttpRequest], HttpResponse]
SIGN_OUT_VIEWS = ("account_logout", "admin:logout")


def use_public_address(view: View) -> View:
    """Links and redirects name the public URL, whatever a proxy made of the request."""

    def placed(request: HttpRequest) -> HttpResponse:
        host, public = request.get_host(), urlsplit(settings.GIVEN_PUBLIC_URL)
        if public.netloc and request.headers.get("Origin") != f"http://{host}":  # Or a browser has come directly.
            request.META["HTTP_HOST"] = public.netloc
        if public.scheme == "https" and request.headers.get("X-Forwarded-Proto") != "http":
            request.META["wsgi.url_scheme"] = "https"
        return view(request)

    return placed


def apply_user_preferences(view: View) -> View:
    def personal(request: HttpRequest) -> HttpResponse:
        user = request.user
        if isinstance(user, User) and user.language:
            translation.activate(user.language)
        zone = (isinstance(user, User) and user.time_zone) or request.COOKIES.get("zone", "")  # Set by console.js.
        with timezone.override(zone if zone in list_time_zones() else None):
            return view(request)

    return personal


class RefuseStoppedMembers(MiddlewareMixin):
    """Answer a stopped member's browser with a page that says so, whatever it asked for but signing out."""

    def process_view(self, request: HttpRequest, view: Any, args: Any, kwargs: Any) -> HttpResponse | None:
        if not (isinstance(request.user, User) and request.user.stopped):
            return None
        if request.resolver_match and request.resolver_match.view_name in SIGN_OUT_VIEWS:
            return None
        if issubclass(getattr(view, "cls", object), APIView):  # Its authentication refuses them, in JSON.
            return None
        return render(
            request, "account/stopped.html", {"text": format_stopped_message(request.user.username)}, status=403
        )
