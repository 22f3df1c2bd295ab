"""This module keeps the policy in memory. After a change, it reloads only the parts that the change touched."""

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
from mcpcenter.queries.policy_snapshot import member_loader
from mcpcenter.queries.policy_snapshot.server_loader import LoadedServer, load_servers
from mcpcenter.queries.policy_snapshot.skill_loader import load_skills
from mcpcenter.queries.servers.endpoints import build_endpoint, build_result_masker, select_secret_values
from mcpcenter.upstream.connection_owner import ConnectionOwner, OwnerKind
from mcpcenter.upstream.endpoint import Endpoint

MAX_CACHED_LISTING_BYTES = 128 << 20
K = TypeVar("K")
V = TypeVar("V")


def _create_listing_cache() -> MutableMapping[Hashable, dict[ToolKind, bytes]]:
    return LRUCache(MAX_CACHED_LISTING_BYTES, getsizeof=lambda lists: min(sum(map(len, lists.values())), 1 << 20))


@dataclass(frozen=True, kw_only=True)
class CenterSnapshot(policy.Snapshot):
    """This is the policy, and all else that the path of a call needs without asking the database."""

    max_pending: int
    secrets: Mapping[str, str] = field(repr=False)
    file_secret_names: Collection[str]
    masker: Masker  # It masks all stored secrets, for the log.
    roles: Mapping[int, str]  # The names by id.
    servers: Mapping[int, LoadedServer] = field(default_factory=dict)
    tokens_by_hash: Mapping[str, policy.Token] = field(default_factory=dict)
    # Only the members who have given a credential are here.
    member_credentials: Mapping[int, member_loader.MemberCredentials] = field(default_factory=dict, repr=False)
    listings: MutableMapping[Hashable, dict[ToolKind, bytes]] = field(default_factory=_create_listing_cache)

    @cached_property
    def servers_by_slug(self) -> dict[str, LoadedServer]:
        return {server.row.slug: server for server in self.servers.values()}

    @cached_property
    def endpoints(self) -> dict[str, Endpoint]:
        return {slug: server.endpoint for slug, server in self.servers_by_slug.items()}

    @cached_property
    def tools_by_id(self) -> dict[int, policy.Tool]:
        return {tool.id: tool for tool in self.tools}

    def _get_member_connection(self, slug: str, member_id: int | None) -> tuple[Endpoint, Masker]:
        """Return the server's endpoint and result masker, with the member's own secret values filled in."""
        server = self.servers_by_slug[slug]
        credentials = self.member_credentials.get(member_id or 0)
        if credentials is None or not server.personal_secret_names:
            return server.endpoint, server.masker
        cached = credentials.connection_cache.get(slug)
        if cached is None or cached[0] is not server:
            values = select_secret_values(server.row, self.secrets, credentials.values)
            cached = (server, build_endpoint(server.row, values), build_result_masker(server.row, values))
            credentials.connection_cache[slug] = cached
        return cached[1:]

    def get_masker(self, slug: str, member_id: int | None) -> Masker:
        """Return the masker for the results that a server gives to this member."""
        return self._get_member_connection(slug, member_id)[1]

    def get_endpoint(self, slug: str, member_id: int | None) -> Endpoint:
        """Return the settings with which a server is reached for this member."""
        return self._get_member_connection(slug, member_id)[0]

    def get_account_id(self, slug: str, member_id: int | None) -> int | None:
        """Return the id of the OAuth account for a member's calls to a server: their own, or else the center's."""
        server = self.servers_by_slug[slug]
        credentials = self.member_credentials.get(member_id or 0)
        return (
            credentials.accounts.get(server.row.pk)
            if credentials and server.endpoint.has_member_credentials
            else server.account_id
        )

    def get_owner_member_id(self, owner: ConnectionOwner) -> int | None:
        """Return the member behind a connection, or None if it is no one member's or its token is gone."""
        if owner.kind is OwnerKind.TOKEN:
            token = self.tokens.get(owner.id)
            return token.member_id if token else None
        return owner.id if owner.kind is OwnerKind.CONSOLE else None


_cached_snapshot: CenterSnapshot | None = None
_load_lock = threading.Lock()


def build_facts(usage: UsageByCounter | None = None) -> Facts:
    """Return what a decision needs besides the policy: the current time and, to check limits, their usage."""
    return Facts(time.time(), usage)


def get_snapshot() -> CenterSnapshot:
    """Return the policy as it is committed now. It is reloaded only if its version has changed."""
    global _cached_snapshot
    version = log.read_versions()[0]
    previous = _cached_snapshot
    if previous and previous.version == version and not log.get_uncommitted_parts():
        return previous
    if connection.in_atomic_block:  # It may yet be rolled back, so nobody else may see what it reads.
        return _load_snapshot(version, previous)
    with _load_lock, consistent_read():
        version = log.read_versions()[0]
        if not _cached_snapshot or _cached_snapshot.version != version:
            _cached_snapshot = _load_snapshot(version, _cached_snapshot)
        return _cached_snapshot


def clear_snapshot_cache() -> None:
    """Drop the cached snapshot, once a load that is under way has ended, since that could store an older one."""
    global _cached_snapshot
    with _load_lock:
        _cached_snapshot = None


def clear_cache_if_secret_files_changed(previous: CenterSnapshot) -> bool:
    """Drop the cached snapshot if a secret's file no longer holds the value in `previous`. Return whether so."""
    values = models.Secret.reveal_matching(source=models.Secret.Source.FILE)
    has_changed = any(values.get(name) != previous.secrets.get(name) for name in previous.file_secret_names)
    if has_changed:
        clear_snapshot_cache()
    return has_changed


def _load_snapshot(version: int, previous: CenterSnapshot | None) -> CenterSnapshot:
    """Load the policy at this version, reusing the parts of `previous` that have not changed."""
    parts = log.find_changed_parts(previous.version, version) if previous else None
    if previous is None or parts is None or WHOLE_POLICY in parts:
        snapshot = _load_base_snapshot(version)
        for reload in (_reload_servers, _reload_roles, _reload_members, _reload_tokens):
            snapshot = reload(snapshot)
        return snapshot
    changed = defaultdict[str, set[int]](set)
    for table, key in map(str.split, parts):
        changed[table].add(int(key))
    snapshot = replace(previous, version=version)
    if changed["server"] or changed["skill"]:
        snapshot = _reload_servers(snapshot, changed["server"])
    for table, reload in (("role", _reload_roles), ("user", _reload_members), ("token", _reload_tokens)):
        if changed[table]:
            snapshot = reload(snapshot, changed[table])
    return snapshot


def _load_base_snapshot(version: int) -> CenterSnapshot:
    """Return a snapshot that has only what the other parts depend on: secrets, role names and global settings."""
    secrets = models.Secret.reveal_matching()
    controls = models.Controls.objects.get()
    file_secrets = models.Secret.objects.filter(source=models.Secret.Source.FILE)
    return CenterSnapshot(
        version=version,
        tools_by_server={},
        members={},
        tokens={},
        grants={},
        approvers=[],
        pins=dict(models.Role.objects.filter(search=True).values_list("name", "pinned")),
        terms={Grade(row.grade): row.terms for row in models.GradeTerms.objects.all()},
        stopped=controls.stopped,
        is_restored=controls.is_restored,
        max_pending=controls.max_pending,
        secrets=secrets,
        file_secret_names=list(file_secrets.values_list("name", flat=True)),
        masker=Masker(secrets.values()),
        roles=dict(models.Role.objects.values_list("pk", "name")),
    )


def _merge_reloaded(previous: Mapping[K, V], requested: Collection[K] | None, loaded: Mapping[K, V]) -> dict[K, V]:
    """Return `previous` updated with `loaded`, without the requested keys whose rows no longer exist."""
    updated = {**previous, **loaded}
    for key in set(requested or ()) - loaded.keys():
        updated.pop(key, None)
    return updated


def _reload_servers(snapshot: CenterSnapshot, ids: set[int] | None = None) -> CenterSnapshot:
    """Reload these servers, and then all skills, since their steps refer to the servers' tools."""
    servers = _merge_reloaded(snapshot.servers, ids, load_servers(ids, snapshot.roles, snapshot.secrets))
    tools_by_server = {server.row.slug: server.tools for server in servers.values()}
    snapshot = replace(snapshot, servers=servers, tools_by_server=tools_by_server)
    with_skills = {**tools_by_server, SKILLS_SERVER: load_skills(snapshot)}
    return replace(snapshot, tools_by_server=with_skills, listings=_create_listing_cache())


def _reload_roles(snapshot: CenterSnapshot, ids: set[int] | None = None) -> CenterSnapshot:
    grants, approvers = member_loader.load_roles(ids, snapshot.roles)
    others = [approver for approver in snapshot.approvers if approver.role not in grants]
    return replace(snapshot, grants={**snapshot.grants, **grants}, approvers=others + approvers)


def _reload_members(snapshot: CenterSnapshot, ids: set[int] | None = None) -> CenterSnapshot:
    members, credentials = member_loader.load_members(ids, snapshot.roles)
    return replace(
        snapshot,
        members=_merge_reloaded(snapshot.members, ids, members),
        member_credentials=_merge_reloaded(snapshot.member_credentials, ids, credentials),
    )


def _reload_tokens(snapshot: CenterSnapshot, ids: set[int] | None = None) -> CenterSnapshot:
    loaded = member_loader.load_tokens(ids)
    hashes = [snapshot.tokens[key].hash for key in ids or () if key in snapshot.tokens]
    by_hash = _merge_reloaded(snapshot.tokens_by_hash, hashes, {token.hash: token for token in loaded.values()})
    return replace(snapshot, tokens=_merge_reloaded(snapshot.tokens, ids, loaded), tokens_by_hash=by_hash)
