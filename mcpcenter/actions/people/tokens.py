"""This module issues and revokes host, client and API tokens."""

from collections.abc import Collection

from django.core.exceptions import ValidationError
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions import approvals
from mcpcenter.actions.change_events import recorded_change
from mcpcenter.actions.read_before_lock import read_ahead
from mcpcenter.actions.row_writes import write_row
from mcpcenter.models import Approval, Token, User
from mcpcenter.models.tokens import hash_token
from mcpcenter.models.users import TokenMaker
from mcpcenter.policy.decision import ReasonCode
from mcpcenter.policy.masks.masker import TOKEN_PREFIX, generate_token
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.auth.token_makers import find_token_maker
from mcpcenter.queries.auth.visibility import list_usable_tool_ids


def issue_token(token: Token, *, by: Actor, hint: str = "") -> str:
    """Save a new token and return its text, of which only a hash is stored."""
    text = generate_token()
    token.hash = hash_token(text)
    token.hint = hint or text[: len(TOKEN_PREFIX) + 4]
    get_usable_tool_ids = None
    if token.filled_name_fields:
        get_usable_tool_ids = read_ahead(lambda: list_usable_tool_ids(token.member_id))
    with log_transaction():
        if not User.objects.filter(pk=token.member_id, is_active=True).exists():
            raise ValidationError(_("%(user)s is deactivated.") % {"user": token.member})
        if token.parent and Token.objects.get(pk=token.parent.pk).revoked_at:
            raise ValidationError(_("The token was revoked. Make a new one in the console."))
        if get_usable_tool_ids:
            token.usable_tool_ids = get_usable_tool_ids()
        write_row(token, by=by)
        store_maker(token, by=by)
    return text


def store_maker(token: Token, *, by: Actor) -> None:
    """Store who made a service account's token. One that is made with another such token has the same maker."""
    if token.member.kind != User.Kind.SERVICE:
        return
    if by.user and by.user.kind == User.Kind.PERSON:
        TokenMaker.objects.create(token=token, person=by.user)
    elif inherited := find_token_maker(by.token):
        TokenMaker.objects.create(token=token, person=inherited.person)


def revoke_token(token: Token, *, by: Actor) -> None:
    with log_transaction():
        require_permission(by, Verb.REVOKE, token)
        revoke_unchecked(token, by=by)


def revoke_unchecked(token: Token, *, by: Actor) -> None:
    """Revoke the token and those that it made, without asking whether the actor may."""
    unrevoked = Token.objects.filter(pk=token.pk, revoked_at=None)
    if not unrevoked.exists():  # A revocation is final, so this answer needs no lock.
        return
    with log_transaction():
        if not unrevoked.exists():
            return
        with recorded_change("revoked", token, by=by):
            token.revoked_at = now()
        approvals.end_approvals(Approval.objects.filter(ticket__token=token), ReasonCode.WITHDRAWN, by=by)
        for child in token.made.all():
            revoke_unchecked(child, by=by)


def revoke_tokens_made_by(person: User, *, by: Actor) -> None:
    """Revoke the API and client tokens that this person made for service accounts."""
    for token in Token.objects.filter(maker__person=person, revoked_at=None).exclude(kind=Token.Kind.HOST):
        revoke_unchecked(token, by=by)


def mark_used(token_ids: Collection[int]) -> None:
    """Set when the tokens were last used. This is not logged, since their calls are."""
    Token.objects.filter(pk__in=token_ids).update(last_used_at=now())
