"""This view registers the servers that a host's config file defines."""

from drf_spectacular.utils import extend_schema
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from mcpcenter.actions.servers.host_import import import_entries, parse_entries
from mcpcenter.api.authentication import get_actor
from mcpcenter.api.serializers.base import parse_body
from mcpcenter.api.serializers.servers import ImportSerializer
from mcpcenter.api.strict_query_view import DRY_RUN_PARAMETER, StrictQueryView, is_flag_set
from mcpcenter.hosts.config_parsing import ConfigParseError
from mcpcenter.models import Server
from mcpcenter.queries.auth.permissions import Verb, require_permission


class ImportView(StrictQueryView):
    """Register the servers of a host's config file. Their credentials move to the secret store, and none is started."""

    @extend_schema(request=ImportSerializer, responses=dict, parameters=[DRY_RUN_PARAMETER])
    def post(self, request: Request) -> Response:
        actor = get_actor(request)
        require_permission(actor, Verb.ADD, Server)
        body = parse_body(ImportSerializer, request)
        try:
            entries = parse_entries(body["text"])
        except ConfigParseError as error:
            raise ValidationError({"text": [str(error)]}) from None
        is_dry_run = is_flag_set(request, DRY_RUN_PARAMETER)
        servers = []
        for result in import_entries(entries, dry_run=is_dry_run, by=actor, treat_as=body["treat_as"]):
            values = [value.describe() for value in result.values]
            outcome = {"slug": result.slug, "new": result.is_new, "note": result.note, "values": values}
            servers.append(result.to_json() | outcome)
        return Response({"servers": servers})
