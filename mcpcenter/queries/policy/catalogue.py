"""This module builds the catalogue: the tools and roles that any member may see, in order to ask for access."""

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
    """An entry is a tool in the catalogue, with whether one member has it or can ask for it."""

    tool: Tool
    is_granted: bool
    can_be_asked_for: bool


def is_in_catalogue(tool: Tool) -> bool:
    """Return whether this is a reviewed tool that its server offers now, and not a skill, prompt or resource."""
    return tool.kind is ToolKind.TOOL and not tool.skill and tool.state in (ToolState.ACTIVE, ToolState.REWORDED)


def matches_search(query: str, tools: list[Tool], *other_texts: str) -> bool:
    """Return whether each word of the query is in a tool's name or description, or in one of the other texts."""
    tool_texts = (f"{tool.name} {tool.listed_definition.get('description')}" for tool in tools)
    searched = " ".join([*other_texts, *tool_texts]).casefold()
    return all(word in searched for word in query.casefold().split())


def build_catalogue_entry(policy: CenterSnapshot, member_id: int, tool: Tool) -> CatalogueEntry:
    decision = decide(policy, DecisionRequest(Caller(member_id), tool), build_facts())
    # A grant of a name with `*` in it would grant more than this tool.
    can_ask = is_in_catalogue(tool) and decision.reason.code is ReasonCode.NOT_GRANTED and not is_pattern(tool.name)
    return CatalogueEntry(tool, decision.verdict is not Verdict.DENY, can_ask)


def find_role_or_tool(role: str | None, tool: str | None) -> models.Role | models.Tool | None:
    """Return the role or the tool that a request for access names, or None unless it names exactly one."""
    policy = get_snapshot()
    if role in policy.grants and not tool:
        return models.Role.objects.filter(name=role).first()
    if role or not tool:
        return None
    try:
        found = find_tool_by_either_name(policy, tool, filter(is_in_catalogue, policy.tools))
    except ValidationError:
        return None
    if found is None or not is_in_catalogue(found):
        return None
    return models.Tool.objects.filter(pk=found.id).first()
