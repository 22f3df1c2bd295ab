"""This module compares and exports the `roles` section, and the `limits` that belong to no server."""

from collections.abc import Iterator

from mcpcenter.models import Approver, Limit, Membership, Role
from mcpcenter.models.roles import ALL_SERVERS
from mcpcenter.policy.types import Json
from mcpcenter.policyfile import keys_and_defaults
from mcpcenter.policyfile.comparison import CenterState, compare_row, compare_row_list
from mcpcenter.policyfile.sections.grants import compare_grants, export_grants, read_server_or_all
from mcpcenter.policyfile.sections.rules import export_limit, read_limit
from mcpcenter.policyfile.writes import Write
from mcpcenter.policyfile.yaml_nodes import Node, list_items
from mcpcenter.queries.policy.prefetching import prefetch_role_details

KEYS = (*keys_and_defaults.ROLE, "members", "grants", "approves", "limits")


def compare_role(name: str, node: Node, state: CenterState) -> Iterator[Write]:
    given = node.fields(KEYS)
    role = state.roles.setdefault(name, Role(name=name))
    before = role.get_recorded_state()
    keys_and_defaults.fill_row(role, keys_and_defaults.ROLE, given)
    yield from compare_row(role, before, node)
    yield from _compare_members(given.get("members"), role, state)
    yield from compare_grants(given.get("grants"), role, state)
    yield from compare_limits(given.get("limits"), state, role)
    approvers = [(_read_approver(item, role, state), item) for item in list_items(given.get("approves"))]
    yield from compare_row_list(role.approves.select_related("server"), approvers)


def _compare_members(node: Node | None, role: Role, state: CenterState) -> Iterator[Write]:
    stored = list(role.memberships.select_related("member").only("role", "source", "expires_at", "member__username"))
    managed_elsewhere = {row.member.username for row in stored if not _belongs_to_file(row)}
    wanted = []
    for item in list_items(node):
        name = item.choice(state.users)
        if name not in managed_elsewhere:
            wanted.append((Membership(role=role, member=state.users[name]), item))
    yield from compare_row_list([row for row in stored if _belongs_to_file(row)], wanted)


def _belongs_to_file(membership: Membership) -> bool:
    """Return False for a membership that expires or comes from a sign-in provider, which a file leaves alone."""
    return membership.source == Membership.Source.MANUAL and not membership.expires_at


def compare_limits(node: Node | None, state: CenterState, role: Role | None = None) -> Iterator[Write]:
    """Compare the limits of a role or, without one, those of the whole center."""
    wanted = [(read_limit(item, state.roles, role=role), item) for item in list_items(node)]
    yield from compare_row_list(Limit.objects.filter(server=None, role=role), wanted)


def _read_approver(item: Node, role: Role, state: CenterState) -> Approver:
    given = item.fields(["server", *keys_and_defaults.APPROVER]) if item.is_mapping else {"server": item}
    approver = Approver(role=role, server=read_server_or_all(item, given.get("server"), state))
    keys_and_defaults.fill_row(approver, keys_and_defaults.APPROVER, given)
    return approver


def export_roles() -> Json:
    roles = prefetch_role_details(Role.objects.all()).prefetch_related("limits")
    return {role.name: _export_role(role) for role in roles}


def _export_role(role: Role) -> Json:
    # `prefetch_role_details` annotates each membership with its member's name.
    members = [vars(row)["username"] for row in role.memberships.all() if _belongs_to_file(row)]
    return keys_and_defaults.export_row(role, keys_and_defaults.ROLE) | keys_and_defaults.drop_empty(
        members=sorted(members),
        grants=export_grants(role.grants.all()),
        limits=[export_limit(limit) for limit in role.limits.all() if not limit.server_id],
        approves=[_export_approver(row) for row in sorted(role.approves.all(), key=lambda row: row.pk)],
    )


def _export_approver(approver: Approver) -> Json | str:
    server = approver.server_slug or ALL_SERVERS
    return {"server": server, "tools": approver.tools} if approver.tools else server


def export_center_limits() -> list[Json]:
    return [export_limit(limit) for limit in Limit.objects.filter(server=None, role=None)]
