"""Skills and checks."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from mcpcenter.api import filters
from mcpcenter.api.serializers import skills as shapes
from mcpcenter.api.viewsets import Editable
from mcpcenter.calls.run_check import run_check
from mcpcenter.models import Check, Skill
from mcpcenter.queries.checks import select_latest_results


class Skills(Editable):
    model = Skill
    serializer_class = shapes.SkillSerializer
    lookup_field = "name"
    lookup_value_regex = r"\w+"
    search_fields = ["name", "description"]

    def perform_update(self, serializer: BaseSerializer[Any]) -> None:
        serializer.validated_data["changed_tools"] = []
        super().perform_update(serializer)


class Checks(Editable):
    model = Check
    serializer_class = shapes.CheckSerializer
    filterset_class = filters.CheckFilter
    search_fields = ["name", "skill__name"]
    lookup_field = "name"
    lookup_value_regex = r"[\w.-]+"

    def enrich(self, rows: QuerySet[Check]) -> QuerySet[Check]:
        return rows.select_related("skill", "account")

    @extend_schema(request=None, responses=shapes.ResultSerializer)
    @action(["post"], detail=True)
    def run(self, request: Request, name: str) -> Response:
        result = run_check(self.get_object(), by=self.actor)
        return Response(shapes.ResultSerializer(result, context={"request": request}).data)

    @extend_schema(responses=shapes.ResultSerializer(many=True))
    @action(["get"], detail=True, pagination_class=None, filter_backends=[])
    def results(self, request: Request, name: str) -> Response:
        """The latest, newest first."""
        latest = select_latest_results(self.get_object())
        return Response(shapes.ResultSerializer(latest, many=True, context={"request": request}).data)
