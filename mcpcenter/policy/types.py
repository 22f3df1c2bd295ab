"""The product's fixed vocabulary."""

from enum import StrEnum
from typing import Any

Json = dict[str, Any]


class Grade(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    CRITICAL = "critical"


GRADE_RANKS: dict[str, int] = {grade: rank for rank, grade in enumerate(Grade)}


def find_highest_grade(*grades: str) -> Grade:
    return Grade(max(grades, key=GRADE_RANKS.__getitem__))


class ToolKind(StrEnum):
    TOOL = "tool"
    RESOURCE = "resource"
    TEMPLATE = "template"
    PROMPT = "prompt"
    INSTRUCTIONS = "instructions"


Catalog = dict[tuple[ToolKind, str], Json]

# The key under which grants and the policy file name each kind.
SECTION_BY_KIND = {
    ToolKind.TOOL: "tools",
    ToolKind.RESOURCE: "resources",
    ToolKind.TEMPLATE: "resources",
    ToolKind.PROMPT: "prompts",
    ToolKind.INSTRUCTIONS: "instructions",
}
SECTIONS = ("tools", "resources", "prompts")  # Instructions come with whatever else is granted of their server.


GRANT_SECTIONS = (*SECTIONS, "skills")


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


class ReportedOutcome(StrEnum):
    """What a caller is told of a call that may have reached its server."""

    OK = "ok"
    ERROR = "error"
    UNKNOWN = "unknown"
    RUNNING = "running"

    @classmethod
    def from_outcome(cls, outcome: str) -> "ReportedOutcome | None":
        """Return it for a call that ended so, or None if that call never reached its server."""
        if outcome == Outcome.FAILED:
            return None
        return cls(outcome) if outcome in (Outcome.OK, Outcome.ERROR) else cls.UNKNOWN
