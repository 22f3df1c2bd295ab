"""This module loads the members, roles and tokens of a snapshot.

Each loader takes the ids of the rows to load, or None for all, and `roles` maps role ids to names.
"""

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
    """These are one member's own secret values and OAuth accounts, decrypted for use in calls."""

    values: dict[str, str] = field(default_factory=dict)
    accounts: dict[int, int] = field(default_factory=dict)  # The account's id, by the server's id.
    # By slug, what was built from these values, and the version of the server that it was built for.
    connection_cache: dict[str, tuple[LoadedServer, Endpoint, Masker]] = field(default_factory=dict)


def _to_expiry_timestamp(moment: datetime | None) -> float:
    return moment.timestamp() if moment else inf


def _build_name_matchers(row: models.Grant) -> dict[str, ToolNameMatcher]:
    """Return a matcher for each section in which the grant names something."""
    matchers = {section: row.build_tool_names(section) for section in row.names}
    denied_skills = [name for text in row.tools for name in split_names(text) if row.denies_as_skill(name)]
    if denied_skills:
        matchers["skills"] = ToolNameMatcher(dict.fromkeys(denied_skills, EXPOSED_NAME))
    return matchers


def _iter_grants(rows: QuerySet[models.Grant], roles: Mapping[int, str]) -> Iterator[tuple[models.Grant, policy.Grant]]:
    for row in rows.annotate(slug=F("server__slug")).order_by("pk"):
        grant = policy.Grant(
            id=row.pk,
            role=roles.get(row.role_id or 0),
            server=SKILLS_SERVER if row.skills else row.slug,
            up_to=Grade(row.up_to) if row.up_to else None,
            names=_build_name_matchers(row),
            deny=row.deny,
            approvals=row.approvals,
            expires=_to_expiry_timestamp(row.expires_at),
        )
        yield row, grant


def load_roles(
    ids: set[int] | None, roles: Mapping[int, str]
) -> tuple[dict[str, list[policy.Grant]], list[policy.Approver]]:
    """Return the roles' grants by role name, and the roles' rights to approve."""
    grants: dict[str, list[policy.Grant]] = {name: [] for key, name in roles.items() if ids is None or key in ids}
    for _row, grant in _iter_grants(select_by_ids(models.Grant, "role", ids).exclude(role=None), roles):
        grants[grant.role or ""].append(grant)
    approving = select_by_ids(models.Approver, "role", ids).annotate(slug=F("server__slug"))
    return grants, [policy.Approver(roles[row.role_id], row.slug, row.build_tool_names("tools")) for row in approving]


def load_members(
    ids: set[int] | None, roles: Mapping[int, str]
) -> tuple[dict[int, policy.Member], dict[int, MemberCredentials]]:
    """Return the members by id, and the credentials of those who have given any."""
    role_expiries = defaultdict[int, dict[str, float]](dict)
    memberships = select_by_ids(models.Membership, "member", ids).values_list("member", "role", "expires_at")
    for member_id, role_id, expires_at in memberships:
        role_expiries[member_id][roles[role_id]] = _to_expiry_timestamp(expires_at)
    grants = defaultdict[int | None, list[policy.Grant]](list)
    for row, grant in _iter_grants(select_by_ids(models.Grant, "member", ids).exclude(member=None), roles):
        grants[row.member_id].append(grant)
    credentials = _load_credentials(ids)
    users = select_by_ids(models.User, "pk", ids).values_list(
        "pk", "username", "is_active", "kind", "stopped", "vouched_until", "language"
    )
    members = {
        pk: policy.Member(
            id=pk,
            name=username,
            active=is_active,
            is_person=kind == "person",
            roles=role_expiries.get(pk, {}),
            grants=grants.get(pk, ()),
            stopped=stopped,
            vouched_until=_to_expiry_timestamp(vouched_until),
            credential_names=_list_credential_names(credentials.get(pk)),
            language=language,
        )
        for pk, username, is_active, kind, stopped, vouched_until, language in users
    }
    return members, credentials


def _load_credentials(ids: set[int] | None) -> dict[int, MemberCredentials]:
    by_member = defaultdict[int, MemberCredentials](MemberCredentials)
    for credential in select_by_ids(models.Credential, "member", ids):
        by_member[credential.member_id].values[credential.name] = credential.reveal()
    accounts = select_by_ids(models.Account, "member", ids).exclude(member=None)
    for member_id, server_id, account_id in accounts.values_list("member", "server", "pk"):
        by_member[member_id].accounts[server_id] = account_id
    return dict(by_member)


def _list_credential_names(credentials: MemberCredentials | None) -> frozenset[str]:
    if credentials is None:
        return frozenset()
    return frozenset([*credentials.values, *map(format_account_key, credentials.accounts)])


def load_tokens(ids: set[int] | None) -> dict[int, policy.Token]:
    return {
        row.pk: policy.Token(
            id=row.pk,
            member_id=row.member_id,
            hash=row.hash,
            label=str(row),
            is_host=row.is_host,
            revoked=row.revoked_at is not None,
            expires=_to_expiry_timestamp(row.expires_at),
            roles=frozenset(row.roles),
            servers=frozenset(row.servers),
            tools=row.build_tool_names("tools"),
            wait_seconds=row.wait_seconds,
            pins=row.pinned if row.search else None,
        )
        for row in select_by_ids(models.Token, "pk", ids)
    }
