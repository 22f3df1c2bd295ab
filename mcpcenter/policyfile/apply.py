"""This module makes the center match a policy file, completely or not at all."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from audit.log import log_transaction
from mcpcenter.models import Server
from mcpcenter.policy.types import Catalog, Json
from mcpcenter.policyfile.plan import Plan, make_plan
from mcpcenter.policyfile.writes import Writer
from mcpcenter.policyfile.yaml_nodes import Node
from mcpcenter.queries.auth.actor import Actor


@dataclass(frozen=True, slots=True)
class ApplyResult:
    """The result holds the events that were recorded, and the servers whose tools must be discovered next."""

    changes: list[Json]
    to_discover: list[Server]


def apply(root: Node, *, by: Actor, prune: bool = False, confirm_names: bool = False) -> ApplyResult:
    """Plan a policy file, and apply the plan."""
    return apply_plan(make_plan(root, prune=prune, confirm_names=confirm_names), by=by)


def apply_plan(plan: Plan, *, by: Actor, catalogs: Mapping[str, Catalog] | None = None) -> ApplyResult:
    """Make a plan's writes in one transaction. A plan can be applied again after a dry run of it.

    `catalogs` holds what some servers were just found to offer, against which their rules are checked.
    """
    if not plan.steps and plan.is_current():
        return ApplyResult([], [])
    writer = Writer(by, catalogs or {})
    with log_transaction() as log:
        earlier_count = len(log.entries)
        for write in plan.iter_writes():
            writer.execute(write)
    changes = [msgspec.json.decode(entry.text) for entry in log.entries[earlier_count:]]
    return ApplyResult(changes, writer.to_discover)
