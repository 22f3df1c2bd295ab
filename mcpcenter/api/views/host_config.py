"""This view serves the config file with which a host connects to the center."""

from dataclasses import replace

from django.http import Http404, HttpResponse
from django.utils.cache import get_conditional_response, set_response_etag
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request

from mcpcenter.api.authentication import get_actor
from mcpcenter.api.strict_query_view import NO_FORMAT_PARAMETER, StrictQueryView
from mcpcenter.hosts.supported_hosts import HOSTS
from mcpcenter.queries.hosts.host_configs import build_connection_settings, get_host_or_404


class ConfigView(StrictQueryView):
    """Download a host's config file, for one role or for all of the member's. It holds no secret."""

    permission_classes = [IsAuthenticated]

    @extend_schema(
        parameters=[
            OpenApiParameter("host", str, "path", enum=list(HOSTS)),
            OpenApiParameter("role", str),
            OpenApiParameter("auth", str, enum=["token", "oauth"], description="With oauth, it needs no token."),
            OpenApiParameter("file", str, enum=["permissions", "managed"], description="Where the host has one."),
            NO_FORMAT_PARAMETER,
        ],
        responses={(200, "*/*"): str},
    )
    def get(self, request: Request, host: str) -> HttpResponse:
        query = request.query_params
        chosen_host = get_host_or_404(host)
        extra_file = query.get("file", "")
        if extra_file and extra_file not in chosen_host.extra_files:
            raise Http404(_("This host has no such file."))
        setup = replace(
            build_connection_settings(get_actor(request), query.get("role")), oauth=query.get("auth") == "oauth"
        )
        file_name, text = chosen_host.render_file(setup, extra_file)
        headers = {"Content-Disposition": content_disposition_header(True, file_name) or "", "Cache-Control": "private"}
        extension = file_name.rpartition(".")[2]
        response = HttpResponse(text, f"application/{extension}", headers=headers)
        set_response_etag(response)
        return get_conditional_response(request, response["ETag"], response=response) or response
