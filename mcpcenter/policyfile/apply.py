"""Making the center match a policy file: all of it, or nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import msgspec

from audit.log import log_transaction
from mcpcenter.actions.servers.name_confirmation import confirm_all_names
from mcpcenter.actions.servers.tool_review import confirm_all_grades
from mcpcenter.models import Server, Skill
from mcpcenter.policy.types import Catalog, Json
from mcpcenter.policyfile.matcher import Matcher
from mcpcenter.policyfile.sections.grades import list_unmatched_grades
from mcpcenter.policyfile.settled import Settled
from mcpcenter.policyfile.yaml_nodes import Node
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.policy.name_flags import collect_flags, iter_rows_naming_tools
from mcpcenter.queries.policy_snapshot import snapshot
from mcpcenter.queries.skills import list_skill_problems


@dataclass
class ApplyResult:
    changes: list[Json]  # The events that were, or would be, recorded.
    to_discover: list[Server]


def apply(
    root: Node,
    *,
    by: Actor,
    prune: bool = False,
    confirm_names: bool = False,
    catalogs: Mapping[str, Catalog] = {},
    settled: Settled | None = None,
) -> ApplyResult:
    """`catalogs` has what some servers were just found to offer, against which their rules are checked."""
    with log_transaction() as log:
        skipped = (
            settled.steps if settled and settled.policy_version == log.start_position.policy_version else frozenset()
        )
        earlier, matcher = len(log.entries), Matcher(by, prune, catalogs, skipped, confirm_names)
        matcher.match(root)
        if confirm_names:
            confirm_all_grades(by=by)
            confirm_all_names(by=by)
    return ApplyResult([msgspec.json.decode(entry.text) for entry in log.entries[earlier:]], matcher.to_discover)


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
            yield from (f"The skill `{skill}` is flagged. {flaw}" for flaw in list_skill_problems(skill, policy))
    for slug, node in root.section("servers").items():
        for text in list_unmatched_grades(discovered[slug], node.entries()) if slug in discovered else ():
            yield f"A grade of `{slug}` is flagged. {text}"


def has_rules(root: Node) -> bool:
    servers = root.entries().get("servers")
    return servers is not None and any("rules" in server.entries() for server in servers.entries().values())
