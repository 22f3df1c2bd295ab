"""Making the center match a policy file: all of it, or nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import msgspec

from audit.log import recording
from mcpcenter.actions.names import confirm_all
from mcpcenter.actions.tools import confirm_all_grades
from mcpcenter.models import Server, Skill
from mcpcenter.policy.words import Catalog, Json
from mcpcenter.policyfile.grades import unmatched_grades
from mcpcenter.policyfile.matcher import Matcher
from mcpcenter.policyfile.nodes import Node
from mcpcenter.policyfile.settled import Settled
from mcpcenter.queries import snapshot
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.names import flagged, rows_with_names
from mcpcenter.queries.skills import flaws


@dataclass
class Applied:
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
) -> Applied:
    """`catalogs` has what some servers were just found to offer, against which their rules are checked."""
    with recording() as log:
        skipped = settled.steps if settled and settled.policy_version == log.found.policy_version else frozenset()
        earlier, matcher = len(log.entries), Matcher(by, prune, catalogs, skipped, confirm_names)
        matcher.match(root)
        if confirm_names:
            confirm_all_grades(by=by)
            confirm_all(by=by)
    return Applied([msgspec.json.decode(entry.text) for entry in log.entries[earlier:]], matcher.to_discover)


def flags(root: Node) -> Iterator[str]:
    """Yield a line for each name that has no effect, among the center's rows and the file's grades."""
    for row, flag in flagged(rows_with_names()):
        advice = " Confirm it on the home page, or with `apply --confirm-names`." if flag.can_be_confirmed else ""
        yield f"The {row.audit_name} `{row}` is flagged. {flag.text}{advice}"
    policy = snapshot.current()
    discovered = {server.slug: server for server in Server.objects.exclude(first_discovered_at=None)}
    undiscovered = policy.by_slug.keys() - discovered.keys()
    for skill in Skill.objects.all():
        if skill.servers.isdisjoint(undiscovered):
            yield from (f"The skill `{skill}` is flagged. {flaw}" for flaw in flaws(skill, policy))
    for slug, node in root.section("servers").items():
        for text in unmatched_grades(discovered[slug], node.entries()) if slug in discovered else ():
            yield f"A grade of `{slug}` is flagged. {text}"


def has_rules(root: Node) -> bool:
    servers = root.entries().get("servers")
    return servers is not None and any("rules" in server.entries() for server in servers.entries().values())
