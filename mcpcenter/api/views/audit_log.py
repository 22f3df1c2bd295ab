"""These views search the audit log's events, changes and calls, and export the calls. Nothing in it can be changed."""

from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework.decorators import action
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from audit.models import Event
from mcpcenter.actions.audit_log.kept_results import read_result
from mcpcenter.actions.change_events import record_event
from mcpcenter.api import filters
from mcpcenter.api.pagination import ForwardCursorPagination
from mcpcenter.api.serializers.audit_log import CallSerializer, EventSerializer
from mcpcenter.api.strict_query_view import NO_FORMAT_PARAMETER, parse_limit
from mcpcenter.api.viewsets import ReadViewSet
from mcpcenter.models import Call, Change
from mcpcenter.queries.audit_log import search, stored_calls
from mcpcenter.queries.audit_log.credential_masking import mask_exposed_credentials
from mcpcenter.queries.audit_log.export import EXPORT_FORMATS
from mcpcenter.queries.audit_log.search_forms import CallSearchForm, PagingForm

PAGING_PARAMETERS = [
    OpenApiParameter("before", int, description="Only what came before the event with this `seq`."),
    OpenApiParameter("cursor", exclude=True),
]
# The console's form sends its empty fields along to the export, so these are text, and the search form checks them.
CALL_SEARCH_PARAMETERS = [OpenApiParameter(name, str) for name in CallSearchForm.base_fields]


class AuditLogViewSet(ReadViewSet):
    """This is the base of the log's lists, which are read backwards for a limited time in each request."""

    serializer_class = EventSerializer
    search_form_class: type[PagingForm] = PagingForm
    next_page_parameter = "before"

    def search_page(self, criteria: dict[str, Any], size: int) -> search.SearchPage:
        """Return at most `size` events that match the search form's cleaned data."""
        raise NotImplementedError

    def parse_criteria(self) -> dict[str, Any]:
        """Return the query as the search form cleans it."""
        form = self.search_form_class(self.request.query_params)
        if not form.is_valid():
            raise ValidationError(dict(form.errors))
        return form.cleaned_data

    def get_object(self) -> Any:
        return mask_exposed_credentials([super().get_object()])[0]

    @extend_schema(parameters=PAGING_PARAMETERS)
    def list(self, request: Request) -> Response:
        """List the matches, newest first. A page may be short, or empty, and still have a next one."""
        size = min(parse_limit(request, ForwardCursorPagination.page_size), ForwardCursorPagination.max_page_size)
        page = self.search_page(self.parse_criteria(), size)
        next_url = None
        if page.before:
            next_url = replace_query_param(request.build_absolute_uri(), self.next_page_parameter, page.before)
        return Response({"next": next_url, "results": self.get_serializer(page.events, many=True).data})


class EventViewSet(AuditLogViewSet):
    """An event is one entry of the audit log, of any kind."""

    model: type[Event] = Event
    filterset_class = filters.EventFilter
    search_fields = ["body"]

    def search_page(self, criteria: dict[str, Any], size: int) -> search.SearchPage:
        return search.search_events(self.filter_queryset(self.get_queryset()), criteria["before"], size)


class ChangeViewSet(EventViewSet):
    """A change is an event that added, edited or deleted a row. It holds the values before and after."""

    model = Change
    filterset_class = filters.ChangeFilter


@extend_schema_view(list=extend_schema(parameters=CALL_SEARCH_PARAMETERS))
class CallViewSet(AuditLogViewSet):
    """There is one row for each call that finished, was refused or was held. They are ordered by `started_at`."""

    model = Call
    serializer_class = CallSerializer
    search_form_class = CallSearchForm
    next_page_parameter = "cursor"
    filter_backends = []

    def get_object(self) -> Call:
        call: Call = super().get_object()
        call.started_at = stored_calls.find_start_time(call)
        return call

    def search_page(self, criteria: dict[str, Any], size: int) -> search.SearchPage:
        return search.search_calls(self.actor, criteria, size)

    @extend_schema(parameters=[*CALL_SEARCH_PARAMETERS, NO_FORMAT_PARAMETER], responses={(200, "*/*"): str})
    @action(["get"], detail=False, url_path=r"export/(?P<form>csv|jsonl)")
    def export(self, request: Request, form: str) -> StreamingHttpResponse:
        """Download all matching calls as CSV or JSON Lines. The export is recorded."""
        write_calls, media_type = EXPORT_FORMATS[form]
        criteria = self.parse_criteria()
        used_criteria = {name: value for name, value in criteria.items() if value}
        record_event("calls.exported", by=self.actor, criteria=used_criteria)
        batches = (calls for _rank, calls in search.iter_matching_calls(self.actor, criteria))
        headers = {"Content-Disposition": f'attachment; filename="calls.{form}"'}
        return StreamingHttpResponse(write_calls(batches), media_type, headers=headers)

    @extend_schema(request=None, responses=dict)
    @action(["post"], detail=True)
    def result(self, request: Request, pk: str) -> Response:
        """Return the call's full result, if its server's results are kept. Reading it is recorded."""
        return Response(read_result(self.get_object(), by=self.actor))
