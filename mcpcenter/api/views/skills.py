"""These views edit skills and their checks, and run the checks."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from mcpcenter.api import filters
from mcpcenter.api.serializers.skills import CheckSerializer, ResultSerializer, SkillSerializer
from mcpcenter.api.viewsets import EditViewSet
from mcpcenter.calls.run_check import run_check
from mcpcenter.models import Check, Skill
from mcpcenter.queries.checks import select_latest_results


class SkillViewSet(EditViewSet):
    """A skill is a saved sequence of calls that a model uses as one tool."""

    model = Skill
    serializer_class = SkillSerializer
    lookup_field = "name"
    lookup_value_regex = r"\w+"
    search_fields = ["name", "description"]

    def perform_update(self, serializer: BaseSerializer[Any]) -> None:
        serializer.validated_data["changed_tools"] = []  # Any edit accepts the changes to its tools.
        super().perform_update(serializer)


class CheckViewSet(EditViewSet):
    """A check runs a skill with example inputs, and compares its result with what is expected."""

    model = Check
    serializer_class = CheckSerializer
    filterset_class = filters.CheckFilter
    search_fields = ["name", "skill__name"]
    lookup_field = "name"
    lookup_value_regex = r"[\w.-]+"

    def prefetch_details(self, rows: QuerySet[Check]) -> QuerySet[Check]:
        return rows.select_related("skill", "account")

    @extend_schema(request=None, responses=ResultSerializer)
    @action(["post"], detail=True)
    def run(self, request: Request, name: str) -> Response:
        """Run the check now, and return its result."""
        result = run_check(self.get_object(), by=self.actor)
        return Response(ResultSerializer(result, context={"request": request}).data)

    @extend_schema(responses=ResultSerializer(many=True))
    @action(["get"], detail=True, pagination_class=None, filter_backends=[])
    def results(self, request: Request, name: str) -> Response:
        """List the check's latest results, newest first."""
        latest_results = select_latest_results(self.get_object())
        return Response(ResultSerializer(latest_results, many=True, context={"request": request}).data)
