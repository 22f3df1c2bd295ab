"""Making the center match a policy file: all of it, or nothing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeVar

import msgspec
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions import edits
from mcpcenter.actions.rows import add_all
from mcpcenter.actions.secrets import put
from mcpcenter.actions.tools import take_catalog
from mcpcenter.models import Approver, Grant, Limit, Membership, Recorded, Role, Secret, Server, User
from mcpcenter.models.roles import ALL_SERVERS
from mcpcenter.policy.words import GRANTED_BY_NAME, Catalog, Json
from mcpcenter.policyfile import center, grades, keys, skills
from mcpcenter.policyfile.nodes import Node
from mcpcenter.policyfile.rules import read_limit, read_rule
from mcpcenter.queries.actor import Actor

R = TypeVar("R", bound=Recorded)


@dataclass
class Applied:
    changes: list[Json] = field(default_factory=list)  # The events that were, or would be, recorded.
    to_discover: list[Server] = field(default_factory=list)


def apply(root: Node, *, by: Actor, prune: bool = False, catalogs: Mapping[str, Catalog] = {}) -> Applied:
    """`catalogs` has what some servers were just found to offer, against which their rules are checked."""
    with recording() as log:
        earlier, matcher = len(log.entries), _Matcher(by, prune, catalogs)
        matcher.match(root)
        matcher.applied.changes = [msgspec.json.decode(entry.text) for entry in log.entries[earlier:]]
    return matcher.applied


def has_rules(root: Node) -> bool:
    servers = root.entries().get("servers")
    return servers is not None and any("rules" in server.entries() for server in servers.entries().values())


class _Matcher:
    def __init__(self, by: Actor, prune: bool, catalogs: Mapping[str, Catalog]) -> None:
        self.by, self.prune, self.catalogs, self.applied = by, prune, catalogs, Applied()
        self.users = {user.username: user for user in User.objects.all()}
        self.servers = {server.slug: server for server in Server.objects.select_related("owner")}
        self.roles = {role.name: role for role in Role.objects.all()}

    def match(self, root: Node) -> None:
        sections = root.fields(["users", "servers", "roles", "limits", "secrets", *center.SECTIONS, *skills.SECTIONS])
        if not sections:
            raise root.error(_("the file is empty. It needs at least one of users, servers and roles."))
        users, servers, roles = map(root.section, ("users", "servers", "roles"))
        # Administrators first, so that a handover never passes through having none. Owners before what they own.
        for name, node in sorted(
            users.items(), key=lambda item: ("owner" in item[1].entries(), not self._is_admin(item[1]))
        ):
            self._user(name, node)
        if self.prune:
            for rows, named in ((self.roles, roles), (self.servers, servers), (self.users, users)):
                for name in rows.keys() - named.keys():
                    with root.blamed():
                        edits.delete(rows.pop(name), by=self.by)
            self.servers = {server.slug: server for server in Server.objects.select_related("owner")}
        for name, node in root.section("secrets").items():
            self._secret(name, node)
        for slug, node in servers.items():
            self._server(slug, node)
        for name, node in roles.items():
            self._role(name, node)
        for slug, node in servers.items():
            self._rules(self.servers[slug], node.entries())
        if self.prune or "limits" in sections:
            self._limits(sections.get("limits"))
        for unnamed in [*center.unnamed_rows(root), *skills.unnamed_rows(root)] if self.prune else ():
            edits.delete(unnamed, by=self.by)
        for wanted in chain(center.wanted_rows(root, self.prune), skills.wanted_rows(root, self.users)):
            self._save(*wanted)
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
        keys.fill(user, keys.USER, given := node.fields([*keys.USER, "owner", "grants"]))
        if "owner" in given:
            user.owner = self.users[given["owner"].choice(self.users)]
        self._save(user, before, node)

    def _secret(self, name: str, node: Node) -> None:
        """Only where it comes from: a value never stands in the file."""
        sources = list(node.fields([Secret.Source.ENV, Secret.Source.FILE]).items())
        if len(sources) != 1:
            raise node.error(_("a secret takes either `env` or `file`."))
        with node.blamed():
            put(name, sources[0][0], sources[0][1].text(), by=self.by)

    def _server(self, slug: str, node: Node) -> None:
        given = node.fields([*keys.SERVER, "owner", "rules", "limits", *grades.KEYS])
        server = self.servers.setdefault(slug, Server(slug=slug))
        before, address = server.recorded_state(), server.address
        keys.fill(server, keys.SERVER, given)
        server.transport = server.transport or server.usual_transport
        server.owner = self.users[given["owner"].choice(self.users)] if "owner" in given else None
        patterns = grades.first_grades(given)
        if server.first_discovered_at is None:
            server.first_grades = patterns
        self._save(server, before, node)
        grades.match_grades(server, given, prune=self.prune, by=self.by)
        if slug in self.catalogs:
            take_catalog(server, self.catalogs[slug], by=self.by)
            server.refresh_from_db()
        if slug in self.catalogs or server.first_discovered_at is None or server.address != address:
            self.applied.to_discover.append(server)

    def _rules(self, server: Server, given: Mapping[str, Node]) -> None:
        wanted = [(read_rule(item, server, self.roles), item) for item in _items(given.get("rules"))]
        self._replace(server.rules.select_related("role"), wanted)
        self._limits(given.get("limits"), server=server)

    def _limits(self, node: Node | None, *, server: Server | None = None, role: Role | None = None) -> None:
        wanted = [(read_limit(item, self.roles, server=server, role=role), item) for item in _items(node)]
        self._replace(server.limits.all() if server else Limit.objects.filter(server=None, role=role), wanted)

    def _role(self, name: str, node: Node) -> None:
        given = node.fields([*keys.ROLE, "members", "grants", "approves", "limits"])
        role = self.roles.setdefault(name, Role(name=name))
        before = role.recorded_state()
        keys.fill(role, keys.ROLE, given)
        self._save(role, before, node)
        self._members(role, _items(given.get("members")))
        self._grants(given.get("grants"), role=role)
        self._limits(given.get("limits"), role=role)
        wanted = [(self._approver(role, item), item) for item in _items(given.get("approves"))]
        self._replace(role.approves.select_related("server"), wanted)

    def _members(self, role: Role, items: list[Node]) -> None:
        held = list(role.memberships.select_related("member").only("role", "source", "expires_at", "member__username"))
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
            is_of_skills = "skills" in given and "server" not in given
            grant = Grant(
                role=role, member=member, server=None if is_of_skills else self._server_of(item, given.get("server"))
            )
            keys.fill(grant, keys.GRANT, given)
            # An empty list must not turn into "everything up to the grade".
            if empty := next(
                (given[section] for section in GRANTED_BY_NAME if section in given and not grant.names), None
            ):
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
            return msgspec.json.encode(row.recorded_state(), order="sorted")

        missing = {identity(row): (row, node) for row, node in wanted}
        for row in stored:
            if not missing.pop(identity(row), None):
                edits.delete(row, by=self.by)
        add_all([(row, node.blamed()) for row, node in missing.values()], by=self.by)


def _items(node: Node | None) -> list[Node]:
    return node.items() if node else []
