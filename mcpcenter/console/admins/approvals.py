"""All requests, past ones too."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from mcpcenter.console.admin_base.model_admin import ShownAdmin
from mcpcenter.console.display.template_filters import badge
from mcpcenter.models import Approval
from mcpcenter.queries.approvals import prefetch_approval_details


class ApprovalAdmin(ShownAdmin):
    list_display = ["name", "kind", "requester", "graded", "status", "given", "created_at"]
    list_filter = ["state", "kind"]
    search_fields = ["name", "requester__username", "id"]
    ordering = ["-created_at"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Approval]:
        return prefetch_approval_details(super().get_queryset(request))

    def show(self, request: HttpRequest, row: Approval) -> HttpResponse:
        return redirect("admin:approval", row.pk)

    @admin.display(description=_("grade"))
    def graded(self, approval: Approval) -> str:
        return badge(approval.grade)

    @admin.display(description=_("state"))
    def status(self, approval: Approval) -> str:
        return badge(approval.state)

    @admin.display(description=_("approvals"))
    def given(self, approval: Approval) -> str:
        return f"{len(approval.approved_by)} / {approval.needed}"
