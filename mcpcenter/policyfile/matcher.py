"""Making each table match its entries in a policy file."""

from collections.abc import Callable, Iterable, Mapping, Set
from functools import cached_property
from typing import TypeVar

import msgspec
from django.utils.translation import gettext as _

from mcpcenter.actions import edits
from mcpcenter.actions.credentials.secrets import put_secret
from mcpcenter.actions.rows import add_rows
from mcpcenter.actions.servers.tool_review import store_catalog
from mcpcenter.models import Approver, AuditedModel, Grant, Limit, Membership, Role, Rule, Secret, Server, User
from mcpcenter.models.roles import ALL_SERVERS
from mcpcenter.models.tool_directory import load_tool_directory
from mcpcenter.models.tool_names import ToolNamingModel, split_names_in_state
from mcpcenter.policy.tools.name_matching import ToolDirectory
from mcpcenter.policy.types import GRANT_SECTIONS, Catalog, Json
from mcpcenter.policyfile import schema
from mcpcenter.policyfile.sections import center_settings, grades, skills
from mcpcenter.policyfile.sections.rules import read_limit, read_rule
from mcpcenter.policyfile.yaml_nodes import Node
from mcpcenter.queries.auth.actor import Actor

R = TypeVar("R", bound=AuditedModel)
Step = tuple[str, str]  # A method's name, and that of the entry that it matches.
Matching = Callable[[str, Node], None]


class Matcher:
    """Each step makes one entry match. `settled` names the steps that would change nothing."""

    def __init__(
        self, by: Actor, prune: bool, catalogs: Mapping[str, Catalog], settled: Set[Step], confirm_names: bool = False
    ) -> None:
        self.confirm_names = confirm_names
        self.by, self.prune, self.catalogs, self.settled = by, prune, catalogs, settled
        self.to_discover: list[Server] = []
        self.users = {user.username: user for user in User.objects.all()}
        self.servers = {server.slug: server for server in Server.objects.select_related("owner")}
        self.roles = {role.name: role for role in Role.objects.all()}

    def match(self, root: Node) -> None:
        sections = root.fields(
            ["users", "servers", "roles", "limits", "secrets", *center_settings.SECTIONS, *skills.SECTIONS]
        )
        if not sections:
            raise root.build_error(_("the file is empty. It needs at least one of users, servers and roles."))
        users, servers, roles = map(root.section, ("users", "servers", "roles"))
        self._users(dict(self._unsettled(self._user, users)))
        if self.prune:
            for rows, named in ((self.roles, roles), (self.servers, servers), (self.users, users)):
                for name in sorted(rows.keys() - named.keys()):
                    with root.locate_errors():
                        edits.delete(rows.pop(name), by=self.by)
            self.servers = {server.slug: server for server in Server.objects.select_related("owner")}
        for name, node in root.section("secrets").items():
            self._secret(name, node)
        self._take(self._server, servers)
        # Skills come before the grants and pins that name them.
        for unnamed in skills.unnamed_rows(root) if self.prune else ():
            edits.delete(unnamed, by=self.by)
        for wanted in skills.wanted_rows(root, self.users, self._unasked):
            self._save(*wanted)
        self._take(self._role, roles)
        self._take(self._rules, servers)
        if self.prune or "limits" in sections:
            self._limits(sections.get("limits"))
        for unnamed in center_settings.unnamed_rows(root) if self.prune else ():
            edits.delete(unnamed, by=self.by)
        for wanted in center_settings.wanted_rows(root, self.prune):
            self._save(*wanted)
        self._take(self._own_grants, users)

    @property
    def _unasked(self) -> set[str]:
        """The servers that the file adds or moves, and whose tools are not known yet."""
        return {server.slug for server in self.to_discover} - self.catalogs.keys()

    @cached_property
    def _directory(self) -> ToolDirectory:
        """The names for all rows but rules. What a file may say does not depend on whether its servers were asked."""
        return load_tool_directory(undiscovered=[server.slug for server in self.to_discover])

    @cached_property
    def _directory_for_rules(self) -> ToolDirectory:
        return load_tool_directory(undiscovered=self._unasked)

    def _unsettled(self, step: Matching, entries: Mapping[str, Node]) -> list[tuple[str, Node]]:
        if self.confirm_names and step == self._server:  # The comparison left the unconfirmed grades as they are.
            return list(entries.items())
        return [(name, node) for name, node in entries.items() if (step.__name__, name) not in self.settled]

    def _take(self, step: Matching, entries: Mapping[str, Node]) -> None:
        for name, node in self._unsettled(step, entries):
            step(name, node)

    def _about_to_write(self) -> None:
        """Every step says so before it changes anything."""

    def _users(self, users: Mapping[str, Node]) -> None:
        people = {
            name: node
            for name, node in users.items()
            if name not in self.users and not {"kind", "owner"} & node.entries().keys()
        }
        add_rows([(self._wanted_user(name, node)[0], node.locate_errors) for name, node in people.items()], by=self.by)
        others = [(name, node) for name, node in users.items() if name not in people]
        # Administrators first, so that a handover never passes through having none. Owners before what they own.
        for name, node in sorted(others, key=lambda item: ("owner" in item[1].entries(), not self._is_admin(item[1]))):
            self._user(name, node)

    @staticmethod
    def _is_admin(node: Node) -> bool:
        admin = node.entries().get("admin")
        return admin is not None and admin.boolean()

    def _save(self, row: AuditedModel, before: Json | None, node: Node) -> None:
        if row._state.adding or row.get_recorded_state() != before:
            self._about_to_write()
            self._lend_directory(row)
            with node.locate_errors():
                edits.save(row, by=self.by)

    def _lend_directory(self, row: AuditedModel) -> None:
        if isinstance(row, ToolNamingModel) and row.filled_name_fields:
            row.directory = self._directory_for_rules if isinstance(row, Rule) else self._directory

    def _wanted_user(self, name: str, node: Node) -> tuple[User, Json]:
        """With its state before."""
        user = self.users.get(name) or self.users.setdefault(name, User(username=name))
        before = user.get_recorded_state()
        schema.fill_row(user, schema.USER, given := node.fields([*schema.USER, "owner", "grants"]))
        if "owner" in given:
            user.owner = self.users[given["owner"].choice(self.users)]
        return user, before

    def _user(self, name: str, node: Node) -> None:
        self._save(*self._wanted_user(name, node), node)

    @cached_property
    def _granted(self) -> set[int]:
        return set(Grant.objects.values_list("member", flat=True))

    def _own_grants(self, name: str, node: Node) -> None:
        if "grants" in node.entries() or self.users[name].pk in self._granted:
            self._grants(node.entries().get("grants"), member=self.users[name])

    def _secret(self, name: str, node: Node) -> None:
        """Only where it comes from: a value never stands in the file."""
        sources = list(node.fields([Secret.Source.ENV, Secret.Source.FILE]).items())
        if len(sources) != 1:
            raise node.build_error(_("a secret takes either `env` or `file`."))
        with node.locate_errors():
            put_secret(name, sources[0][0], sources[0][1].text(), by=self.by)

    def _server(self, slug: str, node: Node) -> None:
        given = node.fields([*schema.SERVER, "owner", "rules", "limits", *grades.KEYS])
        server = self.servers.setdefault(slug, Server(slug=slug))
        before, address = server.get_recorded_state(), server.address
        schema.fill_row(server, schema.SERVER, given)
        server.transport = server.transport or server.default_transport
        server.owner = self.users[given["owner"].choice(self.users)] if "owner" in given else None
        patterns = grades.read_first_grades(given)
        if server.first_discovered_at is None:
            server.first_grades = patterns
        self._save(server, before, node)
        is_discovered = server.first_discovered_at is not None and server.address == address
        draft = grades.draft_grades(server, given, prune=self.prune, confirm_names=self.confirm_names)
        if draft.find_changed() or draft.dropped:
            self._about_to_write()
            draft.write("reviewed", by=self.by)
        if slug in self.catalogs:
            store_catalog(server, self.catalogs[slug], by=self.by)
            server.refresh_from_db()
        if slug in self.catalogs or not is_discovered:
            self.to_discover.append(server)

    def _rules(self, slug: str, node: Node) -> None:
        server, given = self.servers[slug], node.entries()
        wanted = [(read_rule(item, server, self.roles), item) for item in _items(given.get("rules"))]
        self._replace(server.rules.select_related("role"), wanted)
        self._limits(given.get("limits"), server=server)

    def _limits(self, node: Node | None, *, server: Server | None = None, role: Role | None = None) -> None:
        wanted = [(read_limit(item, self.roles, server=server, role=role), item) for item in _items(node)]
        self._replace(server.limits.all() if server else Limit.objects.filter(server=None, role=role), wanted)

    def _role(self, name: str, node: Node) -> None:
        given = node.fields([*schema.ROLE, "members", "grants", "approves", "limits"])
        role = self.roles.setdefault(name, Role(name=name))
        before = role.get_recorded_state()
        schema.fill_row(role, schema.ROLE, given)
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
            given = item.fields(["server", *schema.GRANT])
            is_of_skills = "skills" in given and "server" not in given
            grant = Grant(
                role=role, member=member, server=None if is_of_skills else self._server_of(item, given.get("server"))
            )
            schema.fill_row(grant, schema.GRANT, given)
            # An empty list must not turn into "everything up to the grade".
            if empty := next(
                (given[section] for section in GRANT_SECTIONS if section in given and not grant.names), None
            ):
                raise empty.build_error(_("the list is empty. Name something, or leave the key out."))
            wanted.append((grant, item))
        lasting = Grant.objects.filter(role=role, member=member, expires_at=None)
        self._replace(lasting.select_related("role", "member", "server"), wanted)

    def _approver(self, role: Role, item: Node) -> Approver:
        given = item.fields(["server", *schema.APPROVER]) if item.is_mapping else {"server": item}
        approver = Approver(role=role, server=self._server_of(item, given.get("server")))
        schema.fill_row(approver, schema.APPROVER, given)
        return approver

    def _server_of(self, item: Node, named: Node | None) -> Server | None:
        if named is None:
            raise item.build_error(_('the key "server" is missing. Name a server, or "*" for all.'))
        return None if named.text() == ALL_SERVERS else self.servers[named.choice(self.servers)]

    def _replace(self, stored: Iterable[R], wanted: list[tuple[R, Node]]) -> None:
        stored = list(stored)
        identities = [_identity(row) for row in stored]
        existing = set(identities)
        missing = {}
        for row, node in wanted:
            # A row is stored with its names split, unless it is from before they were.
            as_written = _identity(row)
            missing[as_written if as_written in existing else _identity(row, split=True)] = (row, node)
        surplus = [row for row, identity in zip(stored, identities, strict=True) if not missing.pop(identity, None)]
        if surplus or missing:
            self._about_to_write()
        for row in surplus:
            edits.delete(row, by=self.by)
        for row, _node in missing.values():
            self._lend_directory(row)
            if isinstance(row, ToolNamingModel):
                row.replaces = surplus
        add_rows([(row, node.locate_errors) for row, node in missing.values()], by=self.by)


def _identity(row: AuditedModel, *, split: bool = False) -> bytes:
    """Return all that a file says of a row, in a form that can be compared."""
    state = row.get_recorded_state()
    state.pop("readings", None)
    if split and isinstance(row, ToolNamingModel):
        state = split_names_in_state(state, row.name_fields)
    return msgspec.json.encode(state, order="sorted")


def _items(node: Node | None) -> list[Node]:
    return node.items() if node else []
