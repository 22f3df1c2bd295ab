"""This module decides which rows of each table an actor may see, for every interface."""

from collections.abc import Callable
from typing import TypeVar

from django.db.models import Exists, Model, OuterRef, Q, QuerySet

from audit.models import Event
from mcpcenter.models import (
    Approval,
    Approver,
    Call,
    Change,
    Check,
    Grant,
    Membership,
    Role,
    Rule,
    Server,
    Session,
    Skill,
    Token,
    Tool,
    User,
)
from mcpcenter.policy.approvers import can_approve_as, find_approving_roles
from mcpcenter.policy.decide import list_usable_tools
from mcpcenter.policy.decision import Caller
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.policy_snapshot.snapshot import build_facts, get_snapshot
from mcpcenter.queries.servers.reused_names import build_server_events_filter
from mcpcenter.queries.skills import list_skill_ids_on_servers

M = TypeVar("M", bound=Model)


def list_usable_tool_ids(member_id: int) -> list[int]:
    """Return the ids of the tools that the member may call, with or without approval."""
    usable = list_usable_tools(get_snapshot(), Caller(member_id), build_facts())
    return [tool.id for tool, _decision in usable]


def list_current_roles(user: User) -> list[str]:
    """Return the names of the roles in which the user's membership has not expired."""
    now = build_facts().now
    expiries = get_snapshot().members[user.pk].roles
    return [role for role, expires in expiries.items() if now < expires]


def list_owned_skill_ids(user: User) -> list[int]:
    """Return the ids of the skills that have a step on a server that the user owns."""
    return list_skill_ids_on_servers(user.servers.values_list("slug", flat=True))


def _list_approvable_tool_ids(user: User) -> list[int]:
    """Return the ids of the tools whose calls this user approves, among those that any request has named."""
    policy = get_snapshot()
    facts = build_facts()
    member = policy.members[user.pk]
    all_approving_roles = frozenset(approver.role for approver in policy.approvers)
    if not can_approve_as(member, all_approving_roles, facts):
        return []
    requested = Tool.objects.filter(Exists(Approval.objects.filter(tool=OuterRef("pk"))))
    tools = filter(None, map(policy.tools_by_id.get, requested.values_list("pk", flat=True)))
    return [tool.id for tool in tools if can_approve_as(member, find_approving_roles(policy, tool), facts)]


def _build_servers_filter(user: User) -> Q:
    usable_tools = Tool.objects.filter(pk__in=list_usable_tool_ids(user.pk))
    return Q(owner=user) | Q(pk__in=usable_tools.values("server"))


def _build_approvals_filter(user: User) -> Q:
    if user.relays:
        return Q()
    return Q(requester=user) | Q(tool__in=_list_approvable_tool_ids(user))


def _build_events_filter(user: User) -> Q:
    return Q(actor_id=user.pk) | build_server_events_filter(user.servers.all())


# What an ordinary member sees of each table. They see nothing of a table that is not here.
MEMBER_VISIBILITY: dict[type[Model], Callable[[User], Q]] = {
    User: lambda user: Q(pk=user.pk) | Q(owner=user),
    Token: lambda user: Q(member=user) | Q(member__owner=user),
    Server: _build_servers_filter,
    Tool: lambda user: Q(server__owner=user) | Q(pk__in=list_usable_tool_ids(user.pk)),
    Role: lambda user: Q(name__in=list_current_roles(user)),
    Membership: lambda user: Q(member=user),
    Grant: lambda user: Q(member=user) | Q(role__name__in=list_current_roles(user)),
    Approver: lambda user: Q(role__name__in=list_current_roles(user)),
    Rule: lambda user: Q(server__owner=user),
    Skill: lambda user: Q(pk__in=list_owned_skill_ids(user)),
    Check: lambda user: Q(skill__in=list_owned_skill_ids(user)),
    Approval: _build_approvals_filter,
    Event: _build_events_filter,
    Call: _build_events_filter,
    Change: _build_events_filter,
    Session: lambda user: Q(actor_id=user.pk),
}


def select_visible(actor: Actor, model: type[M]) -> QuerySet[M]:
    """Return the rows of a table that the actor may see. Administrators and auditors see all."""
    rows = model._default_manager.all()
    if actor.sees_all:
        return rows
    if actor.member is None or model not in MEMBER_VISIBILITY:
        return rows.none()
    return rows.filter(MEMBER_VISIBILITY[model](actor.member))
