"""What any member may know of, in order to ask for it."""

from dataclasses import dataclass

from django.core.exceptions import ValidationError

from mcpcenter import models
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Caller, DecisionRequest, ReasonCode
from mcpcenter.policy.patterns import is_pattern
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.types import ToolKind, ToolState, Verdict
from mcpcenter.queries.policy.tool_lookup import find_tool_by_either_name
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot, build_facts, get_snapshot


@dataclass(frozen=True, slots=True)
class CatalogueEntry:
    tool: Tool
    is_granted: bool
    can_be_asked_for: bool


def is_in_catalogue(tool: Tool) -> bool:
    return tool.kind is ToolKind.TOOL and not tool.skill and tool.state in (ToolState.ACTIVE, ToolState.REWORDED)


def matches_search(wanted: str, tools: list[Tool], *more: str) -> bool:
    of_tools = (f"{tool.name} {tool.listed_definition.get('description')}" for tool in tools)
    said = " ".join([*more, *of_tools]).casefold()
    return all(word in said for word in wanted.casefold().split())


def build_catalogue_entry(policy: CenterSnapshot, member_id: int, tool: Tool) -> CatalogueEntry:
    decision = decide(policy, DecisionRequest(Caller(member_id), tool), build_facts())
    # A grant of a name with `*` in it would grant more than this tool.
    can_ask = is_in_catalogue(tool) and decision.reason.code is ReasonCode.NOT_GRANTED and not is_pattern(tool.name)
    return CatalogueEntry(tool, decision.verdict is not Verdict.DENY, can_ask)


def find_role_or_tool(role: str | None, tool: str | None) -> models.Role | models.Tool | None:
    """Return what is asked for, unless the catalogue has nothing of that name, or several."""
    policy = get_snapshot()
    if role in policy.grants and not tool:
        return models.Role.objects.filter(name=role).first()
    try:
        found = (
            find_tool_by_either_name(policy, tool, filter(is_in_catalogue, policy.tools)) if tool and not role else None
        )
    except ValidationError:
        return None
    return models.Tool.objects.filter(pk=found.id).first() if found and is_in_catalogue(found) else None
