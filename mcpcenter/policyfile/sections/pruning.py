"""This module finds the roles, servers and users that `apply --prune` deletes."""

from collections.abc import Iterator
from copy import copy

from mcpcenter.models import AuditedModel
from mcpcenter.policyfile.comparison import CenterState
from mcpcenter.policyfile.writes import DeleteRow, Write
from mcpcenter.policyfile.yaml_nodes import Node


def prune_unnamed_rows(root: Node, state: CenterState) -> Iterator[Write]:
    """Yield a deletion for each role, server and user that the file does not name."""
    # All leave the state before the first write, where planning stops, so that no later entry can name one.
    unnamed: list[AuditedModel] = []
    for section, rows in (("roles", state.roles), ("servers", state.servers), ("users", state.users)):
        for name in sorted(rows.keys() - root.section(section).keys()):
            unnamed.append(copy(rows.pop(name)))
    for row in unnamed:
        yield DeleteRow(row, root)
    if unnamed:
        state.load_servers()  # Deleting a user has changed the servers that they owned.
