"""Making the center match a policy file: all of it, or nothing."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions import edits
from mcpcenter.actions.tools import Shelf, set_grade
from mcpcenter.models import Approver, Grant, Membership, Recorded, Role, Server, User
from mcpcenter.models.roles import ALL_SERVERS
from mcpcenter.policy.patterns import Patterns, is_pattern
from mcpcenter.policy.words import SECTION, SECTIONS, Json, Kind
from mcpcenter.policyfile import keys
from mcpcenter.policyfile.nodes import Node
from mcpcenter.queries.actor import Actor

R = TypeVar("R", bound=Recorded)


@dataclass
class Applied:
    changes: list[Json] = field(default_factory=list)  # The events that were, or would be, recorded.
    to_discover: list[Server] = field(default_factory=list)


class _DryRun(Exception):
    pass


def apply(root: Node, *, by: Actor, prune: bool = False, dry_run: bool = False) -> Applied:
    """A dry run is the real thing, rolled back."""
    applied = Applied()
    with suppress(_DryRun), recording() as log:
        _Matcher(by, prune, applied).match(root)
        applied.changes = [msgspec.json.decode(entry.text) for entry in log.entries]
        if dry_run:
            raise _DryRun
    return applied


class _Matcher:
    def __init__(self, by: Actor, prune: bool, applied: Applied) -> None:
        self.by, self.prune, self.applied = by, prune, applied
        self.users = {user.username: user for user in User.objects.all()}
        self.servers = {server.slug: server for server in Server.objects.select_related("owner")}
        self.roles = {role.name: role for role in Role.objects.all()}

    def match(self, root: Node) -> None:
        sections = root.fields(["users", "servers", "roles"])
        if not sections:
            raise root.error(_("the file is empty. It needs at least one of users, servers and roles."))
        users, servers, roles = (
            sections[key].entries() if key in sections else {} for key in ("users", "servers", "roles")
        )
        # Administrators first, so that a handover never passes through having none.
        for name, node in sorted(users.items(), key=lambda item: not self._is_admin(item[1])):
            self._user(name, node)
        if self.prune:
            for rows, named in ((self.roles, roles), (self.servers, servers), (self.users, users)):
                for name in rows.keys() - named.keys():
                    with root.blamed():
                        edits.delete(rows.pop(name), by=self.by)
            self.servers = {server.slug: server for server in Server.objects.select_related("owner")}
        for slug, node in servers.items():
            self._server(slug, node)
        for name, node in roles.items():
            self._role(name, node)
        granted = set(Grant.objects.values_list("member", flat=True))
        for name, node in users.items():
            if "grants" in node.entries() or self.users[name].pk in granted:
                self._grants(node.entries().get("grants"), member=self.users[name])

    @staticmethod
    def _is_admin(node: Node) -> bool:
        admin = node.entries().get("admin")
        return admin is not None and admin.flag()

    def _save(self, row: Recorded, before: Json | None, node: Node) -> None:
        if row._state.adding or row.recorded_state() != before:
            with node.blamed():
                edits.save(row, by=self.by)

    def _user(self, name: str, node: Node) -> None:
        user = self.users.get(name) or self.users.setdefault(name, User(username=name))
        before = user.recorded_state()
        keys.fill(user, keys.USER, node.fields([*keys.USER, "grants"]))
        self._save(user, before, node)

    def _server(self, slug: str, node: Node) -> None:
        given = node.fields([*keys.SERVER, "owner", *SECTIONS])
        server = self.servers.setdefault(slug, Server(slug=slug))
        before, address = server.recorded_state(), server.address
        keys.fill(server, keys.SERVER, given)
        server.transport = server.transport or server.usual_transport
        server.owner = self.users[given["owner"].choice(self.users)] if "owner" in given else None
        grades = {
            section: {name: grade.choice(keys.GRADES) for name, grade in given[section].entries().items()}
            for section in SECTIONS
            if section in given
        }
        if server.first_discovered_at is None:
            patterns = {
                key: {name: grade for name, grade in named.items() if is_pattern(name)} for key, named in grades.items()
            }
            server.first_grades = {section: named for section, named in patterns.items() if named}
        self._save(server, before, node)
        self._grade(server, grades)
        if server.first_discovered_at is None or server.address != address:
            self.applied.to_discover.append(server)

    def _grade(self, server: Server, grades: Mapping[str, Mapping[str, str]]) -> None:
        shelf = Shelf(server)
        for section, named in grades.items():
            for name, grade in named.items():
                if not is_pattern(name):
                    set_grade(shelf.get_or_add(_kind_of(section, name), name), grade)
        if self.prune:
            mentioned = {section: Patterns(grades.get(section, ())) for section in SECTIONS}
            for (kind, name), tool in shelf.tools.items():
                if name not in mentioned[SECTION[kind]]:
                    set_grade(tool, "")
        shelf.write("reviewed", by=self.by)

    def _role(self, name: str, node: Node) -> None:
        given = node.fields([*keys.ROLE, "members", "grants", "approves"])
        role = self.roles.setdefault(name, Role(name=name))
        before = role.recorded_state()
        keys.fill(role, keys.ROLE, given)
        self._save(role, before, node)
        self._members(role, _items(given.get("members")))
        self._grants(given.get("grants"), role=role)
        wanted = [(self._approver(role, item), item) for item in _items(given.get("approves"))]
        self._replace(role.approves.select_related("server"), wanted)

    def _members(self, role: Role, items: list[Node]) -> None:
        held = list(role.memberships.select_related("member"))
        # Those of a provider, and those that expire, are not the file's to remove.
        others = {row.member.username for row in held if row.source != Membership.Source.MANUAL or row.expires_at}
        wanted = [(Membership(role=role, member=self.users[item.choice(self.users)]), item) for item in items]
        self._replace(
            [row for row in held if row.member.username not in others],
            [(row, item) for row, item in wanted if row.member.username not in others],
        )

    def _grants(self, node: Node | None, *, role: Role | None = None, member: User | None = None) -> None:
        wanted = []
        for item in _items(node):
            given = item.fields(["server", *keys.GRANT])
            grant = Grant(role=role, member=member, server=self._server_of(item, given.get("server")))
            keys.fill(grant, keys.GRANT, given)
            # An empty list must not turn into "everything up to the grade".
            if empty := next((given[section] for section in SECTIONS if section in given and not grant.names), None):
                raise empty.error(_("the list is empty. Name something, or leave the key out."))
            wanted.append((grant, item))
        lasting = Grant.objects.filter(role=role, member=member, expires_at=None)
        self._replace(lasting.select_related("role", "member", "server"), wanted)

    def _approver(self, role: Role, item: Node) -> Approver:
        given = item.fields(["server", *keys.APPROVER]) if item.is_mapping else {"server": item}
        approver = Approver(role=role, server=self._server_of(item, given.get("server")))
        keys.fill(approver, keys.APPROVER, given)
        return approver

    def _server_of(self, item: Node, named: Node | None) -> Server | None:
        if named is None:
            raise item.error(_('the key "server" is missing. Name a server, or "*" for all.'))
        return None if named.text() == ALL_SERVERS else self.servers[named.choice(self.servers)]

    def _replace(self, stored: Iterable[R], wanted: list[tuple[R, Node]]) -> None:
        def identity(row: R) -> bytes:
            return msgspec.json.encode(row.recorded_state())

        missing = {identity(row): (row, node) for row, node in wanted}
        for row in stored:
            if not missing.pop(identity(row), None):
                edits.delete(row, by=self.by)
        for row, node in missing.values():
            self._save(row, None, node)


def _items(node: Node | None) -> list[Node]:
    return node.items() if node else []


def _kind_of(section: str, name: str) -> Kind:
    kind = next(kind for kind in Kind if SECTION[kind] == section)
    return Kind.TEMPLATE if kind is Kind.RESOURCE and "{" in name else kind
