"""This module finds the tools that wait for a review, are turned down, or have a grade under the wrong name."""

from django.db.models import F, Q, QuerySet

from mcpcenter.models import Tool

ANY_DEFINITION = "any definition"  # `Tool.refused` holds this, and no fingerprint, if a tool is turned down.
TURNED_DOWN = Q(grade="") & (Q(refused=ANY_DEFINITION) | (Q(reviewed=None) & ~Q(refused="")))


def select_needing_review(tools: QuerySet[Tool]) -> QuerySet[Tool]:
    """Return the tools that are new or changed, and that no reviewer has accepted or refused yet."""
    undecided = tools.exclude(seen=None).exclude(refused=F("seen")).exclude(TURNED_DOWN)
    return undecided.filter(Q(reviewed=None) | ~Q(reviewed=F("seen")))


def is_turned_down(tool: Tool) -> bool:
    """Return whether a reviewer has refused the tool as a whole, whatever its definition is or becomes."""
    return not tool.grade and (tool.refused == ANY_DEFINITION or bool(tool.refused and tool.reviewed_id is None))


def is_awaiting_grade(tool: Tool) -> bool:
    return not tool.grade and not is_turned_down(tool)


def list_misplaced_grades(tools: QuerySet[Tool]) -> list[tuple[Tool, Tool]]:
    """Return each graded placeholder whose name is a discovered tool's name for hosts, along with that tool.

    A placeholder is the row of a tool that only a policy file has named.
    """
    placeholders = tools.filter(seen=None, reviewed=None).exclude(grade="").select_related("server").order_by("pk")
    found = Tool.objects.filter(exposed_name__in=placeholders.values("name")).exclude(seen=None, reviewed=None)
    by_name = {(tool.server_id, tool.kind, tool.exposed_name): tool for tool in found}
    pairs = []
    for placeholder in placeholders:
        if tool := by_name.get((placeholder.server_id, placeholder.kind, placeholder.name)):
            pairs.append((placeholder, tool))
    return pairs
