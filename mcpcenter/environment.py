"""This module reads the MCPCENTER_* variables. A wrong one stops the start, with its name and the remedy."""

import difflib
import os
from collections.abc import Callable, Collection
from ipaddress import ip_network
from typing import TypeVar
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from django.core.exceptions import ImproperlyConfigured

PREFIX = "MCPCENTER_"
FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
T = TypeVar("T")
_known_names: set[str] = set()


def _read(name: str, default: T, parse: Callable[[str], T], expected: str) -> T:
    """Return a variable's parsed value, or `default` if it is blank. `expected` describes a valid value."""
    _known_names.add(name)
    text = os.environ.get(PREFIX + name, "").strip()
    if not text:
        return default
    try:
        return parse(text)
    except (ValueError, KeyError, OSError):
        raise ImproperlyConfigured(f"{PREFIX}{name} must be {expected}.") from None


def read_text(name: str, default: str = "") -> str:
    return _read(name, default, str, "a text")


def read_list(name: str) -> list[str]:
    """Return a variable's items, which commas or spaces separate."""
    return read_text(name).replace(",", " ").split()


def read_flag(name: str) -> bool:
    return _read(name, False, lambda text: FLAGS[text.lower()], "true or false")


def read_number(name: str, default: float, minimum: float = 0, maximum: float = 100_000) -> float:
    def parse(text: str) -> float:
        if not minimum <= float(text) <= maximum:
            raise ValueError
        return float(text)

    return _read(name, default, parse, f"a number from {minimum} to {maximum}, such as {default}")


def read_url(name: str, schemes: Collection[str], example: str, *, origin_only: bool = False) -> str:
    """Return a variable's URL, or "". With `origin_only`, it may have only a scheme, a host and a port."""

    def parse(text: str) -> str:
        url = text.rstrip("/") if origin_only else text
        parts = urlsplit(url)
        if parts.scheme not in schemes or parts.port == 0:
            raise ValueError
        is_origin = parts.hostname and url == f"{parts.scheme}://{parts.netloc}" and "@" not in url
        if origin_only and not is_origin:
            raise ValueError
        return url

    return _read(name, "", parse, f"a URL like {example}")


def read_networks(name: str) -> list[str]:
    """Return a variable's IP addresses and networks in CIDR form. `*` stays as it is."""

    def parse(text: str) -> list[str]:
        return [item if item == "*" else str(ip_network(item, strict=False)) for item in read_list(name)]

    return _read(name, [], parse, "addresses or networks with commas between, such as 127.0.0.1,10.0.0.0/8")


def read_choice(name: str, choices: list[str]) -> str:
    """Return the choice that a variable names, in any case. The first choice is the default."""

    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError
        return text.lower()

    return _read(name, choices[0], parse, " or ".join(choices))


def read_time_zone(name: str) -> str:
    return _read(name, "UTC", lambda text: ZoneInfo(text).key, "a time zone, such as Asia/Shanghai")


def reject_misspelt_variables() -> None:
    """Stop the start if an unknown variable's name is close to that of one that has been read.

    Other unknown ones are allowed: hosts have MCPCENTER_TOKEN, and Kubernetes makes more after a service's name.
    """
    given_names = {name.removeprefix(PREFIX) for name in os.environ if name.startswith(PREFIX)}
    for name in given_names - _known_names:
        if matches := difflib.get_close_matches(name, _known_names, n=1, cutoff=0.85):
            raise ImproperlyConfigured(f"There is no setting {PREFIX}{name}. Did you mean {PREFIX}{matches[0]}?")
