"""In a name pattern, `*` stands for any text and every other character for itself."""

import fnmatch
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import re2


def compile_re2(pattern: str) -> Any:
    """Compile an RE2 expression over UTF-8 bytes, which no text can make slow. Raise ValueError for a bad one."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None


def is_pattern(name: str) -> bool:
    return "*" in name


def normalize_uri(uri: str) -> str:
    """Return one form for all the spellings of a URI that a server is likely to treat as the same."""
    scheme, slashes, rest = unquote(re.split(r"[?#]", uri)[0]).replace("\\", "/").partition("://")
    return (scheme + slashes + re.sub(r"/+", "/", rest).strip("/")).casefold()


class Patterns:
    """This is a set of names and patterns. `name in patterns` says whether any of them matches."""

    __slots__ = ("_expressions", "_names", "texts")

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.texts = tuple(texts)
        self._names = frozenset(self.texts)
        # `?` and `[` are ordinary characters in URIs, so they are no wildcards here.
        self._expressions = [
            re.compile(fnmatch.translate(re.sub(r"[?\[]", r"[\g<0>]", text))) for text in self.texts if is_pattern(text)
        ]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Patterns) and self.texts == other.texts

    def __hash__(self) -> int:
        return hash(self.texts)

    def __bool__(self) -> bool:
        return bool(self.texts)

    def matches_normalized_uri(self, uri: str) -> bool:
        """Return whether any spelling of the URI matches. A deny must hold for all of them."""
        return normalize_uri(uri) in _build_normalized_patterns(self.texts)

    def covers(self, server: str, name: str, exposed_name: str) -> bool:
        """Return whether a tool is matched. Plain patterns compare only the server's own name for it."""
        return name in self

    def __contains__(self, name: str) -> bool:
        return name in self._names or any(expression.match(name) for expression in self._expressions)


@lru_cache(maxsize=1024)
def _build_normalized_patterns(texts: tuple[str, ...]) -> Patterns:
    return Patterns(normalize_uri(text) for text in texts if "?" not in text)
