"""The policy in memory. After a change, only the parts that it touched are read again."""

import threading
import time
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, MutableMapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from cachetools import LRUCache
from django.db import connection

from audit import log
from audit.database import consistent_read
from mcpcenter import models
from mcpcenter.models.base import WHOLE_POLICY
from mcpcenter.policy import snapshot as policy
from mcpcenter.policy.decision import Facts
from mcpcenter.policy.limits import UsageByCounter
from mcpcenter.policy.masks.masker import Masker
from mcpcenter.policy.skill_expressions import SKILLS_SERVER
from mcpcenter.policy.types import Grade, ToolKind
from mcpcenter.queries.policy_snapshot import member_loader as people
from mcpcenter.queries.policy_snapshot.server_loader import LoadedServer, load_servers
from mcpcenter.queries.policy_snapshot.skill_loader import load_skills
from mcpcenter.queries.servers.endpoints import build_endpoint, build_result_masker, select_secret_values
from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.owner import ConnectionOwner, OwnerKind

MAX_CACHED_LISTING_BYTES = 128 << 20
K = TypeVar("K")
V = TypeVar("V")


def _no_listings() -> MutableMapping[Hashable, dict[ToolKind, bytes]]:
    return LRUCache(MAX_CACHED_LISTING_BYTES, getsizeof=lambda lists: min(sum(map(len, lists.values())), 1 << 20))


@dataclass(frozen=True, kw_only=True)
class CenterSnapshot(policy.Snapshot):
    """The policy, and all else that the path of a call needs without asking the database."""

    max_pending: int
    secrets: Mapping[str, str] = field(repr=False)
    file_secret_names: Collection[str]
    masker: Masker  # Of all secrets, for the log.
    roles: Mapping[int, str]
    servers: Mapping[int, LoadedServer] = field(default_factory=dict)
    tokens_by_hash: Mapping[str, policy.Token] = field(default_factory=dict)
    member_credentials: Mapping[int, people.MemberCredentials] = field(
        default_factory=dict, repr=False
    )  # Of the members who have given any.
    listings: MutableMapping[Hashable, dict[ToolKind, bytes]] = field(default_factory=_no_listings)

    @cached_property
    def servers_by_slug(self) -> dict[str, LoadedServer]:
        return {server.row.slug: server for server in self.servers.values()}

    @cached_property
    def endpoints(self) -> dict[str, Endpoint]:
        return {slug: server.endpoint for slug, server in self.servers_by_slug.items()}

    @cached_property
    def tools_by_id(self) -> dict[int, policy.Tool]:
        return {tool.id: tool for tool in self.tools}

    def _for_member(self, slug: str, member_id: int | None) -> tuple[Endpoint, Masker]:
        server, own = self.servers_by_slug[slug], self.member_credentials.get(member_id or 0)
        if own is None or not server.personal_secret_names:
            return server.endpoint, server.masker
        if own.connection_cache.get(slug, (None,))[0] is not server:
            values = select_secret_values(server.row, self.secrets, own.values)
            own.connection_cache[slug] = (
                server,
                build_endpoint(server.row, values),
                build_result_masker(server.row, values),
            )
        return own.connection_cache[slug][1:]

    def get_masker(self, slug: str, member_id: int | None) -> Masker:
        return self._for_member(slug, member_id)[1]

    def get_endpoint(self, slug: str, member_id: int | None) -> Endpoint:
        return self._for_member(slug, member_id)[0]

    def get_account_id(self, slug: str, member_id: int | None) -> int | None:
        server, own = self.servers_by_slug[slug], self.member_credentials.get(member_id or 0)
        return own.accounts.get(server.row.pk) if own and server.endpoint.has_member_credentials else server.account_id

    def get_owner_member_id(self, owner: ConnectionOwner) -> int | None:
        """Return the member behind a connection, or None if it is no one member's or its token is gone."""
        if owner.kind is OwnerKind.TOKEN:
            token = self.tokens.get(owner.id)
            return token.member_id if token else None
        return owner.id if owner.kind is OwnerKind.CONSOLE else None


_latest: CenterSnapshot | None = None
_loading = threading.Lock()


def build_facts(usage: UsageByCounter | None = None) -> Facts:
    return Facts(time.time(), usage)


def get_snapshot() -> CenterSnapshot:
    """The policy as committed now. It is read again only when its version has moved."""
    global _latest
    version, known = log.read_versions()[0], _latest
    if known and known.version == version and not log.get_uncommitted_parts():
        return known
    if connection.in_atomic_block:  # It may yet be rolled back, so nobody else may see what it reads.
        return _load(version, known)
    with _loading, consistent_read():
        version = log.read_versions()[0]
        if not _latest or _latest.version != version:
            _latest = _load(version, _latest)
        return _latest


def clear_snapshot_cache() -> None:
    global _latest
    _latest = None


def clear_cache_if_secret_files_changed(known: CenterSnapshot) -> bool:
    values = models.Secret.reveal_matching(source=models.Secret.Source.FILE)
    if has_changed := any(values.get(name) != known.secrets.get(name) for name in known.file_secret_names):
        with _loading:
            clear_snapshot_cache()
    return has_changed


def _load(version: int, known: CenterSnapshot | None) -> CenterSnapshot:
    parts = log.find_changed_parts(known.version, version) if known else None
    if known is None or parts is None or WHOLE_POLICY in parts:
        return _with_tokens(_with_members(_with_roles(_with_servers(_bare(version)))))
    changed = defaultdict[str, set[int]](set)
    for table, key in map(str.split, parts):
        changed[table].add(int(key))
    snapshot = replace(known, version=version)
    if changed["server"] or changed["skill"]:
        snapshot = _with_servers(snapshot, changed["server"])
    for table, reload in (("role", _with_roles), ("user", _with_members), ("token", _with_tokens)):
        if changed[table]:
            snapshot = reload(snapshot, changed[table])
    return snapshot


def _bare(version: int) -> CenterSnapshot:
    """With only that on which the other parts depend."""
    secrets, controls = models.Secret.reveal_matching(), models.Controls.objects.get()
    return CenterSnapshot(
        *(version, {}, {}, {}, {}, []),
        pins=dict(models.Role.objects.filter(search=True).values_list("name", "pinned")),
        terms={Grade(row.grade): row.terms for row in models.GradeTerms.objects.all()},
        stopped=controls.stopped,
        is_restored=controls.is_restored,
        max_pending=controls.max_pending,
        secrets=secrets,
        file_secret_names=list(
            models.Secret.objects.filter(source=models.Secret.Source.FILE).values_list("name", flat=True)
        ),
        masker=Masker(secrets.values()),
        roles=dict(models.Role.objects.values_list("pk", "name")),
    )


def _updated(known: Mapping[K, V], asked: Collection[K] | None, found: Mapping[K, V]) -> dict[K, V]:
    """Without those that were asked for and are gone."""
    updated = {**known, **found}
    for key in set(asked or ()) - found.keys():
        updated.pop(key, None)
    return updated


def _with_servers(snapshot: CenterSnapshot, ids: set[int] | None = None) -> CenterSnapshot:
    servers = _updated(snapshot.servers, ids, load_servers(ids, snapshot.roles, snapshot.secrets))
    snapshot = replace(
        snapshot, servers=servers, tools_by_server={each.row.slug: each.tools for each in servers.values()}
    )
    return replace(
        snapshot,
        tools_by_server={**snapshot.tools_by_server, SKILLS_SERVER: load_skills(snapshot)},
        listings=_no_listings(),
    )


def _with_roles(snapshot: CenterSnapshot, ids: set[int] | None = None) -> CenterSnapshot:
    grants, approvers = people.load_roles(ids, snapshot.roles)
    others = [approver for approver in snapshot.approvers if approver.role not in grants]
    return replace(snapshot, grants={**snapshot.grants, **grants}, approvers=others + approvers)


def _with_members(snapshot: CenterSnapshot, ids: set[int] | None = None) -> CenterSnapshot:
    members, own = people.load_members(ids, snapshot.roles)
    return replace(
        snapshot,
        members=_updated(snapshot.members, ids, members),
        member_credentials=_updated(snapshot.member_credentials, ids, own),
    )


def _with_tokens(snapshot: CenterSnapshot, ids: set[int] | None = None) -> CenterSnapshot:
    found = people.load_tokens(ids)
    hashes = [snapshot.tokens[key].hash for key in ids or () if key in snapshot.tokens]
    by_hash = _updated(snapshot.tokens_by_hash, hashes, {token.hash: token for token in found.values()})
    return replace(snapshot, tokens=_updated(snapshot.tokens, ids, found), tokens_by_hash=by_hash)
