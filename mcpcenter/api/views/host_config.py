"""Config download."""

from dataclasses import replace

from django.http import Http404, HttpResponse
from django.utils.cache import get_conditional_response, set_response_etag
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request

from mcpcenter.api.authentication import get_actor
from mcpcenter.api.query_parameters import NO_FORMAT_PARAMETER, StrictQueryView
from mcpcenter.hosts.supported_hosts import HOSTS
from mcpcenter.queries.hosts.host_configs import build_host_setup, get_host_or_404


class Config(StrictQueryView):
    """A host's config file, for one role or for all of the member's. It holds no secret."""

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
        chosen, which = get_host_or_404(host), request.query_params.get("file", "")
        if which and which not in chosen.extra_files:
            raise Http404(_("This host has no such file."))
        setup = build_host_setup(get_actor(request), request.query_params.get("role"))
        name, text = chosen.render_file(replace(setup, oauth=request.query_params.get("auth") == "oauth"), which)
        headers = {"Content-Disposition": content_disposition_header(True, name) or "", "Cache-Control": "private"}
        response = HttpResponse(text, f"application/{name.rpartition('.')[2]}", headers=headers)
        set_response_etag(response)
        return get_conditional_response(request, response["ETag"], response=response) or response
