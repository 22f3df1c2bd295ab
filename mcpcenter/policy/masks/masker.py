"""The masker hides secrets and personal data in whatever leaves the center or enters its log."""

import re
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from secrets import token_urlsafe
from typing import Any
from urllib.parse import unquote

import msgspec
from ahocorasick_rs import BytesAhoCorasick

from mcpcenter.policy.credentials.name_hints import is_credential_name
from mcpcenter.policy.masks import message_parts
from mcpcenter.policy.masks.pii import build_pii_replacers
from mcpcenter.policy.masks.secret_encodings import (
    build_secret_expression,
    escape_for_json,
    list_base64_cores,
    list_base64_markers,
    list_plain_encodings,
    list_plain_markers,
)
from mcpcenter.policy.types import Json

MASK = "[masked by MCP Center]"
MASKED_FILE = b64encode(MASK.encode()).decode()
TOKEN_PREFIX = "mcpc_"
CENTER_TOKEN = rf"{TOKEN_PREFIX}[\w-]{{43}}"
# Where a value is a credential: after a name that says so, or between `user:` and `@`.
AS_CREDENTIAL = (
    r"(?P<lead>(?i:(?:password|passwd|pwd|secret|token|key|bearer|密码)[\\\"']{0,2}\s?[:=： ]\s?[\\\"']{0,2}))"
)
# Encoders break long base64 into lines of 60 to 76 characters, and JSON text writes each break as `\n`.
LINE_BREAK = r"(?:\r?\n|(?:\\r)?\\n)"
BASE64_CHAR = r"(?:[A-Za-z0-9+/_-]|%2[BFbf]|\\/)"
BASE64 = re.compile(rf"(?:{BASE64_CHAR}{{60,}}+{LINE_BREAK})++{BASE64_CHAR}*+=*|{BASE64_CHAR}{{6,}}+=*")
MIN_LENGTH_IN_BASE64 = 4  # A shorter value would be found in base64 by chance.
SEARCH_CHUNK_BYTES = 128 << 10


def generate_token() -> str:
    """Return a new token. Its prefix lets the masker recognize it without knowing its value."""
    return TOKEN_PREFIX + token_urlsafe(32)


def _is_common(secret: str) -> bool:
    """Return whether the secret could be ordinary text.

    Masking every `postgres` or `1234` would wreck results, and so give the secret away.
    """
    return len(secret) < 8 or (len(secret) < 12 and secret.isalpha() and secret.islower())


def _build_alternation(texts: Iterable[str]) -> str:
    """Return an expression that matches any of the texts, trying the longest first."""
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))


def _make_keys_distinct(keys: Iterable[str]) -> Iterator[str]:
    """Number repeated keys, so that two keys that are masked alike do not become one."""
    seen: Counter[str] = Counter()
    for key in keys:
        seen[key] += 1
        yield key if seen[key] == 1 else f"{key} {seen[key]}"


def map_texts(value: Any, change: Callable[[str], str], change_binary: Callable[[str], str] = str) -> Any:
    """Return a copy with every text changed, keys included. The base64 of an image or a file has its own change."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, int) and abs(value) > 99_999:  # A phone number or a PIN may come as a number.
        changed = change(str(value))
        return value if changed == str(value) else changed
    if isinstance(value, list):
        return [map_texts(item, change, change_binary) for item in value]
    if isinstance(value, dict):
        binary = message_parts.find_binary_key(value)
        changed_keys = _make_keys_distinct(map(change, value))
        return {
            name: change_binary(item) if key == binary else map_texts(item, change, change_binary)
            for name, (key, item) in zip(changed_keys, value.items(), strict=True)
        }
    return value


class _TextFinder:
    """This searches for any of many texts in one pass."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = list(set(texts))
        patterns = [text.encode() for text in self._texts]
        self._automaton = BytesAhoCorasick(patterns)
        self._overlap = max(map(len, patterns), default=0)

    def _split_into_chunks(self, data: bytes) -> Iterator[bytes]:
        """Yield overlapping chunks. The library lists every match, and `1` has millions of them in a large result."""
        for start in range(0, len(data), SEARCH_CHUNK_BYTES):
            yield data[start : start + SEARCH_CHUNK_BYTES + self._overlap]

    def find_all(self, data: bytes) -> set[str]:
        find = self._automaton.find_matches_as_indexes
        return {
            self._texts[match[0]] for part in self._split_into_chunks(data) for match in find(part, overlapping=True)
        }

    def finds_any(self, data: bytes) -> bool:
        if len(data) <= SEARCH_CHUNK_BYTES:
            return bool(self._automaton.find_matches_as_indexes(data))
        return any(map(self._automaton.find_matches_as_indexes, self._split_into_chunks(data)))


class Masker:
    """A masker replaces secrets, the center's own tokens, and the personal data that a server's settings name.

    It first looks for markers, which are short texts that appear whenever a secret does, however it is encoded. Only if
    it finds one does it run the slower expressions.
    """

    def __init__(self, secrets: Iterable[str] = (), personal: Sequence[str] = (), patterns: Sequence[str] = ()) -> None:
        self.secrets = frozenset(filter(None, secrets))
        self._replacers = build_pii_replacers(personal, patterns, MASK)
        self._common_secrets = set(filter(_is_common, self.secrets))
        # A URL's password may be stored as it stood in the URL.
        distinct = {form for secret in self.secrets - self._common_secrets for form in (secret, unquote(secret))}
        self._secrets_by_marker: dict[str, list[str]] = {}
        for secret in distinct:
            for marker in list_plain_markers(secret):
                self._secrets_by_marker.setdefault(marker, []).append(secret)
        self._expressions: dict[str, re.Pattern[str]] = {}
        self._cores = {
            core for secret in distinct for form in list_plain_encodings(secret) for core in list_base64_cores(form)
        }
        # In base64 too, a common value counts only where it stands as a credential: `user:VALUE` or `NAME=VALUE`.
        with_separators = [
            sign + unquote(secret)
            for secret in self._common_secrets
            if len(secret) >= MIN_LENGTH_IN_BASE64
            for sign in ":="
        ]
        self._common_cores = {core for text in with_separators for core in list_base64_cores(text)}
        base64_markers = self._common_cores.union(*map(list_base64_markers, self._cores))
        self._base64_marker_finder = _TextFinder(base64_markers)
        self._marker_finder = _TextFinder(
            map(escape_for_json, [*self._secrets_by_marker, *self._common_secrets, *base64_markers, TOKEN_PREFIX])
        )

    @cached_property
    def _plain_marker_finder(self) -> _TextFinder:
        return _TextFinder(self._secrets_by_marker)

    @cached_property
    def _common_secret_expression(self) -> re.Pattern[str]:
        common = _build_alternation(self._common_secrets)
        return re.compile(rf"{AS_CREDENTIAL}(?:{common})(?!\w)|(?<=:)(?:{common})(?=@)")

    @cached_property
    def _base64_finder(self) -> _TextFinder:
        return _TextFinder(self._cores | self._common_cores)

    @cached_property
    def _binary_finder(self) -> _TextFinder:
        return _TextFinder(self._cores)  # Megabytes of an image would hold a common value's short core by chance.

    def mask_text(self, text: str) -> str:
        """Mask secrets and personal data in a text."""
        # Search only between the masks, or a pattern such as `[a-z]+` would mask the mask.
        pieces = self.mask_secrets(text).split(MASK)
        for replace in self._replacers:
            pieces = [part for piece in pieces for part in replace(piece).split(MASK)]
        return MASK.join(pieces)

    def mask_secrets(self, text: str) -> str:
        """Mask the secrets and the center's tokens in a text, but no personal data."""
        if self.secrets and self._base64_marker_finder.finds_any(text.encode()):
            text = BASE64.sub(self._mask_base64, text)
        markers = self._plain_marker_finder.find_all(text.encode()) if self._secrets_by_marker else ()
        candidates = {secret for marker in markers for secret in self._secrets_by_marker[marker]}
        # The longest first, since one secret may be a part of another.
        for secret in sorted(candidates, key=len, reverse=True):
            if secret not in self._expressions:
                self._expressions[secret] = re.compile(build_secret_expression(secret))
            text = self._expressions[secret].sub(MASK, text)
        if TOKEN_PREFIX in text:
            text = re.sub(CENTER_TOKEN, MASK, text)
        if self._common_secrets:
            text = self._common_secret_expression.sub(lambda found: (found["lead"] or "") + MASK, text)
        return text

    def _mask_base64(self, found: re.Match[str]) -> str:
        """Return the mask in place of a run of base64 that holds a secret."""
        joined = unquote(re.sub(LINE_BREAK, "", found[0])).replace("\\/", "/")
        return MASK if self._base64_finder.finds_any(joined.encode()) else found[0]

    def _mask_binary(self, data: str) -> str:
        """Replace a file that holds a secret as a whole, with the mask in base64."""
        return MASKED_FILE if self._binary_finder.finds_any(data.encode()) else data

    def _mask_payload(self, value: Any) -> Any:
        named = _mask_named(value, self._common_secrets) if self._common_secrets else value
        return map_texts(named, self.mask_text, self._mask_binary)

    def _may_change(self, value: Any, encoded: bytes | None) -> bool:
        """Return whether masking could change the value. This quick test spares most values the full pass."""
        return bool(self._replacers) or self._marker_finder.finds_any(encoded or msgspec.json.encode(value))

    def mask_value(self, value: Any, encoded: bytes | None = None) -> Any:
        """Mask any JSON value. Return the very same object if there is nothing to mask. Pass its JSON if known."""
        if not self._may_change(value, encoded):
            return value
        masked = self._mask_payload(value)
        return value if masked == value else masked

    def mask_message(self, message: Json, encoded: bytes | None = None) -> Json:
        """Mask a result, a notification's parameters or a question, and leave the protocol's own fields intact."""
        if not self._may_change(message, encoded):
            return message
        transforms = message_parts.PartTransforms(self._mask_payload, self.mask_secrets, self._mask_binary)
        masked: Json = message_parts.map_payloads(message, transforms)
        return message if masked == message else masked


TOKEN_ONLY_MASKER = Masker()


def _mask_named(value: Any, secrets: set[str]) -> Any:
    """Return a copy without those of the secrets that stand under a name such as `password`."""
    if isinstance(value, list):
        return [_mask_named(item, secrets) for item in value]
    if not isinstance(value, dict):
        return value
    masked = {}
    for key, item in value.items():
        is_credential = isinstance(item, str) and item in secrets and is_credential_name(key[:80])
        masked[key] = MASK if is_credential else _mask_named(item, secrets)
    return masked
