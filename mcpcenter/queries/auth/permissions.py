"""Who may see and do what, for every door."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.core.exceptions import PermissionDenied
from django.db.models import Exists, Model, OuterRef, Q, QuerySet
from django.utils.translation import gettext as _

from audit.models import Event
from mcpcenter.models import (
    Account,
    Approval,
    Approver,
    Call,
    Change,
    Check,
    Controls,
    Credential,
    Delivery,
    GradeTerms,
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
from mcpcenter.models.providers import Identity
from mcpcenter.policy.approvers import can_approve_as, find_approving_roles
from mcpcenter.policy.decide import list_usable_tools
from mcpcenter.policy.decision import Caller
from mcpcenter.queries.auth.actor import Actor, Interface
from mcpcenter.queries.auth.reviewers import is_eligible_reviewer
from mcpcenter.queries.auth.stopped_members import require_not_stopped
from mcpcenter.queries.auth.token_makers import require_maker_can_admit, require_maker_not_stopped
from mcpcenter.queries.policy_snapshot import snapshot
from mcpcenter.queries.servers.reused_names import build_server_events_filter, is_server_event
from mcpcenter.queries.skills import list_skill_ids_on_servers

M = TypeVar("M", bound=Model)
OWNER_EDITABLE_FIELDS = frozenset({"title", "description", "docs", "timeout"})


def _usable(user: User) -> list[int]:
    return [
        tool.id
        for tool, _decision in list_usable_tools(snapshot.get_snapshot(), Caller(user.pk), snapshot.build_facts())
    ]


def _approvable(user: User) -> list[int]:
    """The tools, among those ever asked for, whose calls this user approves."""
    policy, facts = snapshot.get_snapshot(), snapshot.build_facts()
    member = policy.members[user.pk]
    if not can_approve_as(member, frozenset(approver.role for approver in policy.approvers), facts):
        return []
    asked = Tool.objects.filter(Exists(Approval.objects.filter(tool=OuterRef("pk")))).values_list("pk", flat=True)
    tools = filter(None, map(policy.tools_by_id.get, asked))
    return [tool.id for tool in tools if can_approve_as(member, find_approving_roles(policy, tool), facts)]


def list_current_roles(user: User) -> list[str]:
    now = snapshot.build_facts().now
    return [role for role, until in snapshot.get_snapshot().members[user.pk].roles.items() if now < until]


def _own_skills(user: User) -> list[int]:
    return list_skill_ids_on_servers(user.servers.values_list("slug", flat=True))


def _own_events(user: User) -> Q:
    return Q(actor_id=user.pk) | build_server_events_filter(user.servers.all())


# What an ordinary member sees of each table. Administrators and auditors see all.
MEMBER_VISIBILITY: dict[type[Model], Callable[[User], Q]] = {
    User: lambda user: Q(pk=user.pk) | Q(owner=user),
    Token: lambda user: Q(member=user) | Q(member__owner=user),
    Server: lambda user: Q(owner=user) | Q(pk__in=Tool.objects.filter(pk__in=_usable(user)).values("server")),
    Tool: lambda user: Q(server__owner=user) | Q(pk__in=_usable(user)),
    Role: lambda user: Q(name__in=list_current_roles(user)),
    Membership: lambda user: Q(member=user),
    Grant: lambda user: Q(member=user) | Q(role__name__in=list_current_roles(user)),
    Approver: lambda user: Q(role__name__in=list_current_roles(user)),
    Rule: lambda user: Q(server__owner=user),
    Skill: lambda user: Q(pk__in=_own_skills(user)),
    Check: lambda user: Q(skill__in=_own_skills(user)),
    Approval: lambda user: Q() if user.relays else Q(requester=user) | Q(tool__in=_approvable(user)),
    Event: _own_events,
    Call: _own_events,
    Change: _own_events,
    Session: lambda user: Q(actor_id=user.pk),
}


def select_visible(actor: Actor, model: type[M]) -> QuerySet[M]:
    rows = model._default_manager.all()
    if actor.sees_all:
        return rows
    return (
        rows.filter(MEMBER_VISIBILITY[model](actor.member))
        if actor.member and model in MEMBER_VISIBILITY
        else rows.none()
    )


def _owns(actor: Actor, server: Server) -> bool:
    return actor.member is not None and server.owner_id == actor.member.pk


def _manages(actor: Actor, server: Server) -> bool:
    return actor.is_admin or _owns(actor, server)


def _makes_token(actor: Actor, token: Token | None) -> bool:
    if token and token.parent:
        return token.parent == actor.token and token.member == actor.user and token.is_host
    if token is None or token.member == actor.user:
        return actor.member is not None
    # A person's token is theirs to make, or an administrator could quietly approve in their name.
    return actor.is_admin and (actor.user is None or token.member.kind == User.Kind.SERVICE)


def _reviews(actor: Actor, approval: Approval, policy: snapshot.CenterSnapshot | None = None) -> bool:
    # An agent may get hold of its member's API token, but not of their browser.
    if actor.member is None or (_asked(actor, approval) and actor.interface is not Interface.CONSOLE):
        return False
    return is_eligible_reviewer(actor.member, approval, policy or snapshot.get_snapshot())


def _asked(actor: Actor, approval: Approval) -> bool:
    return actor.member is not None and actor.member.pk == approval.requester_id


def _runs_here(approval: Approval) -> bool:
    return approval.ticket_id is not None and not (approval.tool and approval.tool.server.local)


def _nobody(actor: Actor, row: Any) -> bool:
    return False


# Whatever is not listed is for administrators.
PERMISSIONS: dict[tuple[type[Model], str], Callable[[Actor, Any], bool]] = {
    (Server, "change"): lambda actor, server: _manages(actor, server) if server else actor.is_admin,
    (Server, "inspect"): lambda actor, server: actor.sees_all or _owns(actor, server),
    (Server, "measure"): lambda actor, server: actor.sees_all,
    (Server, "review"): _manages,
    (Server, "discover"): _manages,
    (Tool, "add"): _nobody,
    (Tool, "change"): lambda actor, tool: _manages(actor, tool.server) if tool else actor.is_admin,
    (Tool, "inspect"): lambda actor, tool: actor.sees_all or _owns(actor, tool.server),
    (User, "explain"): lambda actor, user: actor.sees_all or user == actor.member,
    (Call, "read_result"): lambda actor, call: (
        actor.sees_all or is_server_event(call, actor.member.servers.all()) if actor.member else False
    ),
    (Check, "run"): lambda actor, check: (
        actor.is_admin or (actor.member is not None and check.skill_id in _own_skills(actor.member))
    ),
    (Role, "inspect"): lambda actor, role: actor.sees_all,
    **{(Credential, verb): lambda actor, row: row.member == actor.member for verb in ("add", "change")},
    (Account, "add"): lambda actor, row: row.member == actor.member if row.member else actor.is_admin,
    **{(Identity, verb): lambda actor, row: actor.interface is Interface.CENTER for verb in ("add", "change")},
    (Token, "add"): _makes_token,
    (Token, "change"): _nobody,
    (Token, "delete"): _nobody,
    (Token, "revoke"): lambda actor, token: (
        actor.is_admin or actor.member in filter(None, (token.member, token.member.owner))
    ),
    (Approval, "review"): _reviews,
    (Approval, "ask"): lambda actor, approval: actor.member is not None,
    (Approval, "relay"): lambda actor, approval: bool(actor.member and actor.member.relays),
    (Approval, "run"): lambda actor, approval: _asked(actor, approval) and _runs_here(approval),
    (Approval, "amend"): _asked,
    (Approval, "withdraw"): _asked,
    **{
        (model, verb): _nobody
        for model in (Event, Call, Change, Session, Approval, Delivery)
        for verb in ("add", "change", "delete")
    },
    **{(model, verb): _nobody for model in (Controls, GradeTerms) for verb in ("add", "delete")},
}


def has_permission(actor: Actor, verb: str, subject: Model | type[Model]) -> bool:
    """Given a table in place of a row: whether the actor may do this to rows in general."""
    model, row = (subject, None) if isinstance(subject, type) else (type(subject), subject)
    if verb == "list":
        return actor.sees_all or (actor.member is not None and model in MEMBER_VISIBILITY)
    right = PERMISSIONS.get((model, verb))
    return right(actor, row) if right else actor.is_admin


def can_review_now(actor: Actor, approval: Approval, policy: snapshot.CenterSnapshot | None = None) -> bool:
    has_reviewed = any(actor.user and review.reviewer_id == actor.user.pk for review in approval.reviews.all())
    return approval.is_open and not has_reviewed and _reviews(actor, approval, policy)


def can_set_field(actor: Actor, row: Model, field: str) -> bool:
    """Whoever sets a command has a shell here, and whoever sets an address can send secrets to it."""
    if actor.is_admin:
        return True
    if isinstance(row, Tool):
        return field != "secret_arguments"  # It takes something out of the log.
    return not isinstance(row, Server) or field in OWNER_EDITABLE_FIELDS


def require_permission(actor: Actor, verb: str, subject: Model | type[Model]) -> None:
    require_not_stopped(actor)
    require_maker_not_stopped(actor.token)
    if not has_permission(actor, verb, subject):
        raise PermissionDenied(_("You may not do this."))
    if isinstance(subject, User) and verb in ("add", "invite"):
        require_maker_can_admit(actor.token, subject)
