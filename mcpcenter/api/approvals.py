"""The approval queue."""

from typing import Any

from django.db.models import QuerySet
from django.utils.functional import SimpleLazyObject
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from mcpcenter.actions import approvals
from mcpcenter.api import serializers
from mcpcenter.api.base import Readable
from mcpcenter.models import Approval
from mcpcenter.queries import snapshot
from mcpcenter.queries.approvals import with_details


class Approvals(Readable):
    """A held call's approval has its ticket's id."""

    model = Approval
    serializer_class = serializers.ApprovalSerializer
    order = "-created_at"
    lookup_value_regex = r"\w+"
    filterset_fields = ["state"]

    def enrich(self, rows: QuerySet[Approval]) -> QuerySet[Approval]:
        return with_details(rows)

    def get_serializer_context(self) -> dict[str, Any]:
        return {**super().get_serializer_context(), "policy": SimpleLazyObject(snapshot.current)}

    def _reason(self) -> str:
        verdict = serializers.VerdictSerializer(data=self.request.data)
        verdict.is_valid(raise_exception=True)
        return str(verdict.validated_data["reason"])

    @extend_schema(request=serializers.VerdictSerializer)
    @action(["post"], detail=True)
    def approve(self, request: Request, pk: str) -> Response:
        approval = self.get_object()
        approvals.approve(approval, self._reason(), by=self.actor)
        return self.present(approval)

    @extend_schema(request=serializers.VerdictSerializer)
    @action(["post"], detail=True)
    def reject(self, request: Request, pk: str) -> Response:
        """The reason reaches the caller."""
        approval = self.get_object()
        approvals.reject(approval, self._reason(), by=self.actor)
        return self.present(approval)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def withdraw(self, request: Request, pk: str) -> Response:
        approval = self.get_object()
        approvals.withdraw(approval, by=self.actor)
        return self.present(approval)
