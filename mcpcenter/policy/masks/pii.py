"""This module finds the personal data that can be masked in a server's results and records."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from mcpcenter.policy.patterns import compile_re2

# Python's \b and \w count Chinese as letters, and Chinese is written with no space before a number.
BEFORE = r"(?<![0-9A-Za-z])(?<![0-9]\.)"
AFTER = r"(?![0-9A-Za-z]|\.[0-9])"
# None of these is a top-level domain.
FILE_ENDINGS = frozenset(
    {"png", "jpg", "jpeg", "gif", "svg", "webp", "avif", "ico", "bmp", "tif", "tiff", "heic", "pdf", "psd", "css"}
    | {"scss", "js", "mjs", "ts", "tsx", "jsx", "json", "min", "html", "xml", "yaml", "yml", "txt", "log", "conf"}
    | {"tar", "tgz", "gz", "patch", "rb", "service", "socket", "timer"}
)
REMOTE_USERS = frozenset({"git", "hg", "svn"})


def _is_id_number(text: str) -> bool:
    """Return whether the check digit of a Chinese resident ID number is right."""
    total = sum(int(digit) * 2 ** (17 - place) for place, digit in enumerate(text[:17]))
    return "10X98765432"[total % 11] == text[17].upper()


def _passes_luhn(text: str) -> bool:
    """Return whether the check digit of a card number is right."""
    digits = [int(char) for char in reversed(text) if char.isdecimal()]
    doubled = [sum(divmod(digit * 2, 10)) for digit in digits[1::2]]
    return (sum(digits[::2]) + sum(doubled)) % 10 == 0


def _is_email(text: str) -> bool:
    """Tell an address from a file's name such as `logo@2x.png`, and from a remote such as `git@host.com`."""
    user, _, domain = text.partition("@")
    labels = domain.split(".")
    while labels and labels[-1].lower() in FILE_ENDINGS:
        labels.pop()
    return user not in REMOTE_USERS and len(labels) > 1 and labels[-1].isalpha()


# For each kind, an expression that finds candidates and a test that confirms one.
PII_KINDS: dict[str, tuple[str, Callable[[str], bool]]] = {
    "id_card": (rf"{BEFORE}[1-9][0-9]{{5}}(?:19|20)[0-9]{{9}}[0-9Xx]{AFTER}", _is_id_number),
    "bank_card": (
        rf"{BEFORE}[2-6][0-9]{{3}}(?:[0-9]{{11,15}}|(?:[ -][0-9]{{4}}){{3}}(?:[ -][0-9]{{3}}(?![0-9]))?){AFTER}",
        _passes_luhn,
    ),
    "phone": (
        rf"{BEFORE}(?:(?:\+?86[ -]?)?1[3-9][0-9][ -]?[0-9]{{4}}[ -]?[0-9]{{4}}|0[0-9]{{2,3}}-[0-9]{{7,8}}"
        rf"|\+[1-9](?:[ -]?[0-9]){{8,13}}|(?:\([2-9][0-9]{{2}}\) ?|[2-9][0-9]{{2}}-)[0-9]{{3}}-[0-9]{{4}}){AFTER}",
        bool,
    ),
    "email": (r"(?<![A-Za-z0-9._%+-])[A-Za-z0-9._%+-]++@(?:[A-Za-z0-9-]{1,63}\.){1,8}[A-Za-z]{2,24}", _is_email),
}


def build_pii_replacers(kinds: Sequence[str], patterns: Sequence[str], mask: str) -> list[Callable[[str], str]]:
    """Return a function that masks text for each of a server's own patterns, and then for each built-in kind."""
    custom = [_build_pattern_replacer(pattern, mask) for pattern in patterns]
    built_in = [_build_kind_replacer(kind, mask) for kind in PII_KINDS if kind in kinds]
    return custom + built_in


def _build_kind_replacer(kind: str, mask: str) -> Callable[[str], str]:
    expression, is_real = PII_KINDS[kind]
    return partial(re.compile(expression).sub, lambda match: mask if is_real(match[0]) else match[0])


def _build_pattern_replacer(pattern: str, mask: str) -> Callable[[str], str]:
    expression = compile_re2(pattern)

    def replace(text: str) -> str:
        masked: bytes = expression.sub(lambda match: mask.encode() if match[0] else b"", text.encode())
        return masked.decode(errors="replace")  # `\C` matches a single byte of a character.

    return replace
