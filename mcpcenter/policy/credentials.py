"""Telling credentials from other text, and the `${secret:NAME}` references that stand in for them."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from mcpcenter.policy.names import words

SECRET_NAME = r"[\w.-]+"
REFERENCE = re.compile(rf"\$\{{secret:({SECRET_NAME})\}}")
CREDENTIAL_WORDS = frozenset(
    {"password", "passwd", "pwd", "pass", "passphrase", "secret", "token", "apikey", "authorization", "auth"}
    | {"credential", "credentials", "cookie", "pat", "signature", "sig"}
)
KEY_KINDS = frozenset({"api", "access", "secret", "private", "app", "auth", "license", "subscription", "signing"})
NOT_CREDENTIALS = frozenset({"page", "next", "continuation", "progress", "sync", "max"})
SCHEME = re.compile(r"(?:bearer|basic|token) +", re.IGNORECASE)
URL_PASSWORD = re.compile(r"(?<=://)([^/:@\s]*:)([^/@\s]+)(?=@)")
QUERY_PAIR = re.compile(r"(?<=[?&])([^=&#\s]+)=([^&#\s]+)")

Keep = Callable[[str, str], str]
"""Takes a label and a credential, and returns what is to stand in its place."""


@lru_cache(maxsize=4096)
def names_a_credential(name: str) -> bool:
    parts = words(name)
    if not parts or NOT_CREDENTIALS.intersection(parts):
        return any(word in name for word in ("密码", "密钥", "口令", "令牌"))
    return parts[-1] in CREDENTIAL_WORDS or (parts[-1] == "key" and not KEY_KINDS.isdisjoint(parts))


def resolve(text: str, secrets: Mapping[str, str]) -> str:
    return REFERENCE.sub(lambda reference: secrets[reference[1]], text)


def lift_from_value(name: str, value: str, keep: Keep) -> str:
    """A header's, variable's or option's value, with any credential in it handed to `keep`."""
    if not value or REFERENCE.search(value):
        return lift_from_url(value, keep)
    scheme = SCHEME.match(value)
    if scheme or names_a_credential(name) or words(name)[-1:] == ["key"]:
        start = scheme.end() if scheme else 0
        return value[:start] + keep(name, value[start:])
    return lift_from_url(value, keep)


def lift_from_url(text: str, keep: Keep) -> str:
    def password(found: re.Match[str]) -> str:
        return found[0] if REFERENCE.search(found[0]) else found[1] + keep("password", found[2])

    def pair(found: re.Match[str]) -> str:
        return f"{found[1]}={lift_from_value(found[1], found[2], keep)}"

    return QUERY_PAIR.sub(pair, URL_PASSWORD.sub(password, text)) if "://" in text else text


def lift_from_command(command: list[str], keep: Keep) -> list[str]:
    lifted = []
    for before, argument in zip(["", *command], command, strict=False):
        if named := re.fullmatch(r"([\w-]+)(=|: +|:(?!//))(.+)", argument, re.DOTALL):
            lifted.append(named[1] + named[2] + lift_from_value(named[1], named[3], keep))
        else:
            option = before if re.fullmatch(r"--?[\w-]+", before) and not argument.startswith("-") else ""
            lifted.append(lift_from_value(option, argument, keep))
    return lifted


def is_web_url(text: str) -> bool:
    try:
        url = urlsplit(REFERENCE.sub("x", text))
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0 and not re.search(r"\s", text)
    except ValueError:
        return False
