"""The product's fixed vocabulary."""

from enum import StrEnum
from typing import Any

Json = dict[str, Any]


class Grade(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    CRITICAL = "critical"


RANK: dict[str, int] = {grade: rank for rank, grade in enumerate(Grade)}


def highest(*grades: str) -> Grade:
    return Grade(max(grades, key=RANK.__getitem__))


class Kind(StrEnum):
    TOOL = "tool"
    RESOURCE = "resource"
    TEMPLATE = "template"
    PROMPT = "prompt"
    INSTRUCTIONS = "instructions"


Catalog = dict[tuple[Kind, str], Json]

# The key under which grants and the policy file name each kind.
SECTION = {
    Kind.TOOL: "tools",
    Kind.RESOURCE: "resources",
    Kind.TEMPLATE: "resources",
    Kind.PROMPT: "prompts",
    Kind.INSTRUCTIONS: "instructions",
}
SECTIONS = ("tools", "resources", "prompts")  # Instructions come with whatever else is granted of their server.


GRANTED_BY_NAME = (*SECTIONS, "skills")


class ToolState(StrEnum):
    EXPECTED = "expected"
    UNREVIEWED = "unreviewed"
    ACTIVE = "active"
    REWORDED = "reworded"
    SUSPENDED = "suspended"
    GONE = "gone"


class Verdict(StrEnum):
    ALLOW = "allow"
    HOLD = "hold"
    DENY = "deny"


class Outcome(StrEnum):
    OK = "ok"
    ERROR = "error"  # The server answered, with an error.
    FAILED = "failed"  # The server never got the call, or gave no usable answer.
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"
    REFUSED = "refused"
    HELD = "held"


class Progress(StrEnum):
    """What a caller is told of a call that may have reached its server."""

    OK = "ok"
    ERROR = "error"
    UNKNOWN = "unknown"
    RUNNING = "running"

    @classmethod
    def after(cls, outcome: str) -> "Progress | None":
        """Return it for a call that ended so, or None if that call never reached its server."""
        if outcome == Outcome.FAILED:
            return None
        return cls(outcome) if outcome in (Outcome.OK, Outcome.ERROR) else cls.UNKNOWN
