"""The admin site, which every signed-in user may enter."""

from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from unfold.sites import UnfoldAdminSite

from mcpcenter.console.admin_base.model_admin import get_actor
from mcpcenter.console.display.setup_checklist import checklist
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
    server_import,
    tool_review,
    try_tool,
)

UNUSED = {"password_change_done", "view_on_site", "search"}


class CenterSite(UnfoldAdminSite):
    final_catch_all_view = False

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        steps = checklist(get_actor(request))
        upcoming = next((step for step in steps if not step.is_done), None)
        return {**super().each_context(request), "checklist": steps, "next_step": upcoming}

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
        pages = [
            ("connect/", connect_host.Connect, "connect"),
            ("connect/client/", client_login.ClientLogin, "client_login"),
            ("credentials/", my_credentials.Credentials, "credentials"),
            ("credentials/<slug:slug>/callback/", my_credentials.Callback, "account_callback"),
            ("account/", my_account.MyAccount, "account"),
            ("import/", server_import.Import, "import"),
            ("explain/", explain.Explain, "explain"),
            ("matrix/", explain.Matrix, "matrix"),
            ("try/", try_tool.TryIt, "try"),
            ("catalogue/", catalogue.Catalogue, "catalogue"),
            ("catalogue/ask/", catalogue.AskForAccess, "ask"),
            ("pending-count/", approval_queue.Count, "pending_count"),
            ("approvals/", approval_queue.Queue, "queue"),
            ("approvals/<slug:ticket>/", approval_request.ApprovalPage, "approval"),
            ("servers/<slug:slug>/review/", tool_review.Review, "review"),
        ]
        ours = [path(route, self.admin_view(page.as_view(site=self)), name=name) for route, page, name in pages]
        return ours + [url for url in super().get_urls() if getattr(url, "name", None) not in UNUSED]
