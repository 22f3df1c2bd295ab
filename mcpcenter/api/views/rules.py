"""These views edit rules and limits, and explain how a call would be decided."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from mcpcenter.api import filters
from mcpcenter.api.authentication import get_actor
from mcpcenter.api.serializers.base import parse_body
from mcpcenter.api.serializers.rules import ExplanationSerializer, LimitSerializer, QuestionSerializer, RuleSerializer
from mcpcenter.api.strict_query_view import StrictQueryView
from mcpcenter.api.viewsets import DryRunEditViewSet, EditViewSet
from mcpcenter.models import Limit, Rule
from mcpcenter.queries.policy.explain import explain_call
from mcpcenter.queries.policy.prefetching import prefetch_rule_tools


class RuleViewSet(DryRunEditViewSet):
    """A rule checks an argument of a call, such as that a path stays in a folder or that SQL only reads."""

    model = Rule
    serializer_class = RuleSerializer
    filterset_class = filters.RuleFilter
    search_fields = ["role__name", "server__slug", "tools", "argument"]

    def prefetch_details(self, rows: QuerySet[Rule]) -> QuerySet[Rule]:
        return prefetch_rule_tools(rows)


class LimitViewSet(EditViewSet):
    """A limit caps how often tools are called, or how many result tokens they return in a day."""

    model = Limit
    serializer_class = LimitSerializer
    filterset_class = filters.LimitFilter
    search_fields = ["role__name", "server__slug", "tools"]

    def prefetch_details(self, rows: QuerySet[Limit]) -> QuerySet[Limit]:
        return rows.select_related("server", "role")


class ExplainView(StrictQueryView):
    """Return the decision on a call, and the grant or rule behind it. Nothing is called."""

    @extend_schema(request=QuestionSerializer, responses=ExplanationSerializer)
    def post(self, request: Request) -> Response:
        body = parse_body(QuestionSerializer, request)
        actor = get_actor(request)
        assert actor.user
        explanation = explain_call(body.get("member", actor.user), body["tool"], body.get("arguments"), by=actor)
        return Response(ExplanationSerializer(explanation).data)
