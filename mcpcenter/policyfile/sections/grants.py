"""This module compares and exports the `grants` of a role or a user. Grants that expire are not the file's."""

from collections.abc import Iterable, Iterator

from django.utils.translation import gettext as _

from mcpcenter.models import Grant, Role, Server, User
from mcpcenter.models.roles import ALL_SERVERS
from mcpcenter.policy.types import GRANT_SECTIONS, Json
from mcpcenter.policyfile import keys_and_defaults
from mcpcenter.policyfile.comparison import CenterState, compare_row_list
from mcpcenter.policyfile.writes import Write
from mcpcenter.policyfile.yaml_nodes import Node, list_items


def compare_grants(node: Node | None, holder: Role | User, state: CenterState) -> Iterator[Write]:
    wanted = [(_read_grant(item, holder, state), item) for item in list_items(node)]
    # While planning, a new holder has not been saved.
    stored = holder.grants.filter(expires_at=None).select_related("role", "member", "server") if holder.pk else ()
    yield from compare_row_list(stored, wanted)


def _read_grant(item: Node, holder: Role | User, state: CenterState) -> Grant:
    given = item.fields(["server", *keys_and_defaults.GRANT])
    grant = Grant(role=holder) if isinstance(holder, Role) else Grant(member=holder)
    if "server" in given or "skills" not in given:
        grant.server = read_server_or_all(item, given.get("server"), state)
    keys_and_defaults.fill_row(grant, keys_and_defaults.GRANT, given)
    for section in GRANT_SECTIONS:
        if section in given and not grant.names:  # An empty list must not turn into "everything up to the grade".
            raise given[section].build_error(_("the list is empty. Name something, or leave the key out."))
    return grant


def read_server_or_all(item: Node, name: Node | None, state: CenterState) -> Server | None:
    """Return the server that an item must name, or None if it names all servers."""
    if name is None:
        raise item.build_error(_('the key "server" is missing. Name a server, or "*" for all.'))
    return None if name.text() == ALL_SERVERS else state.servers[name.choice(state.servers)]


def export_grants(grants: Iterable[Grant]) -> list[Json]:
    exported = []
    for grant in sorted(grants, key=lambda grant: grant.pk):
        if not grant.expires_at:
            server = {} if grant.skills else {"server": grant.server_slug or ALL_SERVERS}
            exported.append(server | keys_and_defaults.export_row(grant, keys_and_defaults.GRANT))
    return exported
