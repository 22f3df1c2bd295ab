"""This module lists the names and grades that have no effect, which `apply` prints as warnings."""

from collections.abc import Iterator

from mcpcenter.models import Server, Skill
from mcpcenter.policyfile.sections.grades import list_unmatched_grades
from mcpcenter.policyfile.yaml_nodes import Node
from mcpcenter.queries.policy.name_flags import collect_flags, iter_rows_naming_tools
from mcpcenter.queries.policy_snapshot import snapshot
from mcpcenter.queries.skills import list_skill_problems


def list_warnings(root: Node) -> Iterator[str]:
    """Yield a line for each name that has no effect, among the center's rows and the file's grades."""
    for row, flag in collect_flags(iter_rows_naming_tools()):
        advice = " Confirm it on the home page, or with `apply --confirm-names`." if flag.can_be_confirmed else ""
        yield f"The {row.audit_name} `{row}` is flagged. {flag.text}{advice}"
    policy = snapshot.get_snapshot()
    discovered = {server.slug: server for server in Server.objects.exclude(first_discovered_at=None)}
    undiscovered = policy.servers_by_slug.keys() - discovered.keys()
    for skill in Skill.objects.all():
        if skill.servers.isdisjoint(undiscovered):
            for problem in list_skill_problems(skill, policy):
                yield f"The skill `{skill}` is flagged. {problem}"
    for slug, node in root.section("servers").items():
        if slug in discovered:
            for text in list_unmatched_grades(discovered[slug], node.entries()):
                yield f"A grade of `{slug}` is flagged. {text}"
