"""Rules, limits and explanations."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from mcpcenter.api import filters
from mcpcenter.api.authentication import get_actor
from mcpcenter.api.query_parameters import StrictQueryView
from mcpcenter.api.serializers import rules as shapes
from mcpcenter.api.serializers.base import parsed
from mcpcenter.api.viewsets import Editable, WhollyTriable
from mcpcenter.models import Limit, Rule
from mcpcenter.queries.policy.explain import explain_call
from mcpcenter.queries.policy.prefetching import prefetch_rule_tools


class Rules(WhollyTriable, Editable):
    model = Rule
    serializer_class = shapes.RuleSerializer
    filterset_class = filters.RuleFilter
    search_fields = ["role__name", "server__slug", "tools", "argument"]

    def enrich(self, rows: QuerySet[Rule]) -> QuerySet[Rule]:
        return prefetch_rule_tools(rows)


class Limits(Editable):
    model = Limit
    serializer_class = shapes.LimitSerializer
    filterset_class = filters.LimitFilter
    search_fields = ["role__name", "server__slug", "tools"]

    def enrich(self, rows: QuerySet[Limit]) -> QuerySet[Limit]:
        return rows.select_related("server", "role")


class Explain(StrictQueryView):
    """The decision on a call, and the grant or rule behind it. Nothing is called."""

    @extend_schema(request=shapes.QuestionSerializer, responses=shapes.ExplanationSerializer)
    def post(self, request: Request) -> Response:
        asked, actor = parsed(shapes.QuestionSerializer, request), get_actor(request)
        assert actor.user
        explanation = explain_call(asked.get("member", actor.user), asked["tool"], asked.get("arguments"), by=actor)
        return Response(shapes.ExplanationSerializer(explanation).data)
