"""Reading the MCPCENTER_* variables. A wrong one stops the start, with its name and the remedy."""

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
_known: set[str] = set()


def _read(name: str, default: T, parse: Callable[[str], T], form: str) -> T:
    _known.add(name)
    try:
        return parse(given) if (given := os.environ.get(PREFIX + name, "").strip()) else default
    except (ValueError, KeyError, OSError):
        raise ImproperlyConfigured(f"{PREFIX}{name} must be {form}.") from None


def _checked(value: T, is_right: object) -> T:
    if not is_right:
        raise ValueError
    return value


def read_text(name: str, default: str = "") -> str:
    return _read(name, default, str, "a text")


def read_list(name: str) -> list[str]:
    return read_text(name).replace(",", " ").split()


def read_flag(name: str) -> bool:
    return _read(name, False, lambda given: FLAGS[given.lower()], "true or false")


def read_number(name: str, default: float, least: float = 0, most: float = 100_000) -> float:
    form = f"a number from {least} to {most}, such as {default}"
    return _read(name, default, lambda given: _checked(float(given), least <= float(given) <= most), form)


def read_url(name: str, schemes: Collection[str], like: str, *, bare: bool = False) -> str:
    def parse(given: str) -> str:
        parts = urlsplit(given := given.rstrip("/") if bare else given)
        is_bare = parts.hostname and given == f"{parts.scheme}://{parts.netloc}" and "@" not in given
        return _checked(given, parts.scheme in schemes and parts.port != 0 and (is_bare or not bare))

    return _read(name, "", parse, f"a URL like {like}")


def read_networks(name: str) -> list[str]:
    def parse(given: str) -> list[str]:
        return [each if each == "*" else str(ip_network(each, strict=False)) for each in read_list(name)]

    return _read(name, [], parse, "addresses or networks with commas between, such as 127.0.0.1,10.0.0.0/8")


def read_choice(name: str, choices: list[str]) -> str:
    """The first is the default."""
    return _read(
        name, choices[0], lambda given: _checked(given.lower(), given.lower() in choices), " or ".join(choices)
    )


def read_time_zone(name: str) -> str:
    return _read(name, "UTC", lambda given: ZoneInfo(given).key, "a time zone, such as Asia/Shanghai")


def reject_misspelt_variables() -> None:
    """Others are left alone: hosts have MCPCENTER_TOKEN, and Kubernetes makes more after a service's name."""
    for name in {name.removeprefix(PREFIX) for name in os.environ if name.startswith(PREFIX)} - _known:
        for meant in difflib.get_close_matches(name, _known, 1, 0.85):
            raise ImproperlyConfigured(f"There is no setting {PREFIX}{name}. Did you mean {PREFIX}{meant}?")
