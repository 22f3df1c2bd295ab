"""This module compares and exports the `users` section."""

from collections.abc import Iterator, Mapping
from copy import copy

from mcpcenter.models import Grant, User
from mcpcenter.policy.types import Json
from mcpcenter.policyfile import keys_and_defaults
from mcpcenter.policyfile.comparison import CenterState, compare_row
from mcpcenter.policyfile.sections.grants import compare_grants, export_grants
from mcpcenter.policyfile.writes import AddRows, Write
from mcpcenter.policyfile.yaml_nodes import Node
from mcpcenter.queries.policy.prefetching import prefetch_with_related

KEYS = (*keys_and_defaults.USER, "owner", "grants")


def split_users(nodes: Mapping[str, Node], state: CenterState) -> tuple[dict[str, Node], dict[str, Node]]:
    """Return the new people, who can be added together, and then the other users in the order in which to save them."""
    new_people = {
        name: node
        for name, node in nodes.items()
        if name not in state.users and node.entries().keys().isdisjoint(("kind", "owner"))
    }
    others = sorted((name for name in nodes if name not in new_people), key=lambda name: _rank_user(nodes[name]))
    return new_people, {name: nodes[name] for name in others}


def _rank_user(node: Node) -> tuple[bool, bool]:
    """Rank owners before what they own, and administrators first so that a handover never leaves none."""
    given = node.entries()
    is_admin = "admin" in given and given["admin"].boolean()
    return "owner" in given, not is_admin


def compare_new_people(nodes: Mapping[str, Node], state: CenterState) -> Iterator[Write]:
    rows = []
    for name, node in nodes.items():
        user = User(username=name)
        _fill_user(user, node, state)
        rows.append((user, node))
    if rows:
        yield AddRows(rows)


def compare_user(name: str, node: Node, state: CenterState) -> Iterator[Write]:
    user = copy(state.users[name]) if name in state.users else User(username=name)
    before = user.get_recorded_state()
    _fill_user(user, node, state)
    yield from compare_row(user, before, node)


def _fill_user(user: User, node: Node, state: CenterState) -> None:
    """Set the user's fields from the file, and let later entries name this user."""
    state.users[user.username] = user
    given = node.fields(KEYS)
    keys_and_defaults.fill_row(user, keys_and_defaults.USER, given)
    if "owner" in given:
        user.owner = state.users[given["owner"].choice(state.users)]


def compare_user_grants(name: str, node: Node, state: CenterState) -> Iterator[Write]:
    user = state.users[name]
    grants = node.entries().get("grants")
    if grants or user.pk in state.member_ids_with_grants:  # Most users have none, and need no query.
        yield from compare_grants(grants, user, state)


def export_users() -> Json:
    users = User.objects.select_related("owner").prefetch_related(prefetch_with_related(Grant, "grants", "server"))
    return {user.username: _export_user(user) for user in users}


def _export_user(user: User) -> Json:
    related = keys_and_defaults.drop_empty(
        owner=user.owner and str(user.owner), grants=export_grants(user.grants.all())
    )
    return keys_and_defaults.export_row(user, keys_and_defaults.USER) | related
