"""Hiding secrets and personal data in whatever leaves the center or enters its log."""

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

from mcpcenter.policy.credentials import is_credential_name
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
    return TOKEN_PREFIX + token_urlsafe(32)


def _is_common(secret: str) -> bool:
    """Masking every `postgres` or `1234` would wreck results, and so give the secret away."""
    return len(secret) < 8 or (len(secret) < 12 and secret.isalpha() and secret.islower())


def _build_alternation(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))


def _make_keys_distinct(keys: Iterable[str]) -> Iterator[str]:
    """Two keys that are masked alike must not become one."""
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
        return {
            name: change_binary(item) if key == binary else map_texts(item, change, change_binary)
            for name, (key, item) in zip(_make_keys_distinct(map(change, value)), value.items(), strict=True)
        }
    return value


class _TextFinder:
    """Finds any of many texts in one pass."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = list(set(texts))
        patterns = [text.encode() for text in self._texts]
        self._automaton = BytesAhoCorasick(patterns)
        self._overlap = max(map(len, patterns), default=0)

    def _slices(self, data: bytes) -> Iterator[bytes]:
        """The library lists every match, and a value such as `1` has millions in a large result."""
        return (data[at : at + SEARCH_CHUNK_BYTES + self._overlap] for at in range(0, len(data), SEARCH_CHUNK_BYTES))

    def found_in(self, data: bytes) -> set[str]:
        find = self._automaton.find_matches_as_indexes
        return {self._texts[match[0]] for part in self._slices(data) for match in find(part, overlapping=True)}

    def finds(self, data: bytes) -> bool:
        if len(data) <= SEARCH_CHUNK_BYTES:
            return bool(self._automaton.find_matches_as_indexes(data))
        return any(map(self._automaton.find_matches_as_indexes, self._slices(data)))


class Masker:
    """Replaces secrets and the center's own tokens, and the personal data that a server's settings name."""

    def __init__(self, secrets: Iterable[str] = (), personal: Sequence[str] = (), patterns: Sequence[str] = ()) -> None:
        self.secrets = frozenset(filter(None, secrets))
        self._replacers = build_pii_replacers(personal, patterns, MASK)
        self._common = set(filter(_is_common, self.secrets))
        # A URL's password may be stored as it stood in the URL.
        distinct = {form for secret in self.secrets - self._common for form in (secret, unquote(secret))}
        self._by_trace: dict[str, list[str]] = {}
        for secret in distinct:
            for trace in list_plain_markers(secret):
                self._by_trace.setdefault(trace, []).append(secret)
        self._expressions: dict[str, re.Pattern[str]] = {}
        self._cores = {
            core for secret in distinct for form in list_plain_encodings(secret) for core in list_base64_cores(form)
        }
        # In base64 too, a common value counts only where it stands as a credential: `user:VALUE` or `NAME=VALUE`.
        given = [
            sign + unquote(secret) for secret in self._common if len(secret) >= MIN_LENGTH_IN_BASE64 for sign in ":="
        ]
        self._common_cores = {core for text in given for core in list_base64_cores(text)}
        in_base64 = self._common_cores.union(*map(list_base64_markers, self._cores))
        self._base64_traces = _TextFinder(in_base64)
        self._traces = _TextFinder(map(escape_for_json, [*self._by_trace, *self._common, *in_base64, TOKEN_PREFIX]))

    @cached_property
    def _plain_traces(self) -> _TextFinder:
        return _TextFinder(self._by_trace)

    @cached_property
    def _as_credential(self) -> re.Pattern[str]:
        common = _build_alternation(self._common)
        return re.compile(rf"{AS_CREDENTIAL}(?:{common})(?!\w)|(?<=:)(?:{common})(?=@)")

    @cached_property
    def _in_base64(self) -> _TextFinder:
        return _TextFinder(self._cores | self._common_cores)

    @cached_property
    def _in_binary(self) -> _TextFinder:
        return _TextFinder(self._cores)  # Megabytes of an image would hold a common value's short core by chance.

    def mask_text(self, text: str) -> str:
        # Between the masks, or a pattern such as `[a-z]+` would mask the mask.
        pieces = self.mask_secrets(text).split(MASK)
        for replace in self._replacers:
            pieces = [part for piece in pieces for part in replace(piece).split(MASK)]
        return MASK.join(pieces)

    def mask_secrets(self, text: str) -> str:
        """Mask secrets alone, and no personal data."""
        if self.secrets and self._base64_traces.finds(text.encode()):
            text = BASE64.sub(self._mask_base64, text)
        traces = self._plain_traces.found_in(text.encode()) if self._by_trace else ()
        # The longest first, since one secret may be a part of another.
        for secret in sorted({secret for trace in traces for secret in self._by_trace[trace]}, key=len, reverse=True):
            if secret not in self._expressions:
                self._expressions[secret] = re.compile(build_secret_expression(secret))
            text = self._expressions[secret].sub(MASK, text)
        text = re.sub(CENTER_TOKEN, MASK, text) if TOKEN_PREFIX in text else text
        return self._as_credential.sub(lambda found: (found["lead"] or "") + MASK, text) if self._common else text

    def _mask_base64(self, found: re.Match[str]) -> str:
        joined = unquote(re.sub(LINE_BREAK, "", found[0])).replace("\\/", "/")
        return MASK if self._in_base64.finds(joined.encode()) else found[0]

    def _binary(self, data: str) -> str:
        """A file that holds a secret is replaced as a whole, by the mask in base64."""
        return MASKED_FILE if self._in_binary.finds(data.encode()) else data

    def _payload(self, value: Any) -> Any:
        named = _mask_named(value, self._common) if self._common else value
        return map_texts(named, self.mask_text, self._binary)

    def _may_change(self, value: Any, encoded: bytes | None) -> bool:
        return bool(self._replacers) or self._traces.finds(encoded or msgspec.json.encode(value))

    def mask_value(self, value: Any, encoded: bytes | None = None) -> Any:
        """Mask any JSON value. It returns the very same object if there is nothing to mask. Pass its JSON if known."""
        if not self._may_change(value, encoded):
            return value
        masked = self._payload(value)
        return value if masked == value else masked

    def mask_message(self, message: Json, encoded: bytes | None = None) -> Json:
        """Like `value`, for an answer, a notification's parameters or a question. The protocol's own words stay."""
        if not self._may_change(message, encoded):
            return message
        masked: Json = message_parts.map_payloads(
            message, message_parts.PartTransforms(self._payload, self.mask_secrets, self._binary)
        )
        return message if masked == message else masked


TOKEN_ONLY_MASKER = Masker()


def _mask_named(value: Any, secrets: set[str]) -> Any:
    """Return a copy without those of the secrets that stand under a name such as `password`."""
    if isinstance(value, list):
        return [_mask_named(item, secrets) for item in value]
    if isinstance(value, dict):
        return {
            key: MASK
            if isinstance(item, str) and item in secrets and is_credential_name(key[:80])
            else _mask_named(item, secrets)
            for key, item in value.items()
        }
    return value
