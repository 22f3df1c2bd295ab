"""What every page needs before it is made: the center's public address, and its reader's language and time zone."""

from collections.abc import Callable
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils import timezone, translation

from mcpcenter.models import User
from mcpcenter.models.users import zones

View = Callable[[HttpRequest], HttpResponse]


def public_address(view: View) -> View:
    """Links and redirects name the public URL, whatever a proxy made of the request."""

    def placed(request: HttpRequest) -> HttpResponse:
        host, public = request.get_host(), urlsplit(settings.GIVEN_PUBLIC_URL)
        if public.netloc and request.headers.get("Origin") != f"http://{host}":  # Or a browser has come directly.
            request.META["HTTP_HOST"] = public.netloc
        if public.scheme == "https" and request.headers.get("X-Forwarded-Proto") != "http":
            request.META["wsgi.url_scheme"] = "https"
        return view(request)

    return placed


def preferences(view: View) -> View:
    def personal(request: HttpRequest) -> HttpResponse:
        user = request.user
        if isinstance(user, User) and user.language:
            translation.activate(user.language)
        zone = (isinstance(user, User) and user.time_zone) or request.COOKIES.get("zone", "")  # Set by console.js.
        with timezone.override(zone if zone in zones() else None):
            return view(request)

    return personal
