"""Telling credentials from other text, and the `${secret:NAME}` references that stand in for them."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from mcpcenter.policy.names import words

SECRET_NAME = r"[\w.-]+"
REFERENCE = re.compile(rf"\$\{{secret:({SECRET_NAME})\}}")
# What hosts fill in, or people are meant to: ${V}, ${V:-default}, ${env:V}, $V, {env:V}, ${input:ID}, <YOUR_KEY>.
PLACEHOLDER = re.compile(
    r"\$\{(?:env:)?(?P<variable>\w+)(?::-(?P<default>[^}]*))?\}|(?<![^ =/])\$(?P<bare>[A-Z][A-Z_]+)(?![^ /])"
    r"|\{env:(?P<opencode>\w+)\}|\$\{input:(?P<asked>[\w.-]+)\}|<(?P<blank>[A-Za-z]+(?:[_ -][A-Za-z]+)+|[A-Z]+)>"
)
CREDENTIAL_WORDS = frozenset(
    {"password", "passwd", "pwd", "pass", "passphrase", "secret", "token", "apikey", "authorization", "auth"}
    | {"credential", "credentials", "cookie", "pat", "signature", "sig"}
)
KEY_KINDS = frozenset({"api", "access", "secret", "private", "app", "auth", "license", "subscription", "signing"})
NOT_CREDENTIALS = frozenset({"page", "next", "continuation", "progress", "sync", "max"})
SCHEME = re.compile(r"(?:bearer|basic|token) +", re.IGNORECASE)
URL_PASSWORD = re.compile(r"(?<=://)([^/:@\s]*:)([^/@\s]+)(?=@)")
OPAQUE_SEGMENT = re.compile(
    r"(?<=[^/]/)(?=[A-Za-z_=-]*\d[A-Za-z_=-]*\d)(?![\w=-]*(?:[-_][a-z]{3,}){2})[A-Za-z0-9_=-]{24,}+(?![^/?#])"
)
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
    start = scheme.end() if (scheme := SCHEME.match(value)) else 0
    if not _is_stand_in(value[start:]) and (scheme or names_a_credential(name) or words(name)[-1:] == ["key"]):
        return value[:start] + keep(name, value[start:])
    return lift_from_url(value, keep)


def _is_stand_in(text: str) -> bool:
    placeholder = PLACEHOLDER.fullmatch(text)
    return bool(not text or REFERENCE.search(text) or (placeholder and not placeholder["default"]))


def lift_from_url(text: str, keep: Keep) -> str:
    def password(found: re.Match[str]) -> str:
        return (
            found[0] if REFERENCE.search(found[0]) or _is_stand_in(found[2]) else found[1] + keep("password", found[2])
        )

    def pair(found: re.Match[str]) -> str:
        return f"{found[1]}={lift_from_value(found[1], found[2], keep)}"

    if "://" not in text:
        return text
    text = QUERY_PAIR.sub(pair, URL_PASSWORD.sub(password, text))
    return OPAQUE_SEGMENT.sub(lambda found: keep("path", found[0]), text)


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
