"""This module compares stored rows with those that a policy file wants, and yields the writes that make them match."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import msgspec

from mcpcenter.models import AuditedModel, Grant, Role, Server, User
from mcpcenter.models.tool_name_checks import ToolNamingModel, split_names_in_state
from mcpcenter.policy.types import Json
from mcpcenter.policyfile.writes import AddRows, DeleteRow, SaveRow, Write
from mcpcenter.policyfile.yaml_nodes import Node


def load_users() -> dict[str, User]:
    return {user.username: user for user in User.objects.all()}


class CenterState:
    """The state holds the users, servers and roles that a file can name. Comparing adds new ones and drops pruned ones.

    The `User` objects are shared with the plan, so each must be copied before it is changed.
    """

    def __init__(self, users: Mapping[str, User]) -> None:
        self.users = dict(users)
        self.roles = {role.name: role for role in Role.objects.all()}
        self.load_servers()

    def load_servers(self) -> None:
        self.servers = {server.slug: server for server in Server.objects.select_related("owner")}

    @cached_property
    def member_ids_with_grants(self) -> set[int]:
        return set(Grant.objects.values_list("member", flat=True))


def compare_row(row: AuditedModel, before: Json | None, node: Node) -> Iterator[Write]:
    """Yield a save if the row is new, or if filling it from the file has changed it from its state `before`."""
    if row._state.adding or row.get_recorded_state() != before:
        yield SaveRow(row, node)


def compare_row_list(
    stored_rows: Iterable[AuditedModel], wanted: Sequence[tuple[AuditedModel, Node]]
) -> Iterator[Write]:
    """Yield the writes that turn the stored rows into the wanted ones, for nameless rows such as grants."""
    stored = [(_encode_row(row), row) for row in stored_rows]
    stored_keys = {key for key, _row in stored}
    missing = {}
    for row, node in wanted:
        key = _encode_row(row)
        if key not in stored_keys:
            # A row is stored with its names split, unless it is from before they were.
            key = _encode_row(row, split_names=True)
        missing[key] = (row, node)
    surplus = []
    for key, row in stored:
        if missing.pop(key, None) is None:
            surplus.append(row)
    for row in surplus:
        yield DeleteRow(row)
    if missing:
        yield AddRows(list(missing.values()), replaced=surplus)


def _encode_row(row: AuditedModel, *, split_names: bool = False) -> bytes:
    """Return all that a file says of a row, in a form that can be compared."""
    state = row.get_recorded_state()
    state.pop("readings", None)
    if split_names and isinstance(row, ToolNamingModel):
        state = split_names_in_state(state, row.name_fields)
    return msgspec.json.encode(state, order="sorted")
