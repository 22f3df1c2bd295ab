"""The audit log, which can only be read."""

from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework.decorators import action
from rest_framework.exceptions import ValidationError
from rest_framework.fields import IntegerField
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from audit.models import Event
from mcpcenter.actions.calls.results import read_result
from mcpcenter.actions.changes import record_event
from mcpcenter.api import filters
from mcpcenter.api.pagination import ForwardCursorPagination
from mcpcenter.api.query_parameters import NO_FORMAT_PARAMETER
from mcpcenter.api.serializers import audit_log as shapes
from mcpcenter.api.viewsets import Readable
from mcpcenter.models import Call, Change
from mcpcenter.queries.audit_log import search, stored_calls
from mcpcenter.queries.audit_log.credential_masking import mask_exposed_credentials
from mcpcenter.queries.audit_log.export import EXPORT_FORMATS
from mcpcenter.queries.audit_log.search_forms import CallSearchForm

PAGING = [
    OpenApiParameter("before", int, description="Only what came before the event with this `seq`."),
    OpenApiParameter("cursor", exclude=True),
]
# The console's form sends its empty fields along to the export, so these are text, and `search.Criteria` checks them.
CRITERIA = [OpenApiParameter(name, str) for name in CallSearchForm.base_fields]


class Log(Readable):
    serializer_class = shapes.EventSerializer
    next_parameter = "before"

    def find(self, size: int) -> search.SearchPage:
        raise NotImplementedError

    def get_object(self) -> Any:
        return mask_exposed_credentials([super().get_object()])[0]

    @extend_schema(parameters=PAGING)
    def list(self, request: Request) -> Response:
        """Newest first. A page may be short, or empty, and still have a next one."""
        size = IntegerField(min_value=1).run_validation(
            request.query_params.get("limit") or ForwardCursorPagination.page_size
        )
        found = self.find(min(size, ForwardCursorPagination.max_page_size))
        sequel = found.before and replace_query_param(request.build_absolute_uri(), self.next_parameter, found.before)
        return Response({"next": sequel, "results": self.get_serializer(found.events, many=True).data})


class Events(Log):
    model: type[Event] = Event
    filterset_class = filters.EventFilter
    search_fields = ["body"]

    def find(self, size: int) -> search.SearchPage:
        before = IntegerField(min_value=1).run_validation(self.request.query_params.get("before", 2**62))
        return search.search_events(self.filter_queryset(self.get_queryset()), before, size)


class Changes(Events):
    model = Change
    filterset_class = filters.ChangeFilter


@extend_schema_view(list=extend_schema(parameters=CRITERIA))
class Calls(Log):
    """One line for each call that finished, was refused or was held. They go by `started_at`, when they were made."""

    model = Call
    serializer_class = shapes.CallSerializer
    next_parameter = "cursor"
    filter_backends = []

    def _criteria(self) -> dict[str, Any]:
        if not (form := CallSearchForm(self.request.query_params)).is_valid():
            raise ValidationError(dict(form.errors))
        return form.cleaned_data

    def get_object(self) -> Call:
        call: Call = super().get_object()
        call.started_at = stored_calls.find_start_time(call)
        return call

    def find(self, size: int) -> search.SearchPage:
        return search.search_calls(self.actor, self._criteria(), size)

    @extend_schema(parameters=[*CRITERIA, NO_FORMAT_PARAMETER], responses={(200, "*/*"): str})
    @action(["get"], detail=False, url_path=r"export/(?P<form>csv|jsonl)")
    def export(self, request: Request, form: str) -> StreamingHttpResponse:
        (write, media_type), criteria = EXPORT_FORMATS[form], self._criteria()
        record_event(
            "calls.exported", by=self.actor, criteria={name: value for name, value in criteria.items() if value}
        )
        stretches = (calls for _reached, calls in search.iter_matching_calls(self.actor, criteria))
        headers = {"Content-Disposition": f'attachment; filename="calls.{form}"'}
        return StreamingHttpResponse(write(stretches), media_type, headers=headers)

    @extend_schema(request=None, responses=dict)
    @action(["post"], detail=True)
    def result(self, request: Request, pk: str) -> Response:
        """The full result, if its server keeps them. Reading it is recorded."""
        return Response(read_result(self.get_object(), by=self.actor))
