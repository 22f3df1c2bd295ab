"""Signing a member's machine in, giving it a local server's definition, and hearing what that server offers."""

from dataclasses import replace as replaced

from django.core import signing
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils.translation import gettext as _

from mcpcenter.actions.changes import build_subject_fields, record_event
from mcpcenter.actions.people import tokens
from mcpcenter.actions.servers import tool_review
from mcpcenter.models import Server, Token, User
from mcpcenter.models.base import is_storable
from mcpcenter.models.tokens import hash_token
from mcpcenter.policy.masks.tool_definitions import sanitize_catalog
from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.credentials.member_credentials import reveal_member_values
from mcpcenter.queries.servers.endpoints import build_endpoint
from mcpcenter.upstream.catalog import MAX_NAME_LENGTH

CODE_LIFETIME_SECONDS = 120
SALT = "client-login"


def create_sign_in_code(challenge: str, machine: str, *, by: Actor) -> str:
    """It passes through the browser, and is of use only to the program that made the challenge."""
    assert by.member
    return signing.dumps([by.member.pk, by.member.session_salt, challenge, machine], salt=SALT)


def redeem_sign_in_code(code: str, verifier: str, *, by: Actor) -> str:
    try:
        member_id, session_salt, challenge, machine = signing.loads(code, salt=SALT, max_age=CODE_LIFETIME_SECONDS)
        member = User.objects.get(pk=member_id, session_salt=session_salt)
    except (signing.BadSignature, User.DoesNotExist):
        member = None
    if member is None or hash_token(verifier) != challenge:
        raise PermissionDenied(_("This sign-in has expired. Start it again."))
    return tokens.issue_token(Token(member=member, kind=Token.Kind.CLIENT, name=machine), by=replaced(by, user=member))


def hand_out_definition(server: Server, *, by: Actor) -> Json:
    """Filled in with the member's own credentials. The center's shared secrets are never looked at."""
    assert by.user
    endpoint = build_endpoint(server, reveal_member_values(server, by.user))
    if endpoint.missing_secret:
        text = _("Store your own %(names)s in the console, under My credentials, and start the host again.")
        raise ValidationError(text % {"names": endpoint.missing_secret})
    record_event("server.handed_out", by=by, **build_subject_fields(server), credentials=sorted(server.secret_names))
    return {key: getattr(endpoint, key) for key in ("transport", "url", "headers", "command", "env", "timeout")}


def report_tools(server: Server, tools_offered: list[Json], replace: bool, *, by: Actor) -> list[str]:
    """Only a reviewer's machine says what the server is, and after the first time only when asked to."""
    assert by.user
    named = (tool for tool in tools_offered if is_storable(tool.get("name")))
    offered = {(ToolKind.TOOL, tool["name"]): tool for tool in named if 0 < len(tool["name"]) <= MAX_NAME_LENGTH}
    catalog = sanitize_catalog(offered, reveal_member_values(server, by.user).values())
    is_reviewer = by.user.is_admin or by.user.pk == server.owner_id
    if replace and not is_reviewer:
        raise PermissionDenied(_("Only the server's owner or an administrator may do this."))
    if replace or (is_reviewer and server.first_discovered_at is None):
        tool_review.store_catalog(server, catalog, by=by)
    else:
        tool_review.propose_tools(server, catalog, by=by)
    reviewed = server.tools.filter(kind=ToolKind.TOOL).exclude(reviewed=None).select_related("reviewed")
    return [
        tool.name
        for tool in reviewed
        if tool.shown.structure_fingerprint
        != Definition(catalog.get((ToolKind.TOOL, tool.name), {})).structure_fingerprint
    ]
