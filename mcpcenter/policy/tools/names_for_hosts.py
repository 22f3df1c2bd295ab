"""This module builds the names under which hosts see tools."""

import hashlib
import re
from collections.abc import Callable, Container
from itertools import chain, count, filterfalse

MAX_NAME_LENGTH = 40
RESERVED_SERVERS = ("center", "skill")


def split_words(name: str) -> list[str]:
    """Split a name into lowercase words. `api.verifyHTTPOrder` gives api, verify, http and order."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z\d]+", name)]


def find_free_name(stem: str, is_taken: Callable[[str], bool], separator: str = "-") -> str:
    """Return the first of `stem`, `stem-2`, `stem-3` and so on that is not taken."""
    numbered = (f"{stem}{separator}{number}" for number in count(2))
    return next(filterfalse(is_taken, chain([stem], numbered)))


def build_exposed_name(server: str, tool: str, taken: Container[str]) -> str:
    """Return `server_tool` in the characters that every host accepts.

    A short hash is appended if that name is taken, is too long, or has lost the tool's own letters.
    """
    words = split_words(tool)
    plain = "_".join([server.replace("-", "_"), *words])
    if len(plain) <= MAX_NAME_LENGTH and plain not in taken and tool.isascii() and words:
        return plain
    stem = plain[: MAX_NAME_LENGTH - 6].rstrip("_")
    hashes = (hashlib.sha256(f"{server}/{tool}/{attempt}".encode()).hexdigest()[:5] for attempt in count())
    candidates = (f"{stem}_{suffix}" for suffix in hashes)
    return next(name for name in candidates if name not in taken)
