"""This module defines the console's admin site and routes its pages."""

from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from unfold.sites import UnfoldAdminSite

from mcpcenter.console.actor import get_actor
from mcpcenter.console.display.setup_checklist import build_checklist
from mcpcenter.console.pages import (
    approval_queue,
    approval_request,
    catalogue,
    client_login,
    connect_host,
    explain,
    home,
    my_account,
    my_credentials,
    role_matrix,
    server_import,
    tool_review,
    try_tool,
)

# Each entry is a route, its view and its URL name.
PAGES = [
    ("connect/", connect_host.ConnectHostPage, "connect"),
    ("connect/client/", client_login.ClientLoginPage, "client_login"),
    ("credentials/", my_credentials.MyCredentialsPage, "credentials"),
    ("credentials/<slug:slug>/callback/", my_credentials.OAuthCallbackPage, "account_callback"),
    ("account/", my_account.MyAccountPage, "account"),
    ("import/", server_import.ServerImportPage, "import"),
    ("explain/", explain.ExplainPage, "explain"),
    ("matrix/", role_matrix.RoleMatrixPage, "matrix"),
    ("try/", try_tool.TryToolPage, "try"),
    ("catalogue/", catalogue.CataloguePage, "catalogue"),
    ("catalogue/ask/", catalogue.AccessRequestPage, "ask"),
    ("pending-count/", approval_queue.PendingCountView, "pending_count"),
    ("approvals/", approval_queue.ApprovalQueuePage, "queue"),
    ("approvals/<slug:ticket>/", approval_request.ApprovalRequestPage, "approval"),
    ("servers/<slug:slug>/review/", tool_review.ToolReviewPage, "review"),
]
UNUSED_ADMIN_URL_NAMES = {"password_change_done", "view_on_site", "search"}


class CenterSite(UnfoldAdminSite):
    """This admin site admits every signed-in user, and leaves signing in and out to the account pages."""

    final_catch_all_view = False

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        steps = build_checklist(get_actor(request))
        next_step = next((step for step in steps if not step.is_done), None)
        return {**super().each_context(request), "checklist": steps, "next_step": next_step}

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect_to_login(request.GET.get("next", "/"))

    def logout(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("account_logout", preserve_request=True)

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("account_change_password")

    def index(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return home.Home.as_view(site=self)(request)

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> Any:
        return redirect("admin:index")

    def get_urls(self) -> list[Any]:
        page_urls = [path(route, self.admin_view(page.as_view(site=self)), name=name) for route, page, name in PAGES]
        admin_urls = [url for url in super().get_urls() if getattr(url, "name", None) not in UNUSED_ADMIN_URL_NAMES]
        return page_urls + admin_urls
