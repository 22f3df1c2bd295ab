"""These enums and aliases are the product's fixed vocabulary, which every layer shares."""

from enum import StrEnum
from typing import Any

Json = dict[str, Any]


def is_json_number(value: Any) -> bool:
    """Return whether a decoded JSON value is a number. Python counts booleans as integers, and JSON does not."""
    return isinstance(value, int | float) and not isinstance(value, bool)


class Grade(StrEnum):
    """A grade says how risky a tool is. The members are in order of rising risk."""

    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    CRITICAL = "critical"


GRADE_RANKS: dict[str, int] = {grade: rank for rank, grade in enumerate(Grade)}


def find_highest_grade(*grades: str) -> Grade:
    return Grade(max(grades, key=GRADE_RANKS.__getitem__))


class ToolKind(StrEnum):
    """The center treats everything that a server offers as a tool, of one of these kinds."""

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
    """A tool's state says how the definition that its server lists compares with the reviewed one."""

    EXPECTED = "expected"  # It was graded in advance, and its server has not listed it yet.
    UNREVIEWED = "unreviewed"
    ACTIVE = "active"
    REWORDED = "reworded"  # Only texts have changed, so it stays usable with the reviewed ones.
    SUSPENDED = "suspended"  # More than texts has changed.
    GONE = "gone"


class Verdict(StrEnum):
    """A call is allowed, held for approval, or denied."""

    ALLOW = "allow"
    HOLD = "hold"
    DENY = "deny"


class Outcome(StrEnum):
    """An outcome says how a call ended, as the audit log records it."""

    OK = "ok"
    ERROR = "error"  # The server answered, with an error.
    FAILED = "failed"  # The server never got the call, or gave no usable answer.
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"
    REFUSED = "refused"
    HELD = "held"


class ReportedOutcome(StrEnum):
    """This is what a caller is told about a call that may have reached its server."""

    OK = "ok"
    ERROR = "error"
    UNKNOWN = "unknown"
    RUNNING = "running"

    @classmethod
    def from_outcome(cls, outcome: str) -> "ReportedOutcome | None":
        """Return what to report for this outcome, or None if the call never reached its server."""
        if outcome == Outcome.FAILED:
            return None
        return cls(outcome) if outcome in (Outcome.OK, Outcome.ERROR) else cls.UNKNOWN
