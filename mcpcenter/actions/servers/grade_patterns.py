"""This module applies the policy file's grade patterns, which grade tools only at their server's first discovery."""

from collections import defaultdict
from collections.abc import Collection

from django.utils.timezone import now

from mcpcenter.actions.servers.tool_drafts import ToolKey, get_tool_key
from mcpcenter.models import Server, Tool
from mcpcenter.policy.patterns import Patterns
from mcpcenter.policy.tools.name_matching import format_exposed_prefix
from mcpcenter.policy.types import SECTION_BY_KIND, Json, ToolKind, find_highest_grade
from mcpcenter.queries.servers.tool_review import is_turned_down


def set_grade_patterns(server: Server, patterns: Json) -> None:
    """Keep patterns, by section, for the server's first discovery. Once that is over, they have no effect."""
    if server.first_discovered_at is None:
        server.first_grades = patterns


def finish_first_discovery(server: Server) -> None:
    """Store that the server has been discovered and drop its patterns, so that later tools wait for a reviewer."""
    if server.first_discovered_at is None:
        Server.objects.filter(pk=server.pk).update(first_discovered_at=now(), first_grades={})


def grade_by_patterns(server: Server, tools: list[Tool]) -> None:
    """Give each found tool that has no grade the highest grade of its patterns, but never less than is suggested."""
    grades = defaultdict[ToolKey, list[str]](list)
    for section, patterns in server.first_grades.items():
        section_tools = [tool for tool in tools if SECTION_BY_KIND[ToolKind(tool.kind)] == section]
        for pattern, grade in patterns.items():
            for tool in match_grade_pattern(pattern, server.slug, section_tools):
                grades[get_tool_key(tool)].append(grade)
    for tool in tools:
        pattern_grades = grades.get(get_tool_key(tool))
        if pattern_grades and not tool.grade and not is_turned_down(tool):
            tool.grade = find_highest_grade(*pattern_grades, tool.suggestion.grade).value


def match_grade_pattern(pattern: str, server: str, tools: Collection[Tool]) -> list[Tool]:
    """Return the tools that match by own name or else, if the pattern has the server's prefix, by name for hosts."""
    patterns = Patterns([pattern])
    by_own_name = [tool for tool in tools if tool.name in patterns]
    if by_own_name or not pattern.startswith(format_exposed_prefix(server)):
        return by_own_name
    return [tool for tool in tools if tool.exposed_name in patterns]
