"""The servers that the caller may use, as the official MCP registry's API lists them."""

from datetime import datetime

from django.conf import settings
from django.db.models import Q
from django.http import Http404
from drf_spectacular.utils import OpenApiParameter
from rest_framework.fields import DateTimeField, IntegerField
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response

from mcpcenter.actions.changes import format_subject
from mcpcenter.api.authentication import get_actor
from mcpcenter.api.query_parameters import StrictQueryView
from mcpcenter.models import Change, Server
from mcpcenter.policy.decide import list_usable_tools
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.types import Json
from mcpcenter.queries.policy_snapshot import snapshot

NAMESPACE = "mcpcenter"
SCHEMA = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"
TOKEN = {"description": "A host token of MCP Center", "isRequired": True, "isSecret": True}
# A deleted server is one that nobody may use, so `include_deleted` never has any to add.
INCLUDE_DELETED = OpenApiParameter("include_deleted", bool)
LIST_PARAMETERS = [
    OpenApiParameter("limit", int),
    OpenApiParameter("updated_since", datetime),
    *map(OpenApiParameter, ("cursor", "search", "version")),
]
ACCESS_TABLES = ("grant", "membership", "tool")


def _updated_since(servers: list[Server], since: datetime) -> list[Server]:
    """Return the servers that have changed. After a change of access that is all, as any may be new to the caller."""
    changes = Change.objects.filter(at__gte=since)
    of_access = Q(*(Q(subject__startswith=f"{table}:") for table in ACCESS_TABLES), _connector=Q.OR)
    if changes.filter(of_access).exists():
        return servers
    changed = set(changes.filter(subject__in=map(format_subject, servers)).values_list("subject", flat=True))
    return [server for server in servers if format_subject(server) in changed]


def _published(server: Server) -> Json:
    """It leads to the center, and says nothing of where the server itself is."""
    header = {"name": "Authorization", "value": "Bearer {token}", "isSecret": True, "variables": {"token": TOKEN}}
    remote = {"type": "streamable-http", "url": f"{settings.PUBLIC_URL}/servers/{server}/mcp", "headers": [header]}
    title = (server.title or server.slug)[:100]
    about = {"$schema": SCHEMA, "name": f"{NAMESPACE}/{server}", "title": title, "version": f"1.0.{server.revision}"}
    about |= {"description": server.description[:100] or title} | ({"websiteUrl": server.docs} if server.docs else {})
    official = {"status": "active", "publishedAt": server.first_discovered_at, "isLatest": True}
    return {"server": about | {"remotes": [remote]}, "_meta": {"io.modelcontextprotocol.registry/official": official}}


class Directory(StrictQueryView):
    permission_classes = [IsAuthenticated]
    schema = None  # The registry's own specification describes it.

    def default_parameters(self) -> list[OpenApiParameter]:
        of_list = [] if "version" in self.kwargs else LIST_PARAMETERS
        return [*super().default_parameters(), INCLUDE_DELETED, *of_list]

    def get(self, request: Request, name: str | None = None, version: str | None = None) -> Response:
        asked = request.query_params
        servers = self._usable(request)
        if "updated_since" in asked:
            servers = _updated_since(servers, DateTimeField().run_validation(asked["updated_since"]))
        found = list(map(_published, servers))
        if name:
            found = [each for each in found if each["server"]["name"] == name]
        if (wanted := version or asked.get("version") or "latest") != "latest":
            found = [each for each in found if each["server"]["version"] == wanted]
        if name and not found:
            raise Http404
        if version:
            return Response(found[0])
        limit = IntegerField(min_value=1).run_validation(asked.get("limit") or 100)
        names = {each["server"]["name"]: each for each in found}
        later = sorted(key for key in names if key > asked.get("cursor", "") and asked.get("search", "").lower() in key)
        more = {"nextCursor": later[limit - 1]} if len(later) > limit else {}
        return Response(
            {"servers": [names[key] for key in later[:limit]], "metadata": {"count": len(later[:limit])} | more}
        )

    @staticmethod
    def _usable(request: Request) -> list[Server]:
        actor = get_actor(request)
        assert actor.user
        caller = Caller(actor.user.pk, actor.token.pk if actor.token and actor.token.is_host else None, is_local=False)
        slugs = {
            tool.server.slug
            for tool, _decision in list_usable_tools(snapshot.get_snapshot(), caller, snapshot.build_facts())
        }
        return list(Server.objects.filter(slug__in=slugs))
