"""This module decides who may do what to a row, for every interface."""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.utils.translation import gettext as _

from audit.models import Event
from mcpcenter.models import (
    Account,
    Approval,
    Approver,
    Call,
    Change,
    Channel,
    Check,
    Controls,
    Credential,
    Delivery,
    Exposure,
    GradeTerms,
    Grant,
    Identity,
    Limit,
    Membership,
    Provider,
    Role,
    Rule,
    Secret,
    Server,
    Session,
    Skill,
    Token,
    Tool,
    User,
)
from mcpcenter.queries.auth.actor import Actor, Interface
from mcpcenter.queries.auth.reviewers import is_eligible_reviewer
from mcpcenter.queries.auth.stopped_members import require_not_stopped
from mcpcenter.queries.auth.token_makers import require_maker_can_admit, require_maker_not_stopped
from mcpcenter.queries.auth.visibility import MEMBER_VISIBILITY, list_owned_skill_ids
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot, get_snapshot
from mcpcenter.queries.servers.reused_names import is_server_event

OWNER_EDITABLE_FIELDS = frozenset({"title", "description", "docs", "timeout"})

# A rule gets the actor and the row, or None if the question is about the table's rows in general.
PermissionRule = Callable[[Actor, Any], bool]


class Verb(Enum):
    """A verb names something that an actor can be permitted to do to a row or a table."""

    LIST = auto()  # List a table. `select_visible` decides which rows are shown.
    ADD = auto()
    CHANGE = auto()
    DELETE = auto()
    INSPECT = auto()  # See the settings of a server or a tool, or the members of a role.
    MEASURE = auto()  # Read the metrics of all servers.
    DISCOVER = auto()  # Connect to a server to list its tools or check it.
    REVIEW = auto()  # Grade a server's tools, or approve or reject a request.
    CONFIRM_NAMES = auto()  # Let tool names take effect that wait for an administrator.
    EXPLAIN = auto()  # Ask how a member's call would be decided.
    INVITE = auto()  # Make a sign-in link, or reset how a user signs in.
    REVOKE = auto()
    READ_RESULT = auto()  # Read the stored result of a call.
    RUN = auto()  # Run a check, or an approved call.
    TEST = auto()  # Send a test message to a channel.
    ASK = auto()  # Request access to a tool or a role.
    RELAY = auto()  # Pass on another person's verdict on a request.
    AMEND = auto()  # Add a note to a request.
    WITHDRAW = auto()


class UndefinedPermissionError(LookupError):
    """The code asked for a permission that `PERMISSIONS` does not define, which is a programming error."""


def _nobody(actor: Actor, row: Any) -> bool:
    return False


def _is_admin(actor: Actor, row: Any) -> bool:
    return actor.is_admin


def _is_admin_or_auditor(actor: Actor, row: Any) -> bool:
    return actor.sees_all


def _is_member(actor: Actor, row: Any) -> bool:
    return actor.member is not None


def _is_center(actor: Actor, row: Any) -> bool:
    return actor.interface is Interface.CENTER


def _owns_server(actor: Actor, server: Server | None) -> bool:
    return server is not None and actor.member is not None and server.owner_id == actor.member.pk


def _can_manage_server(actor: Actor, server: Server | None) -> bool:
    return actor.is_admin or _owns_server(actor, server)


def _can_inspect_server(actor: Actor, server: Server | None) -> bool:
    return actor.sees_all or _owns_server(actor, server)


def _can_manage_tool(actor: Actor, tool: Tool | None) -> bool:
    return _can_manage_server(actor, tool.server if tool else None)


def _can_inspect_tool(actor: Actor, tool: Tool) -> bool:
    return actor.sees_all or _owns_server(actor, tool.server)


def _can_explain(actor: Actor, user: User) -> bool:
    return actor.sees_all or user == actor.member


def _can_read_result(actor: Actor, call: Call) -> bool:
    if actor.member is None:
        return False
    return actor.sees_all or is_server_event(call, actor.member.servers.all())


def _can_run_check(actor: Actor, check: Check) -> bool:
    if actor.is_admin:
        return True
    return actor.member is not None and check.skill_id in list_owned_skill_ids(actor.member)


def _owns_credential(actor: Actor, credential: Credential) -> bool:
    return credential.member == actor.member


def _can_add_account(actor: Actor, account: Account) -> bool:
    return account.member == actor.member if account.member else actor.is_admin


def _can_add_token(actor: Actor, token: Token | None) -> bool:
    if token and token.parent:
        return token.parent == actor.token and token.member == actor.user and token.is_host
    if token is None or token.member == actor.user:
        return actor.member is not None
    # A person's token is theirs to make, or an administrator could quietly approve in their name.
    return actor.is_admin and (actor.user is None or token.member.kind == User.Kind.SERVICE)


def _can_revoke_token(actor: Actor, token: Token) -> bool:
    if actor.is_admin:
        return True
    return actor.member is not None and actor.member in (token.member, token.member.owner)


def _is_requester(actor: Actor, approval: Approval) -> bool:
    return actor.member is not None and actor.member.pk == approval.requester_id


def _can_review_request(actor: Actor, approval: Approval, policy: CenterSnapshot | None = None) -> bool:
    if actor.member is None:
        return False
    # An agent may get hold of its member's API token, but not of their browser.
    if _is_requester(actor, approval) and actor.interface is not Interface.CONSOLE:
        return False
    return is_eligible_reviewer(actor.member, approval, policy or get_snapshot())


def _can_relay_verdicts(actor: Actor, approval: Approval | None) -> bool:
    return actor.member is not None and actor.member.relays


def _can_run_approved_call(actor: Actor, approval: Approval) -> bool:
    if not _is_requester(actor, approval) or approval.ticket_id is None:
        return False
    # Only the member's own client can run a call to a local server.
    return not (approval.tool and approval.tool.server.local)


ADMINS_WRITE: Mapping[Verb, PermissionRule] = {Verb.ADD: _is_admin, Verb.CHANGE: _is_admin, Verb.DELETE: _is_admin}
NOBODY_WRITES: Mapping[Verb, PermissionRule] = {Verb.ADD: _nobody, Verb.CHANGE: _nobody, Verb.DELETE: _nobody}

# There is no default: asking for a table or a verb that is not here raises UndefinedPermissionError.
# The one exception is Verb.LIST, which `MEMBER_VISIBILITY` decides for all of these tables.
PERMISSIONS: Mapping[type[Model], Mapping[Verb, PermissionRule]] = {
    Server: {
        **ADMINS_WRITE,
        Verb.CHANGE: _can_manage_server,
        Verb.INSPECT: _can_inspect_server,
        Verb.MEASURE: _is_admin_or_auditor,
        Verb.REVIEW: _can_manage_server,
        Verb.DISCOVER: _can_manage_server,
    },
    Tool: {
        Verb.ADD: _nobody,
        Verb.CHANGE: _can_manage_tool,
        Verb.DELETE: _is_admin,
        Verb.INSPECT: _can_inspect_tool,
        Verb.CONFIRM_NAMES: _is_admin,
    },
    Skill: ADMINS_WRITE,
    Check: {**ADMINS_WRITE, Verb.RUN: _can_run_check},
    User: {**ADMINS_WRITE, Verb.EXPLAIN: _can_explain, Verb.INVITE: _is_admin},
    Token: {
        **NOBODY_WRITES,
        Verb.ADD: _can_add_token,
        Verb.REVOKE: _can_revoke_token,
        Verb.CONFIRM_NAMES: _is_admin,
    },
    Provider: ADMINS_WRITE,
    Identity: {Verb.ADD: _is_center, Verb.CHANGE: _is_center, Verb.DELETE: _is_admin},
    Role: {**ADMINS_WRITE, Verb.INSPECT: _is_admin_or_auditor},
    Membership: ADMINS_WRITE,
    Grant: {**ADMINS_WRITE, Verb.CONFIRM_NAMES: _is_admin},
    Approver: {**ADMINS_WRITE, Verb.CONFIRM_NAMES: _is_admin},
    Rule: ADMINS_WRITE,
    Limit: ADMINS_WRITE,
    Secret: ADMINS_WRITE,
    Credential: {Verb.ADD: _owns_credential, Verb.CHANGE: _owns_credential, Verb.DELETE: _is_admin},
    Account: {**ADMINS_WRITE, Verb.ADD: _can_add_account},
    Exposure: ADMINS_WRITE,
    Approval: {
        **NOBODY_WRITES,
        Verb.ASK: _is_member,
        Verb.REVIEW: _can_review_request,
        Verb.RELAY: _can_relay_verdicts,
        Verb.RUN: _can_run_approved_call,
        Verb.AMEND: _is_requester,
        Verb.WITHDRAW: _is_requester,
    },
    GradeTerms: {**NOBODY_WRITES, Verb.CHANGE: _is_admin},
    Controls: {**NOBODY_WRITES, Verb.CHANGE: _is_admin},
    Channel: {**ADMINS_WRITE, Verb.TEST: _is_admin},
    Delivery: NOBODY_WRITES,
    Event: NOBODY_WRITES,
    Call: {**NOBODY_WRITES, Verb.READ_RESULT: _can_read_result},
    Change: NOBODY_WRITES,
    Session: NOBODY_WRITES,
}


def has_permission(actor: Actor, verb: Verb, subject: Model | type[Model]) -> bool:
    """Return whether the actor may do this to a row or, given a table, to its rows in general."""
    model = subject._meta.model  # Not `type(subject)`, since a request's user is wrapped in a lazy object.
    if verb is Verb.LIST and model in PERMISSIONS:
        return actor.sees_all or (actor.member is not None and model in MEMBER_VISIBILITY)
    rule = PERMISSIONS.get(model, {}).get(verb)
    if rule is None:
        raise UndefinedPermissionError(f"{model.__name__} has no entry for {verb} in PERMISSIONS. Add one.")
    return rule(actor, None if subject is model else subject)


def require_permission(actor: Actor, verb: Verb, subject: Model | type[Model]) -> None:
    """Raise PermissionDenied if the actor lacks the permission, or if they or their token's maker is stopped."""
    require_not_stopped(actor)
    require_maker_not_stopped(actor.token)
    if not has_permission(actor, verb, subject):
        raise PermissionDenied(_("You may not do this."))
    if isinstance(subject, User) and verb in (Verb.ADD, Verb.INVITE):
        require_maker_can_admit(actor.token, subject)


def can_review_now(actor: Actor, approval: Approval, policy: CenterSnapshot | None = None) -> bool:
    """Return whether the request is still open, and the actor may review it and has not done so yet."""
    has_reviewed = any(actor.user and review.reviewer_id == actor.user.pk for review in approval.reviews.all())
    return approval.is_open and not has_reviewed and _can_review_request(actor, approval, policy)


def can_set_field(actor: Actor, row: Model, field: str) -> bool:
    """Return whether an actor who may change the row may also set this field of it."""
    if actor.is_admin:
        return True
    if isinstance(row, Tool):
        return field != "secret_arguments"  # It takes something out of the log.
    # Whoever sets a server's command has a shell here, and whoever sets its address can send secrets to it.
    return not isinstance(row, Server) or field in OWNER_EDITABLE_FIELDS
