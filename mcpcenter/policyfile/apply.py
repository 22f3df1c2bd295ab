"""Making the center match a policy file: all of it, or nothing."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from audit.log import recording
from mcpcenter.models import Server
from mcpcenter.policy.words import Catalog, Json
from mcpcenter.policyfile.matcher import Matcher
from mcpcenter.policyfile.nodes import Node
from mcpcenter.policyfile.settled import Settled
from mcpcenter.queries.actor import Actor


@dataclass
class Applied:
    changes: list[Json]  # The events that were, or would be, recorded.
    to_discover: list[Server]


def apply(
    root: Node,
    *,
    by: Actor,
    prune: bool = False,
    catalogs: Mapping[str, Catalog] = {},
    settled: Settled | None = None,
) -> Applied:
    """`catalogs` has what some servers were just found to offer, against which their rules are checked."""
    with recording() as log:
        skipped = settled.steps if settled and settled.policy_version == log.found.policy_version else frozenset()
        earlier, matcher = len(log.entries), Matcher(by, prune, catalogs, skipped)
        matcher.match(root)
    return Applied([msgspec.json.decode(entry.text) for entry in log.entries[earlier:]], matcher.to_discover)


def has_rules(root: Node) -> bool:
    servers = root.entries().get("servers")
    return servers is not None and any("rules" in server.entries() for server in servers.entries().values())
