"""Rules, limits and explanations."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from mcpcenter.api import filters
from mcpcenter.api.authentication import actor_of
from mcpcenter.api.base import Editable, WhollyTriable
from mcpcenter.api.parameters import CheckedView
from mcpcenter.api.shapes import policy as shapes
from mcpcenter.api.shapes.base import parsed
from mcpcenter.models import Limit, Rule
from mcpcenter.queries.explain import explain
from mcpcenter.queries.servers import with_tools


class Rules(WhollyTriable, Editable):
    model = Rule
    serializer_class = shapes.RuleSerializer
    filterset_class = filters.RuleFilter
    search_fields = ["role__name", "server__slug", "tools", "argument"]

    def enrich(self, rows: QuerySet[Rule]) -> QuerySet[Rule]:
        return with_tools(rows)


class Limits(Editable):
    model = Limit
    serializer_class = shapes.LimitSerializer
    filterset_class = filters.LimitFilter
    search_fields = ["role__name", "server__slug", "tools"]

    def enrich(self, rows: QuerySet[Limit]) -> QuerySet[Limit]:
        return rows.select_related("server", "role")


class Explain(CheckedView):
    """The decision on a call, and the grant or rule behind it. Nothing is called."""

    @extend_schema(request=shapes.QuestionSerializer, responses=shapes.ExplanationSerializer)
    def post(self, request: Request) -> Response:
        asked, actor = parsed(shapes.QuestionSerializer, request), actor_of(request)
        assert actor.user
        explanation = explain(asked.get("member", actor.user), asked["tool"], asked.get("arguments"), by=actor)
        return Response(shapes.ExplanationSerializer(explanation).data)
