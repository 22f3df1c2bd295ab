"""Signing a member's machine in, giving it a local server's definition, and hearing what that server offers."""

from dataclasses import replace as replaced

from django.core import signing
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils.translation import gettext as _

from mcpcenter.actions import tokens, tools
from mcpcenter.actions.changes import about, record
from mcpcenter.models import Server, Token, User
from mcpcenter.models.base import is_storable
from mcpcenter.models.tokens import hash_of
from mcpcenter.policy.definition import Definition
from mcpcenter.policy.intake import admit
from mcpcenter.policy.words import Json, Kind
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.credentials import own_values
from mcpcenter.queries.endpoints import endpoint_of
from mcpcenter.upstream.catalog import LONGEST_NAME

CODE_SECONDS = 120
SALT = "client-login"


def code_for(challenge: str, machine: str, *, by: Actor) -> str:
    """It passes through the browser, and is of use only to the program that made the challenge."""
    assert by.member
    return signing.dumps([by.member.pk, by.member.session_salt, challenge, machine], salt=SALT)


def redeem(code: str, verifier: str, *, by: Actor) -> str:
    try:
        member_id, session_salt, challenge, machine = signing.loads(code, salt=SALT, max_age=CODE_SECONDS)
        member = User.objects.get(pk=member_id, session_salt=session_salt)
    except (signing.BadSignature, User.DoesNotExist):
        member = None
    if member is None or hash_of(verifier) != challenge:
        raise PermissionDenied(_("This sign-in has expired. Start it again."))
    return tokens.issue(Token(member=member, kind=Token.Kind.CLIENT, name=machine), by=replaced(by, user=member))


def hand_out(server: Server, *, by: Actor) -> Json:
    """Filled in with the member's own credentials. The center's shared secrets are never looked at."""
    assert by.user
    endpoint = endpoint_of(server, own_values(server, by.user))
    if endpoint.missing_secret:
        text = _("Store your own %(names)s in the console, under My credentials, and start the host again.")
        raise ValidationError(text % {"names": endpoint.missing_secret})
    record("server.handed_out", by=by, **about(server), credentials=sorted(server.secret_names))
    return {key: getattr(endpoint, key) for key in ("transport", "url", "headers", "command", "env", "timeout")}


def report(server: Server, tools_offered: list[Json], replace: bool, *, by: Actor) -> list[str]:
    """Only a reviewer's machine says what the server is, and after the first time only when asked to."""
    assert by.user
    named = (tool for tool in tools_offered if is_storable(tool.get("name")))
    offered = {(Kind.TOOL, tool["name"]): tool for tool in named if 0 < len(tool["name"]) <= LONGEST_NAME}
    catalog = admit(offered, own_values(server, by.user).values())
    is_reviewer = by.user.is_admin or by.user.pk == server.owner_id
    if replace and not is_reviewer:
        raise PermissionDenied(_("Only the server's owner or an administrator may do this."))
    if replace or (is_reviewer and server.first_discovered_at is None):
        tools.take_catalog(server, catalog, by=by)
    else:
        tools.propose(server, catalog, by=by)
    reviewed = server.tools.filter(kind=Kind.TOOL).exclude(reviewed=None).select_related("reviewed")
    return [
        tool.name for tool in reviewed if tool.shown.shape != Definition(catalog.get((Kind.TOOL, tool.name), {})).shape
    ]
