"""Making and revoking tokens."""

from collections.abc import Collection

from django.core.exceptions import ValidationError
from django.utils.timezone import now
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions import approvals
from mcpcenter.actions.changes import recorded_change
from mcpcenter.actions.rows import write
from mcpcenter.models import Approval, Token, User
from mcpcenter.models.tokens import hash_of
from mcpcenter.models.users import TokenMaker
from mcpcenter.policy.decision import Code
from mcpcenter.policy.masking import TOKEN_PREFIX, new_token
from mcpcenter.queries.access import require
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.makers import maker_of
from mcpcenter.queries.names import usable_tool_ids


def issue(token: Token, *, by: Actor, hint: str = "") -> str:
    """Returns the token's text, which is kept nowhere."""
    text = new_token()
    token.hash, token.hint = hash_of(text), hint or text[: len(TOKEN_PREFIX) + 4]
    with recording():
        if not User.objects.filter(pk=token.member_id, is_active=True).exists():
            raise ValidationError(_("%(user)s is deactivated.") % {"user": token.member})
        if token.parent and Token.objects.get(pk=token.parent.pk).revoked_at:
            raise ValidationError(_("The token was revoked. Make a new one in the console."))
        if token.named_fields:
            token.usable_tools = usable_tool_ids(token.member_id)
        write(token, by=by)
        note_maker(token, by=by)
    return text


def note_maker(token: Token, *, by: Actor) -> None:
    """Store who made a service account's token. One that is made with another such token has the same maker."""
    if token.member.kind != User.Kind.SERVICE:
        return
    if by.user and by.user.kind == User.Kind.PERSON:
        TokenMaker.objects.create(token=token, person=by.user)
    elif inherited := maker_of(by.token):
        TokenMaker.objects.create(token=token, person=inherited.person)


def revoke(token: Token, *, by: Actor) -> None:
    with recording():
        require(by, "revoke", token)
        end(token, by=by)


def end(token: Token, *, by: Actor) -> None:
    """Revoke the token and those that it made, without asking whether the actor may."""
    with recording():
        if Token.objects.filter(pk=token.pk, revoked_at=None).exists():
            with recorded_change("revoked", token, by=by):
                token.revoked_at = now()
            approvals.end_all(Approval.objects.filter(ticket__token=token), Code.WITHDRAWN, by=by)
            for made in token.made.all():
                end(made, by=by)


def end_made_by(person: User, *, by: Actor) -> None:
    """Revoke the API and client tokens that this person made for service accounts."""
    for token in Token.objects.filter(maker__person=person, revoked_at=None).exclude(kind=Token.Kind.HOST):
        end(token, by=by)


def note_use(token_ids: Collection[int]) -> None:
    """Bookkeeping, not a change: the calls themselves are in the log."""
    Token.objects.filter(pk__in=token_ids).update(last_used_at=now())
