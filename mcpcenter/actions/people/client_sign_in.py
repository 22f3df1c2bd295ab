"""This module signs in the client on a member's machine, with a code that passes through their browser."""

from dataclasses import replace

from django.core import signing
from django.core.exceptions import PermissionDenied
from django.utils.translation import gettext as _

from mcpcenter.actions.people import tokens
from mcpcenter.models import Token, User
from mcpcenter.models.tokens import hash_token
from mcpcenter.queries.auth.actor import Actor

CODE_LIFETIME_SECONDS = 120
SALT = "client-login"


def create_sign_in_code(challenge: str, machine: str, *, by: Actor) -> str:
    """Return a signed code for the actor. It is of use only to the program that made the challenge."""
    assert by.member
    return signing.dumps([by.member.pk, by.member.session_salt, challenge, machine], salt=SALT)


def redeem_sign_in_code(code: str, verifier: str, *, by: Actor) -> str:
    """Return the text of a new client token, if the code is valid and the verifier hashes to its challenge."""
    try:
        member_id, session_salt, challenge, machine = signing.loads(code, salt=SALT, max_age=CODE_LIFETIME_SECONDS)
        member = User.objects.get(pk=member_id, session_salt=session_salt)
    except (signing.BadSignature, User.DoesNotExist):
        member = None
    if member is None or hash_token(verifier) != challenge:
        raise PermissionDenied(_("This sign-in has expired. Start it again."))
    token = Token(member=member, kind=Token.Kind.CLIENT, name=machine)
    return tokens.issue_token(token, by=replace(by, user=member))
