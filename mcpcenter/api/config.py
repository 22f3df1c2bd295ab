"""Config download."""

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.views import APIView

from mcpcenter.api.authentication import actor_of
from mcpcenter.hosts.formats import HOSTS
from mcpcenter.queries.configs import config_for


class Config(APIView):
    """A host's config file, for one role or for all of the member's. It holds no secret."""

    permission_classes = [IsAuthenticated]

    @extend_schema(
        parameters=[OpenApiParameter("host", str, "path", enum=list(HOSTS)), OpenApiParameter("role", str)],
        responses={(200, "*/*"): str},
    )
    def get(self, request: Request, host: str) -> HttpResponse:
        text = config_for(actor_of(request), host, request.query_params.get("role"))
        disposition = content_disposition_header(True, HOSTS[host].file_name) or ""
        return HttpResponse(text, HOSTS[host].media_type, headers={"Content-Disposition": disposition})
