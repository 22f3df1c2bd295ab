"""These views list, make and decide approval requests, and set the approval terms of each grade."""

from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from audit.log import log_transaction
from mcpcenter.actions import approvals
from mcpcenter.actions.access_requests import request_access
from mcpcenter.api import filters
from mcpcenter.api.serializers.approvals import (
    AccessSerializer,
    AmendmentSerializer,
    ApprovalSerializer,
    RejectionsSerializer,
    TermsSerializer,
    VerdictSerializer,
)
from mcpcenter.api.serializers.base import parse_body
from mcpcenter.api.viewsets import DryRunUpdateViewSet, ReadViewSet
from mcpcenter.models import Approval, GradeTerms
from mcpcenter.queries.approvals import prefetch_approval_details
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.policy.catalogue import find_role_or_tool


class ApprovalViewSet(ReadViewSet):
    """An approval is a held call or a request for access. A held call's approval has its ticket's id."""

    model = Approval
    serializer_class = ApprovalSerializer
    filterset_class = filters.ApprovalFilter
    ordering = "-created_at"
    lookup_value_regex = r"\w+"
    search_fields = ["name", "requester__username", "id"]

    def prefetch_details(self, rows: QuerySet[Approval]) -> QuerySet[Approval]:
        return prefetch_approval_details(rows)

    def _get_reviewer(self, body: dict[str, Any]) -> Actor:
        """Return whose verdict this is: the caller's, or that of the approver for whom the caller relays it."""
        return approvals.get_relayed_approver(body["approver"], by=self.actor) if "approver" in body else self.actor

    @extend_schema(request=AccessSerializer)
    def create(self, request: Request) -> Response:
        """Ask for a role or a tool, for some hours."""
        body = parse_body(AccessSerializer, request)
        role_or_tool = find_role_or_tool(body.get("role"), body.get("tool"))
        if role_or_tool is None:
            raise ValidationError(_("Name one role or one tool of the catalogue."))
        approval = request_access(role_or_tool, body["hours"], body["reason"], by=self.actor)
        return Response(self.respond_with_row(approval).data, status=201)

    @extend_schema(request=VerdictSerializer)
    @action(["post"], detail=True)
    def approve(self, request: Request, pk: str) -> Response:
        """Approve a pending request."""
        approval = self.get_object()
        body = parse_body(VerdictSerializer, request)
        approvals.approve(approval, body["reason"], by=self._get_reviewer(body))
        return self.respond_with_row(approval)

    @extend_schema(request=VerdictSerializer)
    @action(["post"], detail=True)
    def reject(self, request: Request, pk: str) -> Response:
        """Reject a pending request. The reason is shown to whoever made it."""
        approval = self.get_object()
        body = parse_body(VerdictSerializer, request)
        approvals.reject(approval, body["reason"], by=self._get_reviewer(body))
        return self.respond_with_row(approval)

    @extend_schema(request=RejectionsSerializer, responses=ApprovalSerializer(many=True))
    @action(["post"], detail=False, url_path="reject-many", pagination_class=None, filter_backends=[])
    def reject_many(self, request: Request) -> Response:
        """Reject several requests, and return those that were rejected."""
        body = parse_body(RejectionsSerializer, request)
        chosen = self.get_queryset().filter(pk__in=body["ids"])
        rejected = approvals.reject_all(chosen, body["reason"], by=self._get_reviewer(body))
        return Response(self.get_serializer(rejected, many=True).data)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def withdraw(self, request: Request, pk: str) -> Response:
        """Withdraw a request of your own."""
        approval = self.get_object()
        approvals.withdraw(approval, by=self.actor)
        return self.respond_with_row(approval)

    @extend_schema(request=AmendmentSerializer)
    @action(["post"], detail=True)
    def amend(self, request: Request, pk: str) -> Response:
        """Set the note of a request of your own, or whether its call runs as soon as it is approved."""
        approval = self.get_object()
        body = parse_body(AmendmentSerializer, request)
        require_permission(self.actor, Verb.AMEND, approval)
        with log_transaction():
            if "note" in body:
                approvals.set_note(approval, body["note"], by=self.actor)
            if "run_when_approved" in body:
                approvals.set_run_when_approved(approval, body["run_when_approved"], by=self.actor)
        return self.respond_with_row(approval)


class GradeTermsViewSet(DryRunUpdateViewSet):
    """A grade's terms say how many approvals its calls need, and how long a request stays valid."""

    model = GradeTerms
    serializer_class = TermsSerializer
    lookup_field = "grade"
    search_fields = ["grade"]
    lookup_value_regex = r"\w+"
