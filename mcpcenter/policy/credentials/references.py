"""This module handles the `${secret:NAME}` references that stand in for credentials, and hosts' placeholders."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from mcpcenter.policy.credentials.quoting import ESCAPE_FILTERS

SECRET_NAME_PATTERN = r"[\w.-]+"
# Where each member gives their own values, this marks a secret that comes from the store all the same.
SHARED_MODIFIER = "shared"
MODIFIERS = (*ESCAPE_FILTERS, SHARED_MODIFIER)
SECRET_REFERENCE = re.compile(rf"\$\{{secret:({SECRET_NAME_PATTERN})(?:\|(?:{'|'.join(MODIFIERS)}))*\}}")
MODIFIED_REFERENCE = re.compile(rf"\$\{{secret:{SECRET_NAME_PATTERN}\|[\w |-]*\}}")
# Hosts or people fill these in: ${V}, ${V:-default}, ${env:V}, $V, {env:V}, ${input:ID}, <YOUR_KEY>.
PLACEHOLDER = re.compile(
    r"\$\{(?:env:)?(?P<variable>\w+)(?::-(?P<default>(?:(?!\$\{)[^}])*+))?\}"
    r"|(?<![^ =/])\$(?P<bare>[A-Z][A-Z_]+)(?![^ /])"
    r"|\{env:(?P<opencode>\w+)\}|\$\{input:(?P<asked>[\w.-]+)\}|<(?P<blank>[A-Za-z]+(?:[_ -][A-Za-z]+)+|[A-Z]+)>"
)

# Each pair matches a reference that is a URL's whole password or parameter, and the characters that end a value there.
URL_PLACES = (
    (re.compile(r"://[^/\s:]{0,256}+:(\$\{secret:[\w.|-]++\})@"), re.compile(r"[/?#\[\]\s]")),
    (re.compile(r"[?&][\w.-]++=(\$\{secret:[\w.|-]++\})"), re.compile(r"[&#\s]")),
)


def format_reference(name: str, modifiers: Iterable[str] = ()) -> str:
    """Return the reference to a secret, such as `${secret:NAME|json}`."""
    return "${secret:" + "|".join([name, *modifiers]) + "}"


def list_modifiers(reference: re.Match[str]) -> list[str]:
    """Return what follows the secret's name in a matched reference."""
    return reference[0][:-1].split("|")[1:]


def resolve_references(text: str, secrets: Mapping[str, str]) -> str:
    """Replace each reference with its secret's value, escaped as the reference's filters say."""

    def look_up(reference: re.Match[str]) -> str:
        value = secrets[reference[1]]
        for modifier in list_modifiers(reference):
            if modifier != SHARED_MODIFIER:
                value = ESCAPE_FILTERS[modifier](value)
        return value

    return SECRET_REFERENCE.sub(look_up, text)


def find_broken_reference(text: str, name: str, value: str, working_value: str) -> re.Match[str] | None:
    """Return a reference to `name` at which the value would break a URL in the text, because nothing escapes it.

    A character that `working_value` has too is taken to be intended, since some programs read URLs loosely.
    """
    if "://" not in text:
        return None
    for place, breaking_characters in URL_PLACES:
        if set(breaking_characters.findall(value)) <= set(working_value):
            continue
        for reference in filter(None, map(SECRET_REFERENCE.fullmatch, place.findall(text))):
            if reference[1] == name and {"url", "url-light"}.isdisjoint(list_modifiers(reference)):
                return reference
    return None


def is_web_url(text: str) -> bool:
    """Return whether the text is an HTTP or HTTPS URL, whatever its secret references stand for."""
    try:
        url = urlsplit(SECRET_REFERENCE.sub("x", text))
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0 and not re.search(r"\s", text)
    except ValueError:
        return False
