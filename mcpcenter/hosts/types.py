"""Defines the types in which `supported_hosts` gives each host's limits on lists of tools and on results."""

import sys
from dataclasses import dataclass

MAX_ADVISED_TOOLS = 20  # Models choose badly among more.


@dataclass(frozen=True, slots=True)
class ListSize:
    """Holds the size of a list of tools, or a host's limit on it. None means unknown or unlimited."""

    tools: int | None = None
    characters: int | None = None  # The length of all descriptions together.
    longest: int | None = None  # The length of the longest description.

    def exceeds(self, limit: "ListSize") -> bool:
        pairs = ((self.tools, limit.tools), (self.characters, limit.characters), (self.longest, limit.longest))
        return any(size and maximum and size > maximum for size, maximum in pairs)


@dataclass(frozen=True, slots=True)
class ResultLimit:
    """Holds the largest result that a host hands its model whole. It cuts a larger one, or puts it in a file."""

    bytes: int = sys.maxsize  # For a host that counts characters, use that count: a limit in bytes is never looser.
    lines: int = sys.maxsize
    error_bytes: int = sys.maxsize  # Some hosts cut a result with `isError` sooner, or hand it over as JSON.
