"""Name patterns, in which `*` stands for any text and everything else for itself."""

import fnmatch
import re
from collections.abc import Iterable


def is_pattern(name: str) -> bool:
    return "*" in name


class Patterns:
    __slots__ = ("_expressions", "_names", "texts")

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.texts = tuple(texts)
        self._names = frozenset(self.texts)
        # `?` and `[` are ordinary characters in URIs, so they are no wildcards here.
        self._expressions = [
            re.compile(fnmatch.translate(re.sub(r"[?\[]", r"[\g<0>]", text))) for text in self.texts if is_pattern(text)
        ]

    def __bool__(self) -> bool:
        return bool(self.texts)

    def __contains__(self, name: str) -> bool:
        return name in self._names or any(expression.match(name) for expression in self._expressions)
