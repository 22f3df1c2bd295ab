"""Loading the members, roles and tokens of a snapshot: all of them, or those with certain ids."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from math import inf

from django.db.models import F, QuerySet

from mcpcenter import models
from mcpcenter.policy import snapshot as policy
from mcpcenter.policy.masks.masker import Masker
from mcpcenter.policy.skill_expressions import SKILLS_SERVER
from mcpcenter.policy.tools.name_matching import EXPOSED_NAME, ToolNameMatcher, split_names
from mcpcenter.policy.types import Grade
from mcpcenter.queries.policy_snapshot.server_loader import LoadedServer, format_account_key, select_by_ids
from mcpcenter.upstream.endpoint import Endpoint


@dataclass(slots=True)
class MemberCredentials:
    """One member's credentials."""

    values: dict[str, str] = field(default_factory=dict)
    accounts: dict[int, int] = field(default_factory=dict)  # By server.
    connection_cache: dict[str, tuple[LoadedServer, Endpoint, Masker]] = field(default_factory=dict)


def _until(moment: datetime | None) -> float:
    return moment.timestamp() if moment else inf


def _names(row: models.Grant) -> dict[str, ToolNameMatcher]:
    names = {section: row.build_tool_names(section) for section in row.names}
    if skills := [name for text in row.tools for name in split_names(text) if row.denies_as_skill(name)]:
        names["skills"] = ToolNameMatcher(dict.fromkeys(skills, EXPOSED_NAME))
    return names


def _grants(rows: QuerySet[models.Grant], roles: Mapping[int, str]) -> Iterator[tuple[models.Grant, policy.Grant]]:
    for row in rows.annotate(slug=F("server__slug")).order_by("pk"):
        grant = policy.Grant(
            id=row.pk,
            role=roles.get(row.role_id or 0),
            server=SKILLS_SERVER if row.skills else row.slug,
            up_to=Grade(row.up_to) if row.up_to else None,
            names=_names(row),
            deny=row.deny,
            approvals=row.approvals,
            expires=_until(row.expires_at),
        )
        yield row, grant


def load_roles(
    ids: set[int] | None, roles: Mapping[int, str]
) -> tuple[dict[str, list[policy.Grant]], list[policy.Approver]]:
    grants: dict[str, list[policy.Grant]] = {name: [] for key, name in roles.items() if ids is None or key in ids}
    for _row, grant in _grants(select_by_ids(models.Grant, "role", ids).exclude(role=None), roles):
        grants[grant.role or ""].append(grant)
    approving = select_by_ids(models.Approver, "role", ids).annotate(slug=F("server__slug"))
    return grants, [policy.Approver(roles[row.role_id], row.slug, row.build_tool_names("tools")) for row in approving]


def load_members(
    ids: set[int] | None, roles: Mapping[int, str]
) -> tuple[dict[int, policy.Member], dict[int, MemberCredentials]]:
    held, grants = defaultdict[int, dict[str, float]](dict), defaultdict[int | None, list[policy.Grant]](list)
    own = defaultdict[int, MemberCredentials](MemberCredentials)
    for member, role, expires_at in select_by_ids(models.Membership, "member", ids).values_list(
        "member", "role", "expires_at"
    ):
        held[member][roles[role]] = _until(expires_at)
    for row, grant in _grants(select_by_ids(models.Grant, "member", ids).exclude(member=None), roles):
        grants[row.member_id].append(grant)
    for credential in select_by_ids(models.Credential, "member", ids):
        own[credential.member_id].values[credential.name] = credential.reveal()
    for member, server, pk in (
        select_by_ids(models.Account, "member", ids).exclude(member=None).values_list("member", "server", "pk")
    ):
        own[member].accounts[server] = pk
    users = select_by_ids(models.User, "pk", ids).values_list(
        "pk", "username", "is_active", "kind", "stopped", "vouched_until", "language"
    )
    members = {
        pk: policy.Member(
            *(pk, name, active, kind == "person", held.get(pk, {}), grants.get(pk, ()), stopped, _until(vouched)),
            credential_names=frozenset(
                [*own[pk].values, *map(format_account_key, own[pk].accounts)] if pk in own else ()
            ),
            language=language,
        )
        for pk, name, active, kind, stopped, vouched, language in users
    }
    return members, dict(own)


def load_tokens(ids: set[int] | None) -> dict[int, policy.Token]:
    return {
        row.pk: policy.Token(
            id=row.pk,
            member_id=row.member_id,
            hash=row.hash,
            label=str(row),
            is_host=row.is_host,
            revoked=row.revoked_at is not None,
            expires=_until(row.expires_at),
            roles=frozenset(row.roles),
            servers=frozenset(row.servers),
            tools=row.build_tool_names("tools"),
            wait_seconds=row.wait_seconds,
            pins=row.pinned if row.search else None,
        )
        for row in select_by_ids(models.Token, "pk", ids)
    }
