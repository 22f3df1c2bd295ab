"""How large a list of tools each host takes."""

from dataclasses import dataclass

ADVISED_TOOLS = 20  # Models choose badly beyond this.


@dataclass(frozen=True, slots=True)
class ListSize:
    tools: int | None = None
    characters: int | None = None  # Of all descriptions together.
    longest: int | None = None  # Of one description.

    def exceeds(self, limit: "ListSize") -> bool:
        pairs = ((self.tools, limit.tools), (self.characters, limit.characters), (self.longest, limit.longest))
        return any(size and most and size > most for size, most in pairs)
