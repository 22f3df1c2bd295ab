"""These types are the question that `decide` is asked and the answer that it gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

from mcpcenter.policy.limits import Limit, UsageByCounter
from mcpcenter.policy.snapshot import Grant, Rule, Tool
from mcpcenter.policy.types import Json, Verdict


class ReasonCode(StrEnum):
    """A code says why a call was allowed, held or refused. Hosts and the audit log see its value."""

    GRANTED = auto()
    NEEDS_APPROVAL = auto()

    TOKEN_MISSING = auto()
    TOKEN_UNKNOWN = auto()
    TOKEN_EXPIRED = auto()
    TOKEN_REVOKED = auto()
    TOKEN_NOT_FOR_HOSTS = auto()
    TOKEN_PAUSED = auto()
    TOKEN_ELSEWHERE = auto()
    MEMBER_INACTIVE = auto()

    NO_SUCH_TOOL = auto()
    UNREVIEWED = auto()
    NOT_IN_ROLE = auto()
    NOT_GRANTED = auto()
    DENIED = auto()
    TOKEN_NARROWED = auto()
    SERVER_STOPPED = auto()
    MEMBER_STOPPED = auto()
    CENTER_STOPPED = auto()
    RESTORED = auto()
    SERVER_LOCAL = auto()
    NO_CREDENTIAL = auto()
    STEP_REFUSED = auto()
    NOT_UNATTENDED = auto()
    SERVER_UNLOADABLE = auto()
    SUSPENDED = auto()
    GONE = auto()
    BAD_SCHEMA = auto()
    BAD_ARGUMENTS = auto()
    HOLDS_A_MASK = auto()
    HOLDS_A_PAGE = auto()
    RULE_FAILED = auto()
    RATE_LIMITED = auto()
    OVER_BUDGET = auto()

    TOO_FEW_APPROVERS = auto()
    TOO_MANY_PENDING = auto()
    NO_SUCH_TICKET = auto()
    REJECTED = auto()
    EXPIRED = auto()
    WITHDRAWN = auto()
    APPROVAL_OUTDATED = auto()
    RESULT_EXPIRED = auto()
    GUARD_FAILED = auto()
    LOG_UNAVAILABLE = auto()
    SERVER_BUSY = auto()
    CALLER_BUSY = auto()
    NO_SUCH_QUESTION = auto()
    ONLY_WITH_APPROVAL = auto()


UNAUTHENTICATED_CODES = frozenset(
    {
        ReasonCode.TOKEN_MISSING,
        ReasonCode.TOKEN_UNKNOWN,
        ReasonCode.TOKEN_EXPIRED,
        ReasonCode.TOKEN_REVOKED,
        ReasonCode.MEMBER_INACTIVE,
    }
    | {ReasonCode.TOKEN_PAUSED, ReasonCode.TOKEN_ELSEWHERE}
)


@dataclass(frozen=True, slots=True)
class Reason:
    """A reason is a code with the details that its message shows."""

    code: ReasonCode
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Caller:
    """A caller is a member who acts through a token or in the console, perhaps in one role only."""

    member_id: int
    token_id: int | None = None
    role: str | None = None
    is_local: bool | None = None  # Whether it comes through the client, for a local server. None asks about either.
    is_unattended: bool = False  # Whether it is a scheduled check, which nobody watches.


@dataclass(frozen=True, slots=True)
class DecisionRequest:
    """This asks whether a caller may call a tool with these arguments."""

    caller: Caller
    tool: Tool | None
    arguments: Json | None = None  # None asks whether the tool may be seen at all.


@dataclass(frozen=True, slots=True)
class Facts:
    """Facts are what a decision depends on besides the policy. Passing them in keeps `decide` pure."""

    now: float
    usage: UsageByCounter | None = None  # Without it, limits are not checked.


@dataclass(frozen=True, slots=True)
class Decision:
    """A decision is a verdict with its reason, the grant, rule or limit behind it, and the approvals it needs."""

    verdict: Verdict
    reason: Reason
    source: Grant | Rule | Limit | None = None
    approvals: int = 0


def build_denial(code: ReasonCode, source: Grant | Rule | Limit | None = None, **details: Any) -> Decision:
    return Decision(Verdict.DENY, Reason(code, details), source)
