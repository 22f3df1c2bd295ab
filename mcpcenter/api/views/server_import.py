"""Importing a host's config."""

from drf_spectacular.utils import extend_schema
from rest_framework.exceptions import ValidationError
from rest_framework.fields import CharField, ChoiceField, DictField
from rest_framework.request import Request
from rest_framework.response import Response

from mcpcenter.actions.servers.host_import import import_entries, parse_entries
from mcpcenter.api.authentication import get_actor
from mcpcenter.api.query_parameters import StrictQueryView
from mcpcenter.api.serializers.base import StrictSerializer, parsed
from mcpcenter.api.viewsets import DRY_RUN, is_dry_run
from mcpcenter.hosts.config_parsing import ConfigParseError
from mcpcenter.models import Server
from mcpcenter.policy.credentials.connection_settings import CHOOSABLE_VERDICTS
from mcpcenter.queries.auth.permissions import Verb, require_permission


class ImportSerializer(StrictSerializer):
    text = CharField(trim_whitespace=False, help_text="Any host's config file, or a server.json.")
    treat_as = DictField(
        child=DictField(child=ChoiceField([verdict.value for verdict in CHOOSABLE_VERDICTS])),
        default=dict,
        help_text="Verdicts to change, by the server's `name` and then by the value's `place`.",
    )


class Import(StrictQueryView):
    @extend_schema(request=ImportSerializer, responses=dict, parameters=[DRY_RUN])
    def post(self, request: Request) -> Response:
        require_permission(get_actor(request), Verb.ADD, Server)
        given = parsed(ImportSerializer, request)
        try:
            entries = parse_entries(given["text"])
        except ConfigParseError as error:
            raise ValidationError({"text": [str(error)]}) from None
        imported = import_entries(
            entries, dry_run=is_dry_run(request), by=get_actor(request), treat_as=given["treat_as"]
        )
        servers = [
            each.to_json()
            | {"slug": each.slug, "new": each.is_new, "note": each.note}
            | {"values": [value.describe() for value in each.values]}
            for each in imported
        ]
        return Response({"servers": servers})
