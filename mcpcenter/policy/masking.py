"""Hiding secrets in whatever leaves the center or enters its log."""

import json
import re
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from secrets import token_urlsafe
from typing import Any
from urllib.parse import quote, unquote

import msgspec

from mcpcenter.policy.credentials import names_a_credential
from mcpcenter.policy.personal import replacers

MASK = "[masked by MCP Center]"
TOKEN_PREFIX = "mcpc_"
CENTER_TOKEN = rf"{TOKEN_PREFIX}[\w-]{{43}}"
# Where a value is a credential: after a name that says so, or between `user:` and `@`.
AS_CREDENTIAL = (
    r"(?P<lead>(?i:(?:password|passwd|pwd|secret|token|key|bearer|密码)[\\\"']{0,2}\s?[:=： ]\s?[\\\"']{0,2}))"
)
BINARY_KEYS = ("data", "blob")


def new_token() -> str:
    return TOKEN_PREFIX + token_urlsafe(32)


def _is_common(secret: str) -> bool:
    """Masking every `postgres` or `1234` would wreck results, and so give the secret away."""
    return len(secret) < 8 or (len(secret) < 12 and secret.isalpha() and secret.islower())


def _escaped(text: str) -> str:
    return msgspec.json.encode(text).decode()[1:-1]


def _spellings(secret: str) -> set[str]:
    return {
        secret,
        _escaped(secret),
        json.dumps(secret)[1:-1],
        quote(secret, safe=""),
        unquote(secret),
        b64encode(secret.encode()).decode(),
    }


def _either(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))


def _distinct_keys(keys: Iterable[str]) -> Iterator[str]:
    """Two keys that are masked alike must not become one."""
    seen: Counter[str] = Counter()
    for key in keys:
        seen[key] += 1
        yield key if seen[key] == 1 else f"{key} {seen[key]}"


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy with every text changed, keys included. Images and other base64 payloads stay whole."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, int) and abs(value) > 99_999:  # A phone number or a PIN may come as a number.
        changed = change(str(value))
        return value if changed == str(value) else changed
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    if isinstance(value, dict):
        is_media = value.get("type") in ("image", "audio") or ("uri" in value and "blob" in value)
        return {
            name: item if is_media and key in BINARY_KEYS else map_texts(item, change)
            for name, (key, item) in zip(_distinct_keys(map(change, value)), value.items(), strict=True)
        }
    return value


class Masker:
    def __init__(self, secrets: Iterable[str] = (), personal: list[str] = [], patterns: list[str] = []) -> None:  # noqa: B006
        self._replacers = replacers(personal, patterns, MASK)
        values = {secret for secret in secrets if secret}
        self._common = {secret for secret in values if _is_common(secret)}
        distinct = {spelling for secret in values - self._common for spelling in _spellings(secret)}
        self._traces = [_escaped(text).encode() for text in (*distinct, *self._common, TOKEN_PREFIX)]
        self._distinct = re.compile("|".join(filter(None, [_either(distinct), CENTER_TOKEN])))
        common = _either(self._common)
        self._as_credential = re.compile(rf"{AS_CREDENTIAL}(?:{common})(?!\w)|(?<=:)(?:{common})(?=@)")

    def text(self, text: str) -> str:
        text = self._distinct.sub(MASK, text)
        for replace in self._replacers:
            text = replace(text)
        return self._as_credential.sub(lambda found: (found["lead"] or "") + MASK, text) if self._common else text

    def value(self, value: Any, encoded: bytes | None = None) -> Any:
        """The very same object when nothing in it is secret. Pass its JSON if that is at hand."""
        encoded = encoded or msgspec.json.encode(value)
        if not self._replacers and not any(trace in encoded for trace in self._traces):
            return value
        masked = map_texts(mask_named(value, self._common.__contains__), self.text)
        return value if masked == value else masked


def mask_named(value: Any, is_secret: Callable[[str], bool] = bool) -> Any:
    """A copy without the texts that stand under a name such as `password`."""
    if isinstance(value, list):
        return [mask_named(item, is_secret) for item in value]
    if isinstance(value, dict):
        return {
            key: MASK
            if isinstance(item, str) and names_a_credential(key[:80]) and is_secret(item)
            else mask_named(item, is_secret)
            for key, item in value.items()
        }
    return value
