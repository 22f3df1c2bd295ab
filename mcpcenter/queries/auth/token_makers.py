"""This module limits a service account's token by the state of the person who made it, who may have kept a copy."""

from django.core.exceptions import PermissionDenied
from django.utils.translation import gettext as _

from audit.log import get_uncommitted_parts
from mcpcenter.models import Token, User
from mcpcenter.models.users import TokenMaker


def find_token_maker(token: Token | None) -> TokenMaker | None:
    """Return who made a service account's API or client token. Other tokens, and a command's, have no such limits."""
    if token is None or token.is_host or token.member.kind != User.Kind.SERVICE:
        return None
    return TokenMaker.objects.filter(token=token).select_related("person").first()


def require_maker_not_stopped(token: Token | None) -> None:
    """Raise PermissionDenied if the person who made the token is stopped."""
    maker = find_token_maker(token)
    if maker is None or maker.person is None or not maker.person.stopped:
        return
    if maker.person.policy_part in get_uncommitted_parts():
        return  # The token passed this check earlier in the transaction, and must be able to finish stopping its maker.
    text = _("This token was made by %(user)s, who is stopped. Lift the stop, or use a token that someone else made.")
    raise PermissionDenied(text % {"user": maker.person})


def require_maker_can_admit(token: Token | None, user: User) -> None:
    """Raise PermissionDenied if letting `user` in would give the token's maker a way back to powers that they lost."""
    maker = find_token_maker(token)
    if maker is None or (maker.person and maker.person.can_administer):
        return
    if user.is_admin or user == maker.person:
        text = _(
            "Whoever made this token is no longer an administrator, so it cannot give %(user)s powers or a sign-in "
            "link. Ask an administrator to do this, or to make a new token."
        )
        raise PermissionDenied(text % {"user": user})
