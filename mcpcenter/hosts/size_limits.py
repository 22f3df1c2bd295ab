"""How large a list of tools, and how large a result, each host takes."""

import sys
from dataclasses import dataclass

MAX_ADVISED_TOOLS = 20  # Models choose badly beyond this.


@dataclass(frozen=True, slots=True)
class ListSize:
    tools: int | None = None
    characters: int | None = None  # Of all descriptions together.
    longest: int | None = None  # Of one description.

    def exceeds(self, limit: "ListSize") -> bool:
        pairs = ((self.tools, limit.tools), (self.characters, limit.characters), (self.longest, limit.longest))
        return any(size and most and size > most for size, most in pairs)


@dataclass(frozen=True, slots=True)
class ResultLimit:
    """The largest result that a host hands its model whole. It cuts a larger one, or puts it in a file."""

    bytes: int = sys.maxsize  # Where a host counts characters, this is that number: none takes less than a byte.
    lines: int = sys.maxsize
    error_bytes: int = sys.maxsize  # Some hosts cut a result with `isError` sooner, or hand it over as JSON.
