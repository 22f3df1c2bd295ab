"""The servers that the caller may use, as the official MCP registry's API lists them."""

from django.conf import settings
from django.http import Http404
from rest_framework.fields import IntegerField
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from mcpcenter.api.authentication import actor_of
from mcpcenter.models import Server
from mcpcenter.policy.decide import usable_tools
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.words import Json
from mcpcenter.queries import snapshot

NAMESPACE = "mcpcenter"
SCHEMA = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"
TOKEN = {"description": "A host token of MCP Center", "isRequired": True, "isSecret": True}


def _published(server: Server) -> Json:
    """It leads to the center, and says nothing of where the server itself is."""
    header = {"name": "Authorization", "value": "Bearer {token}", "isSecret": True, "variables": {"token": TOKEN}}
    remote = {"type": "streamable-http", "url": f"{settings.PUBLIC_URL}/servers/{server}/mcp", "headers": [header]}
    title = (server.title or server.slug)[:100]
    about = {"$schema": SCHEMA, "name": f"{NAMESPACE}/{server}", "title": title, "version": f"1.0.{server.revision}"}
    about |= {"description": server.description[:100] or title} | ({"websiteUrl": server.docs} if server.docs else {})
    official = {"status": "active", "publishedAt": server.first_discovered_at, "isLatest": True}
    return {"server": about | {"remotes": [remote]}, "_meta": {"io.modelcontextprotocol.registry/official": official}}


class Directory(APIView):
    permission_classes = [IsAuthenticated]
    schema = None  # The registry's own specification describes it.

    def get(self, request: Request, name: str | None = None, version: str | None = None) -> Response:
        asked, found = request.query_params, list(map(_published, self._usable(request)))
        if name:
            found = [each for each in found if each["server"]["name"] == name]
        if (wanted := version or asked.get("version", "latest")) != "latest":
            found = [each for each in found if each["server"]["version"] == wanted]
        if name and not found:
            raise Http404
        if version:
            return Response(found[0])
        limit = IntegerField(min_value=1).run_validation(asked.get("limit", 100))
        names = {each["server"]["name"]: each for each in found}
        later = sorted(key for key in names if key > asked.get("cursor", "") and asked.get("search", "").lower() in key)
        more = {"nextCursor": later[limit - 1]} if len(later) > limit else {}
        return Response(
            {"servers": [names[key] for key in later[:limit]], "metadata": {"count": len(later[:limit])} | more}
        )

    @staticmethod
    def _usable(request: Request) -> list[Server]:
        actor = actor_of(request)
        assert actor.user
        caller = Caller(actor.user.pk, actor.token.pk if actor.token and actor.token.is_host else None, is_local=False)
        slugs = {tool.server.slug for tool, _decision in usable_tools(snapshot.current(), caller, snapshot.facts())}
        return list(Server.objects.filter(slug__in=slugs))
