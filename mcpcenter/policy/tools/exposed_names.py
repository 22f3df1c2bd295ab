"""The names under which hosts see tools."""

import hashlib
import re
from collections.abc import Callable, Container
from itertools import chain, count, filterfalse

MAX_NAME_LENGTH = 40
RESERVED_SERVERS = ("center", "skill")


def split_words(name: str) -> list[str]:
    """`api.verifyHTTPOrder` is api, verify, http, order."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z\d]+", name)]


def find_free_name(stem: str, is_taken: Callable[[str], bool], separator: str = "-") -> str:
    """The first of `stem`, `stem-2`, `stem-3` and so on that is free."""
    return next(filterfalse(is_taken, chain([stem], (f"{stem}{separator}{number}" for number in count(2)))))


def build_exposed_name(server: str, tool: str, taken: Container[str]) -> str:
    """`server_tool` in the letters that every host accepts, with a short digest where that alone will not do."""
    plain = "_".join([server.replace("-", "_"), *split_words(tool)])
    if len(plain) <= MAX_NAME_LENGTH and plain not in taken and tool.isascii() and split_words(tool):
        return plain
    digests = (hashlib.sha256(f"{server}/{tool}/{attempt}".encode()).hexdigest()[:5] for attempt in count())
    return next(
        name for digest in digests if (name := f"{plain[: MAX_NAME_LENGTH - 6].rstrip('_')}_{digest}") not in taken
    )
