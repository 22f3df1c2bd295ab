"""The approval queue."""

from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from audit.log import log_transaction
from mcpcenter.actions import access_requests, approvals
from mcpcenter.api import filters
from mcpcenter.api.serializers import approvals as shapes
from mcpcenter.api.serializers.base import parsed
from mcpcenter.api.viewsets import Readable
from mcpcenter.models import Approval
from mcpcenter.queries.approvals import prefetch_approval_details
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.policy.catalogue import find_role_or_tool


class Approvals(Readable):
    """A held call's approval has its ticket's id."""

    model = Approval
    serializer_class = shapes.ApprovalSerializer
    filterset_class = filters.ApprovalFilter
    order = "-created_at"
    lookup_value_regex = r"\w+"
    search_fields = ["name", "requester__username", "id"]

    def enrich(self, rows: QuerySet[Approval]) -> QuerySet[Approval]:
        return prefetch_approval_details(rows)

    def _reviewer(self, given: dict[str, Any]) -> Actor:
        return approvals.get_relayed_approver(given["approver"], by=self.actor) if "approver" in given else self.actor

    @extend_schema(request=shapes.AccessSerializer)
    def create(self, request: Request) -> Response:
        """Ask for a role or a tool, for some hours."""
        given = parsed(shapes.AccessSerializer, request)
        if (wanted := find_role_or_tool(given.get("role"), given.get("tool"))) is None:
            raise ValidationError(_("Name one role or one tool of the catalogue."))
        asked = access_requests.request_access(wanted, given["hours"], given["reason"], by=self.actor)
        return Response(self.present(asked).data, status=201)

    @extend_schema(request=shapes.VerdictSerializer)
    @action(["post"], detail=True)
    def approve(self, request: Request, pk: str) -> Response:
        approval, given = self.get_object(), parsed(shapes.VerdictSerializer, request)
        approvals.approve(approval, given["reason"], by=self._reviewer(given))
        return self.present(approval)

    @extend_schema(request=shapes.VerdictSerializer)
    @action(["post"], detail=True)
    def reject(self, request: Request, pk: str) -> Response:
        """The reason reaches the caller."""
        approval, given = self.get_object(), parsed(shapes.VerdictSerializer, request)
        approvals.reject(approval, given["reason"], by=self._reviewer(given))
        return self.present(approval)

    @extend_schema(request=shapes.RejectionsSerializer, responses=shapes.ApprovalSerializer(many=True))
    @action(["post"], detail=False, url_path="reject-many", pagination_class=None, filter_backends=[])
    def reject_many(self, request: Request) -> Response:
        """Answers with those that were rejected."""
        given = parsed(shapes.RejectionsSerializer, request)
        chosen = self.get_queryset().filter(pk__in=given["ids"])
        rejected = approvals.reject_all(chosen, given["reason"], by=self._reviewer(given))
        return Response(self.get_serializer(rejected, many=True).data)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def withdraw(self, request: Request, pk: str) -> Response:
        approval = self.get_object()
        approvals.withdraw(approval, by=self.actor)
        return self.present(approval)

    @extend_schema(request=shapes.AmendmentSerializer)
    @action(["post"], detail=True)
    def amend(self, request: Request, pk: str) -> Response:
        approval, given = self.get_object(), parsed(shapes.AmendmentSerializer, request)
        require_permission(self.actor, Verb.AMEND, approval)
        with log_transaction():
            if "note" in given:
                approvals.set_note(approval, given["note"], by=self.actor)
            if "run_when_approved" in given:
                approvals.set_run_when_approved(approval, given["run_when_approved"], by=self.actor)
        return self.present(approval)
