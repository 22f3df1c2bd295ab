"""Todo."""

from collections.abc import Collection

from django.apps import apps
from django.db.models import QuerySet

from mcpcenter.models.servers import Server
from mcpcenter.models.tools import Tool
from mcpcenter.policy.skill_expressions import SKILLS_SERVER
from mcpcenter.policy.tools.name_matching import (
    KnownTool,
    ToolDirectory,
    format_exposed_prefix,
)
from mcpcenter.policy.types import SECTION_BY_KIND, ToolKind


def load_tool_directory(
    tools: QuerySet[Tool] | None = None, *, with_skills: bool = True, undiscovered: Collection[str] = ()
) -> ToolDirectory:
    """Read the names of these tools, or of all. `undiscovered` adds servers whose tools are about to be replaced."""
    servers = list(Server.objects.values_list("pk", "slug", "first_discovered_at"))
    slugs = {pk: slug for pk, slug, _discovered_at in servers}
    rows = Tool.objects.all() if tools is None else tools
    fields = ("pk", "server", "kind", "name", "exposed_name", "seen", "reviewed", "grade")
    columns = rows.order_by("pk").values_list(*fields)
    known = [
        KnownTool(
            *(pk, slugs[server], SECTION_BY_KIND[ToolKind(kind)], name, exposed_name),
            is_template=kind == ToolKind.TEMPLATE,
            is_offered=bool(seen),
            was_found=bool(seen or reviewed),
            grade=grade,
        )
        for pk, server, kind, name, exposed_name, seen, reviewed, grade in columns
        if server in slugs
    ]
    skills = apps.get_model("mcpcenter", "Skill").objects.values_list("pk", "name") if with_skills else ()
    known += [
        KnownTool(-pk, SKILLS_SERVER, "skills", name, format_exposed_prefix(SKILLS_SERVER) + name)
        for pk, name in skills
    ]
    waiting = {slug for _pk, slug, discovered_at in servers if discovered_at is None}
    return ToolDirectory(known, list(slugs.values()), waiting.union(undiscovered))
