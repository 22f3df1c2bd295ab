"""This module gives a member's machine the definition of a local server, and stores the tools that it reports."""

from django.core.exceptions import PermissionDenied, ValidationError
from django.utils.translation import gettext as _

from mcpcenter.actions.change_events import build_subject_fields, record_event
from mcpcenter.actions.servers.discovered_tools import propose_tools, store_catalog
from mcpcenter.models import Server
from mcpcenter.models.base import is_storable
from mcpcenter.policy.masks.tool_definitions import sanitize_catalog
from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.types import Catalog, Json, ToolKind
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.credentials.member_credentials import reveal_member_values
from mcpcenter.queries.servers.endpoints import build_endpoint
from mcpcenter.upstream.catalog import MAX_NAME_LENGTH


def hand_out_definition(server: Server, *, by: Actor) -> Json:
    """Return how to reach the server, with the member's own credentials filled in. Shared secrets are never read."""
    assert by.user
    endpoint = build_endpoint(server, reveal_member_values(server, by.user))
    if endpoint.missing_secret:
        text = _("Store your own %(names)s in the console, under My credentials, and start the host again.")
        raise ValidationError(text % {"names": endpoint.missing_secret})
    record_event("server.handed_out", by=by, **build_subject_fields(server), credentials=sorted(server.secret_names))
    return {key: getattr(endpoint, key) for key in ("transport", "url", "headers", "command", "env", "timeout")}


def report_tools(server: Server, tools_offered: list[Json], replace: bool, *, by: Actor) -> list[str]:
    """Store what a member's copy of the server offers, and return the reviewed tools from which that copy differs.

    Only a reviewer's machine sets the server's catalog, and after the first time only with `replace`. Any other report
    can only propose new tools.
    """
    assert by.user
    offered = {(ToolKind.TOOL, tool["name"]): tool for tool in tools_offered if _has_valid_name(tool)}
    catalog = sanitize_catalog(offered, reveal_member_values(server, by.user).values())
    is_reviewer = by.user.is_admin or by.user.pk == server.owner_id
    if replace and not is_reviewer:
        raise PermissionDenied(_("Only the server's owner or an administrator may do this."))
    if replace or (is_reviewer and server.first_discovered_at is None):
        store_catalog(server, catalog, by=by)
    else:
        propose_tools(server, catalog, by=by)
    return _list_differing_tools(server, catalog)


def _has_valid_name(tool: Json) -> bool:
    return is_storable(tool.get("name")) and 0 < len(tool["name"]) <= MAX_NAME_LENGTH


def _list_differing_tools(server: Server, catalog: Catalog) -> list[str]:
    names = []
    for tool in server.tools.filter(kind=ToolKind.TOOL).exclude(reviewed=None).select_related("reviewed"):
        reported = Definition(catalog.get((ToolKind.TOOL, tool.name), {}))
        if reported.structure_fingerprint != tool.shown.structure_fingerprint:
            names.append(tool.name)
    return names
