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
from audit.database import one_moment
from mcpcenter import models
from mcpcenter.models.base import EVERYTHING
from mcpcenter.policy import snapshot as policy
from mcpcenter.policy.decision import Facts
from mcpcenter.policy.limits import Usage
from mcpcenter.policy.masking import Masker
from mcpcenter.policy.skills import SKILLS
from mcpcenter.policy.words import Grade, Kind
from mcpcenter.queries import snapshot_people as people
from mcpcenter.queries.endpoints import endpoint_of, result_masker_of, values_for
from mcpcenter.queries.skills import load_skills
from mcpcenter.queries.snapshot_servers import Loaded, load_servers
from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.errand import Owner

KEPT_LISTING_BYTES = 128 << 20
K = TypeVar("K")
V = TypeVar("V")


def _no_listings() -> MutableMapping[Hashable, dict[Kind, bytes]]:
    return LRUCache(KEPT_LISTING_BYTES, getsizeof=lambda lists: min(sum(map(len, lists.values())), 1 << 20))


@dataclass(frozen=True, kw_only=True)
class Snapshot(policy.Snapshot):
    """The policy, and all else that the path of a call needs without asking the database."""

    max_pending: int
    secrets: Mapping[str, str] = field(repr=False)
    from_files: Collection[str]
    masker: Masker  # Of all secrets, for the log.
    roles: Mapping[int, str]
    servers: Mapping[int, Loaded] = field(default_factory=dict)
    tokens_by_hash: Mapping[str, policy.Token] = field(default_factory=dict)
    own: Mapping[int, people.Own] = field(default_factory=dict, repr=False)  # Of the members who have given any.
    listings: MutableMapping[Hashable, dict[Kind, bytes]] = field(default_factory=_no_listings)

    @cached_property
    def by_slug(self) -> dict[str, Loaded]:
        return {server.row.slug: server for server in self.servers.values()}

    @cached_property
    def endpoints(self) -> dict[str, Endpoint]:
        return {slug: server.endpoint for slug, server in self.by_slug.items()}

    @cached_property
    def tools_by_id(self) -> dict[int, policy.Tool]:
        return {tool.id: tool for tool in self.tools}

    def _for_member(self, slug: str, member_id: int | None) -> tuple[Endpoint, Masker]:
        server, own = self.by_slug[slug], self.own.get(member_id or 0)
        if own is None or not server.own_names:
            return server.endpoint, server.masker
        if own.made.get(slug, (None,))[0] is not server:
            values = values_for(server.row, self.secrets, own.values)
            own.made[slug] = server, endpoint_of(server.row, values), result_masker_of(server.row, values)
        return own.made[slug][1:]

    def masker_for(self, slug: str, member_id: int | None) -> Masker:
        return self._for_member(slug, member_id)[1]

    def endpoint_for(self, slug: str, member_id: int | None) -> Endpoint:
        return self._for_member(slug, member_id)[0]

    def account_for(self, slug: str, member_id: int | None) -> int | None:
        server, own = self.by_slug[slug], self.own.get(member_id or 0)
        return own.accounts.get(server.row.pk) if own and server.endpoint.personal else server.account_id

    def member_behind(self, owner: Owner) -> int | None:
        token = self.tokens.get(owner or 0)
        return token.member_id if token else -owner if owner and owner < 0 else None


_latest: Snapshot | None = None
_loading = threading.Lock()


def facts(usage: Usage | None = None) -> Facts:
    return Facts(time.time(), usage)


def current() -> Snapshot:
    """The policy as committed now. It is read again only when its version has moved."""
    global _latest
    version, known = log.read_versions()[0], _latest
    if known and known.version == version and not log.uncommitted_parts():
        return known
    if connection.in_atomic_block:  # It may yet be rolled back, so nobody else may see what it reads.
        return _load(version, known)
    with _loading, one_moment():
        version = log.read_versions()[0]
        if not _latest or _latest.version != version:
            _latest = _load(version, _latest)
        return _latest


def forget() -> None:
    global _latest
    _latest = None


def forget_if_files_changed(known: Snapshot) -> bool:
    values = models.Secret.revealed(source=models.Secret.Source.FILE)
    if has_changed := any(values.get(name) != known.secrets.get(name) for name in known.from_files):
        with _loading:
            forget()
    return has_changed


def _load(version: int, known: Snapshot | None) -> Snapshot:
    parts = log.parts_changed(known.version, version) if known else None
    if known is None or parts is None or EVERYTHING in parts:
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


def _bare(version: int) -> Snapshot:
    """With only that on which the other parts depend."""
    secrets, controls = models.Secret.revealed(), models.Controls.objects.get()
    return Snapshot(
        *(version, {}, {}, {}, {}, []),
        pins=dict(models.Role.objects.filter(search=True).values_list("name", "pinned")),
        terms={Grade(row.grade): row.terms for row in models.GradeTerms.objects.all()},
        stopped=controls.stopped,
        is_restored=controls.is_restored,
        max_pending=controls.max_pending,
        secrets=secrets,
        from_files=list(models.Secret.objects.filter(source=models.Secret.Source.FILE).values_list("name", flat=True)),
        masker=Masker(secrets.values()),
        roles=dict(models.Role.objects.values_list("pk", "name")),
    )


def _updated(known: Mapping[K, V], asked: Collection[K] | None, found: Mapping[K, V]) -> dict[K, V]:
    """Without those that were asked for and are gone."""
    updated = {**known, **found}
    for key in set(asked or ()) - found.keys():
        updated.pop(key, None)
    return updated


def _with_servers(snapshot: Snapshot, ids: set[int] | None = None) -> Snapshot:
    servers = _updated(snapshot.servers, ids, load_servers(ids, snapshot.roles, snapshot.secrets))
    snapshot = replace(snapshot, servers=servers, shelves={each.row.slug: each.shelf for each in servers.values()})
    return replace(snapshot, shelves={**snapshot.shelves, SKILLS: load_skills(snapshot)}, listings=_no_listings())


def _with_roles(snapshot: Snapshot, ids: set[int] | None = None) -> Snapshot:
    grants, approvers = people.load_roles(ids, snapshot.roles)
    others = [approver for approver in snapshot.approvers if approver.role not in grants]
    return replace(snapshot, grants={**snapshot.grants, **grants}, approvers=others + approvers)


def _with_members(snapshot: Snapshot, ids: set[int] | None = None) -> Snapshot:
    members, own = people.load_members(ids, snapshot.roles)
    return replace(snapshot, members=_updated(snapshot.members, ids, members), own=_updated(snapshot.own, ids, own))


def _with_tokens(snapshot: Snapshot, ids: set[int] | None = None) -> Snapshot:
    found = people.load_tokens(ids)
    hashes = [snapshot.tokens[key].hash for key in ids or () if key in snapshot.tokens]
    by_hash = _updated(snapshot.tokens_by_hash, hashes, {token.hash: token for token in found.values()})
    return replace(snapshot, tokens=_updated(snapshot.tokens, ids, found), tokens_by_hash=by_hash)
