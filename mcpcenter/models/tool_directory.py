"""This module loads the names of tools and skills, against which the names in other rows are checked."""

from collections.abc import Collection

from django.db.models import QuerySet

from mcpcenter.models.servers import Server
from mcpcenter.models.skills import Skill
from mcpcenter.models.tools import Tool, load_known_tools
from mcpcenter.policy.skill_expressions import SKILLS_SERVER
from mcpcenter.policy.tools.name_matching import (
    KnownTool,
    ToolDirectory,
    format_exposed_prefix,
)


def load_tool_directory(
    tools: QuerySet[Tool] | None = None, *, with_skills: bool = True, undiscovered: Collection[str] = ()
) -> ToolDirectory:
    """Read the names of these tools, or of all. `undiscovered` adds servers whose tools are about to be replaced."""
    servers = list(Server.objects.values_list("pk", "slug", "first_discovered_at"))
    slugs = {pk: slug for pk, slug, _discovered_at in servers}
    known = load_known_tools(Tool.objects.all() if tools is None else tools, slugs)
    if with_skills:
        prefix = format_exposed_prefix(SKILLS_SERVER)
        skills = Skill.objects.values_list("pk", "name")
        known += [KnownTool(-pk, SKILLS_SERVER, "skills", name, prefix + name) for pk, name in skills]
    never_discovered = {slug for _pk, slug, discovered_at in servers if discovered_at is None}
    return ToolDirectory(known, list(slugs.values()), never_discovered.union(undiscovered))
