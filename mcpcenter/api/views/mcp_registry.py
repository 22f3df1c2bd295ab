"""This view lists the servers that the caller may use, in the format of the official MCP registry's API."""

from datetime import datetime

from django.conf import settings
from django.db.models import Q
from django.http import Http404
from drf_spectacular.utils import OpenApiParameter
from rest_framework.fields import DateTimeField
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response

from mcpcenter.actions.change_events import format_subject
from mcpcenter.api.authentication import get_actor
from mcpcenter.api.strict_query_view import StrictQueryView, parse_limit
from mcpcenter.models import Change, Server
from mcpcenter.policy.decide import list_usable_tools
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.types import Json
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.policy_snapshot import snapshot

NAMESPACE = "mcpcenter"
SERVER_SCHEMA_URL = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"
AUTHORIZATION_HEADER = {
    "name": "Authorization",
    "value": "Bearer {token}",
    "isSecret": True,
    "variables": {"token": {"description": "A host token of MCP Center", "isRequired": True, "isSecret": True}},
}
DEFAULT_PAGE_SIZE = 100
# A deleted server is one that nobody may use, so `include_deleted` never has any to add.
INCLUDE_DELETED_PARAMETER = OpenApiParameter("include_deleted", bool)
LIST_PARAMETERS = [
    OpenApiParameter("limit", int),
    OpenApiParameter("updated_since", datetime),
    *map(OpenApiParameter, ("cursor", "search", "version")),
]
ACCESS_TABLES = ("grant", "membership", "tool")


class DirectoryView(StrictQueryView):
    """This view lists the servers, or the versions of one, or returns one version. Each has only its latest."""

    permission_classes = [IsAuthenticated]
    schema = None  # The registry's own specification describes it.

    def list_default_parameters(self) -> list[OpenApiParameter]:
        list_parameters = [] if "version" in self.kwargs else LIST_PARAMETERS
        return [*super().list_default_parameters(), INCLUDE_DELETED_PARAMETER, *list_parameters]

    def get(self, request: Request, name: str | None = None, version: str | None = None) -> Response:
        query = request.query_params
        servers = _list_usable_servers(get_actor(request))
        if "updated_since" in query:
            servers = _filter_updated_since(servers, DateTimeField().run_validation(query["updated_since"]))
        entries = list(map(_build_entry, servers))
        if name:
            entries = [entry for entry in entries if entry["server"]["name"] == name]
        wanted_version = version or query.get("version") or "latest"
        if wanted_version != "latest":
            entries = [entry for entry in entries if entry["server"]["version"] == wanted_version]
        if name and not entries:
            raise Http404
        return Response(entries[0] if version else _build_page(entries, request))


def _list_usable_servers(actor: Actor) -> list[Server]:
    assert actor.user
    host_token_id = actor.token.pk if actor.token and actor.token.is_host else None
    caller = Caller(actor.user.pk, host_token_id, is_local=False)
    usable = list_usable_tools(snapshot.get_snapshot(), caller, snapshot.build_facts())
    return list(Server.objects.filter(slug__in={tool.server.slug for tool, _decision in usable}))


def _filter_updated_since(servers: list[Server], since: datetime) -> list[Server]:
    """Return the servers that have changed. After a change of access that is all, as any may be new to the caller."""
    changes = Change.objects.filter(at__gte=since)
    is_access_change = Q(*(Q(subject__startswith=f"{table}:") for table in ACCESS_TABLES), _connector=Q.OR)
    if changes.filter(is_access_change).exists():
        return servers
    changed = set(changes.filter(subject__in=map(format_subject, servers)).values_list("subject", flat=True))
    return [server for server in servers if format_subject(server) in changed]


def _build_entry(server: Server) -> Json:
    """Return a server's entry in the registry. It leads to the center, and says nothing of where the server is."""
    title = (server.title or server.slug)[:100]
    server_json: Json = {
        "$schema": SERVER_SCHEMA_URL,
        "name": f"{NAMESPACE}/{server}",
        "title": title,
        "version": f"1.0.{server.revision}",
        "description": server.description[:100] or title,
    }
    if server.docs:
        server_json["websiteUrl"] = server.docs
    url = f"{settings.PUBLIC_URL}/servers/{server}/mcp"
    server_json["remotes"] = [{"type": "streamable-http", "url": url, "headers": [AUTHORIZATION_HEADER]}]
    status = {"status": "active", "publishedAt": server.first_discovered_at, "isLatest": True}
    return {"server": server_json, "_meta": {"io.modelcontextprotocol.registry/official": status}}


def _build_page(entries: list[Json], request: Request) -> Json:
    """Return the entries that match the search and follow the cursor, which is the last name of the page before."""
    limit = parse_limit(request, DEFAULT_PAGE_SIZE)
    cursor = request.query_params.get("cursor", "")
    search = request.query_params.get("search", "").lower()
    entries_by_name = {entry["server"]["name"]: entry for entry in entries}
    remaining_names = sorted(name for name in entries_by_name if name > cursor and search in name)
    page_names = remaining_names[:limit]
    metadata: Json = {"count": len(page_names)}
    if len(remaining_names) > limit:
        metadata["nextCursor"] = page_names[-1]
    return {"servers": [entries_by_name[name] for name in page_names], "metadata": metadata}
