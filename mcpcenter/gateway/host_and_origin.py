"""This module refuses requests with a foreign Host or Origin header, by which a web page could reach the center."""

from functools import lru_cache

from django.conf import settings
from django.http.request import split_domain_port, validate_host

from mcpcenter.gateway.request import HttpError


def check_host_and_origin(headers: dict[str, str]) -> None:
    """Keep a web page from reaching the center through its visitor's browser."""
    host = headers.get("host", "")
    if not _is_allowed_host(host):
        raise HttpError(421, "This is not one of the center's host names. Set MCPCENTER_PUBLIC_URL to its address.")
    origin = headers.get("origin")
    if origin and origin not in (settings.PUBLIC_URL, f"http://{host}", f"https://{host}"):
        raise HttpError(403, "Requests from other web sites are refused.")


@lru_cache(maxsize=64)
def _is_allowed_host(host: str) -> bool:
    return validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
