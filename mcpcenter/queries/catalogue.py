"""What any member may know of, in order to ask for it."""

from dataclasses import dataclass

from django.core.exceptions import ValidationError

from mcpcenter import models
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Caller, Code, Request
from mcpcenter.policy.patterns import is_pattern
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.words import Kind, ToolState, Verdict
from mcpcenter.queries.names import find_by_either_name
from mcpcenter.queries.snapshot import Snapshot, current, facts


@dataclass(frozen=True, slots=True)
class Offer:
    tool: Tool
    is_granted: bool
    can_be_asked_for: bool


def is_listed(tool: Tool) -> bool:
    return tool.kind is Kind.TOOL and not tool.skill and tool.state in (ToolState.ACTIVE, ToolState.REWORDED)


def is_about(wanted: str, tools: list[Tool], *more: str) -> bool:
    of_tools = (f"{tool.name} {tool.shown.get('description')}" for tool in tools)
    said = " ".join([*more, *of_tools]).casefold()
    return all(word in said for word in wanted.casefold().split())


def offer_of(policy: Snapshot, member_id: int, tool: Tool) -> Offer:
    decision = decide(policy, Request(Caller(member_id), tool), facts())
    # A grant of a name with `*` in it would grant more than this tool.
    can_ask = is_listed(tool) and decision.reason.code is Code.NOT_GRANTED and not is_pattern(tool.name)
    return Offer(tool, decision.verdict is not Verdict.DENY, can_ask)


def role_or_tool(role: str | None, tool: str | None) -> models.Role | models.Tool | None:
    """Return what is asked for, unless the catalogue has nothing of that name, or several."""
    policy = current()
    if role in policy.grants and not tool:
        return models.Role.objects.filter(name=role).first()
    try:
        found = find_by_either_name(policy, tool, filter(is_listed, policy.tools)) if tool and not role else None
    except ValidationError:
        return None
    return models.Tool.objects.filter(pk=found.id).first() if found and is_listed(found) else None
