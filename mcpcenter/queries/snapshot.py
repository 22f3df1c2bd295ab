"""Loading the policy into memory."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, MutableMapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from math import inf

from cachetools import LRUCache
from django.db import connection

from audit import log
from audit.database import one_moment
from mcpcenter import models
from mcpcenter.policy import snapshot as policy
from mcpcenter.policy.decision import Facts
from mcpcenter.policy.definition import Definition
from mcpcenter.policy.limits import Usage
from mcpcenter.policy.masking import Masker
from mcpcenter.policy.patterns import Patterns
from mcpcenter.policy.skills import SKILLS
from mcpcenter.policy.words import Grade, Kind
from mcpcenter.queries.endpoints import endpoint_of, result_masker_of, values_for
from mcpcenter.queries.skills import load_skills
from mcpcenter.queries.tools import account_at, load_definitions, load_tools
from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.errand import Owner

KEPT_LISTING_BYTES = 128 << 20


@dataclass(frozen=True)
class Snapshot(policy.Snapshot):
    """The policy, and all else that the path of a call needs without asking the database."""

    tools_by_id: Mapping[int, policy.Tool]
    tokens_by_hash: Mapping[str, policy.Token]
    endpoints: Mapping[str, Endpoint]
    maskers: Mapping[str, Masker]  # By server, for its results.
    masker: Masker  # Of all secrets, for the log.
    definitions: Mapping[str, Definition]
    max_pending: int
    credentials: Mapping[int, Mapping[str, str]]  # Members' own values.
    accounts: Mapping[tuple[str, int | None], int]  # By server and member.
    from_files: Mapping[str, str | None]
    own: Callable[[str, int | None], tuple[Endpoint, Masker]]
    listings: MutableMapping[Hashable, dict[Kind, bytes]] = field(
        default_factory=lambda: LRUCache(
            KEPT_LISTING_BYTES, getsizeof=lambda lists: min(sum(map(len, lists.values())), 1 << 20)
        )
    )

    def masker_for(self, server: str, member_id: int | None) -> Masker:
        return self.own(server, member_id)[1] if member_id in self.credentials else self.maskers[server]

    def endpoint_for(self, server: str, member_id: int | None) -> Endpoint:
        return self.own(server, member_id)[0] if member_id in self.credentials else self.endpoints[server]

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
    version = log.read_versions()[0]
    if _latest and _latest.version == version and not log.has_changed_policy():
        return _latest
    if connection.in_atomic_block:  # It may yet be rolled back, so nobody else may see what it reads.
        return _load(version)
    with _loading, one_moment():
        version = log.read_versions()[0]
        if not _latest or _latest.version != version:
            _latest = _load(version)
        return _latest


def forget() -> None:
    global _latest
    _latest = None


def forget_if_files_changed(known: Snapshot) -> bool:
    values = models.Secret.revealed(source=models.Secret.Source.FILE)
    if has_changed := any(values.get(name) != value for name, value in known.from_files.items()):
        with _loading:
            forget()
    return has_changed


def _until(moment: datetime | None) -> float:
    return moment.timestamp() if moment else inf


def _load(version: int) -> Snapshot:
    secrets = models.Secret.revealed()
    rows = list(models.Server.objects.all())
    slugs = {None: None} | {row.pk: row.slug for row in rows}
    roles = dict(models.Role.objects.values_list("pk", "name"))
    definitions = load_definitions(_latest.definitions if _latest else {})
    tools = load_tools(rows, roles, definitions)
    tools += load_skills(tools)
    role_grants, member_grants = _grants(roles, slugs)
    tokens, controls = _tokens(), models.Controls.objects.get()
    by_slug, credentials = {row.slug: row for row in rows}, defaultdict[int, dict[str, str]](dict)
    for own in models.Credential.objects.all():
        credentials[own.member_id][own.name] = own.reveal()

    accounts: dict[tuple[str, int | None], int] = {
        (slugs[server] or "", member): pk
        for server, member, pk in models.Account.objects.values_list("server", "member", "pk")
    }
    has = defaultdict[int | None, set[str]](set, {member: set(values) for member, values in credentials.items()})
    for slug, member in accounts:
        has[member].add(account_at(slug))
    members = _members(roles, member_grants, has)
    files = models.Secret.objects.filter(source=models.Secret.Source.FILE).values_list("name", flat=True)

    @lru_cache(maxsize=4096)
    def for_member(slug: str, member_id: int | None) -> tuple[Endpoint, Masker]:
        values = values_for(by_slug[slug], secrets, credentials.get(member_id or 0, {}))
        return endpoint_of(by_slug[slug], values), result_masker_of(by_slug[slug], values)

    return Snapshot(
        credentials=dict(credentials),
        accounts=accounts,
        from_files={name: secrets.get(name) for name in files},
        own=for_member,
        version=version,
        tools=tools,
        members=members,
        tokens={token.id: token for token in tokens.values()},
        grants=role_grants,
        approvers=[
            policy.Approver(roles[row.role_id], slugs[row.server_id], Patterns(row.tools))
            for row in models.Approver.objects.all()
        ],
        pins=dict(models.Role.objects.filter(search=True).values_list("name", "pinned")),
        terms={Grade(row.grade): row.terms for row in models.GradeTerms.objects.all()},
        stopped=controls.stopped,
        is_restored=controls.is_restored,
        max_pending=controls.max_pending,
        tools_by_id={tool.id: tool for tool in tools},
        tokens_by_hash=tokens,
        endpoints={row.slug: endpoint_of(row, values_for(row, secrets, {})) for row in rows},
        maskers={row.slug: result_masker_of(row, secrets) for row in rows},
        masker=Masker(secrets.values()),
        definitions=definitions,
    )


def _grants(
    roles: Mapping[int, str], slugs: Mapping[int | None, str | None]
) -> tuple[dict[str, list[policy.Grant]], dict[int | None, list[policy.Grant]]]:
    by_role: dict[str, list[policy.Grant]] = {name: [] for name in roles.values()}
    by_member: dict[int | None, list[policy.Grant]] = defaultdict(list)
    for row in models.Grant.objects.order_by("pk"):
        role = roles[row.role_id] if row.role_id else None
        grant = policy.Grant(
            id=row.pk,
            role=role,
            server=SKILLS if row.skills else slugs[row.server_id],
            up_to=Grade(row.up_to) if row.up_to else None,
            names={section: Patterns(names) for section, names in row.names.items()},
            deny=row.deny,
            approvals=row.approvals,
            expires=_until(row.expires_at),
        )
        (by_role[role] if role else by_member[row.member_id]).append(grant)
    return by_role, by_member


def _members(
    roles: Mapping[int, str], grants: Mapping[int | None, list[policy.Grant]], has: Mapping[int | None, set[str]]
) -> dict[int, policy.Member]:
    held: dict[int, dict[str, float]] = defaultdict(dict)
    for member, role, expires_at in models.Membership.objects.values_list("member", "role", "expires_at"):
        held[member][roles[role]] = _until(expires_at)
    person, users = models.User.Kind.PERSON, models.User.objects
    return {
        pk: policy.Member(
            pk,
            name,
            active,
            kind == person,
            held.get(pk, {}),
            grants.get(pk, ()),
            stopped,
            _until(vouched),
            frozenset(has.get(pk, ())),
        )
        for pk, name, active, kind, stopped, vouched in users.values_list(
            "pk", "username", "is_active", "kind", "stopped", "vouched_until"
        )
    }


def _tokens() -> dict[str, policy.Token]:
    return {
        row.hash: policy.Token(
            id=row.pk,
            member_id=row.member_id,
            label=str(row),
            is_host=row.is_host,
            revoked=row.revoked_at is not None,
            expires=_until(row.expires_at),
            roles=frozenset(row.roles),
            servers=frozenset(row.servers),
            tools=Patterns(row.tools),
            wait_seconds=row.wait_seconds,
            pins=row.pinned if row.search else None,
        )
        for row in models.Token.objects.all()
    }
