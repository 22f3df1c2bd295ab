"""This module lists all approval requests, past ones too, and edits the approval terms of each grade."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from mcpcenter.console.admin_base.model_admin import CenterAdmin, ReadOnlyAdmin
from mcpcenter.console.display.template_filters import format_badge
from mcpcenter.models import Approval
from mcpcenter.queries.approvals import prefetch_approval_details


class ApprovalAdmin(ReadOnlyAdmin):
    """This admin lists the requests, and leads from each to the page on which it is decided."""

    list_display = ["name", "kind", "requester", "grade_badge", "status", "approval_count", "created_at"]
    list_filter = ["state", "kind"]
    search_fields = ["name", "requester__username", "id"]
    ordering = ["-created_at"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Approval]:
        return prefetch_approval_details(super().get_queryset(request))

    def render_row(self, request: HttpRequest, row: Approval, **extra_context: object) -> HttpResponse:
        return redirect("admin:approval", row.pk)

    @admin.display(description=_("grade"))
    def grade_badge(self, approval: Approval) -> str:
        return format_badge(approval.grade)

    @admin.display(description=_("state"))
    def status(self, approval: Approval) -> str:
        return format_badge(approval.state)

    @admin.display(description=_("approvals"))
    def approval_count(self, approval: Approval) -> str:
        return f"{len(approval.approved_by)} / {approval.needed}"


class GradeTermsAdmin(CenterAdmin):
    """This admin sets how many approvals each grade needs, and how long a request stays valid."""

    previews_changes = True
    list_display = fields = ["grade", "approvals", "minutes_to_decide", "minutes_to_run", "requester_confirms"]
