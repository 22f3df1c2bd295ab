"""Importing a host's config."""

from drf_spectacular.utils import extend_schema
from rest_framework.exceptions import ValidationError
from rest_framework.fields import CharField, ChoiceField, DictField
from rest_framework.request import Request
from rest_framework.response import Response

from mcpcenter.actions.importing import entries_in, import_entries
from mcpcenter.api.authentication import actor_of
from mcpcenter.api.base import DRY_RUN, is_dry_run
from mcpcenter.api.parameters import CheckedView
from mcpcenter.api.shapes.base import Strict, parsed
from mcpcenter.hosts.documents import Unreadable
from mcpcenter.models import Server
from mcpcenter.policy.credentials.values import CHOICES
from mcpcenter.queries.access import require


class ImportSerializer(Strict):
    text = CharField(trim_whitespace=False, help_text="Any host's config file, or a server.json.")
    treat_as = DictField(
        child=DictField(child=ChoiceField([verdict.value for verdict in CHOICES])),
        default=dict,
        help_text="Verdicts to change, by the server's `name` and then by the value's `place`.",
    )


class Import(CheckedView):
    @extend_schema(request=ImportSerializer, responses=dict, parameters=[DRY_RUN])
    def post(self, request: Request) -> Response:
        require(actor_of(request), "add", Server)
        given = parsed(ImportSerializer, request)
        try:
            entries = entries_in(given["text"])
        except Unreadable as error:
            raise ValidationError({"text": [str(error)]}) from None
        imported = import_entries(
            entries, dry_run=is_dry_run(request), by=actor_of(request), treat_as=given["treat_as"]
        )
        servers = [
            each.described()
            | {"slug": each.slug, "new": each.is_new, "note": each.note}
            | {"values": [value.described() for value in each.values]}
            for each in imported
        ]
        return Response({"servers": servers})
