"""This module routes the REST API, and the other URLs that programs use, such as the registry API and the metrics."""

from django.urls import include, path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView
from rest_framework.routers import SimpleRouter

from mcpcenter.api.views import (
    approvals,
    audit_log,
    center_settings,
    client,
    health_and_metrics,
    host_config,
    mcp_registry,
    notifications,
    roles,
    rules,
    secrets,
    server_import,
    servers,
    skills,
    tokens,
    users,
)

VIEW_SETS = {
    "servers": servers.ServerViewSet,
    "tools": servers.ToolViewSet,
    "secrets": secrets.SecretViewSet,
    "exposures": secrets.ExposureViewSet,
    "users": users.UserViewSet,
    "roles": roles.RoleViewSet,
    "memberships": roles.MembershipViewSet,
    "grants": roles.GrantViewSet,
    "approvers": roles.ApproverViewSet,
    "rules": rules.RuleViewSet,
    "limits": rules.LimitViewSet,
    "skills": skills.SkillViewSet,
    "checks": skills.CheckViewSet,
    "tokens": tokens.TokenViewSet,
    "approvals": approvals.ApprovalViewSet,
    "grades": approvals.GradeTermsViewSet,
    "providers": users.ProviderViewSet,
    "channels": notifications.ChannelViewSet,
    "deliveries": notifications.DeliveryViewSet,
    "calls": audit_log.CallViewSet,
    "changes": audit_log.ChangeViewSet,
    "events": audit_log.EventViewSet,
}

router = SimpleRouter()
for prefix, view_set in VIEW_SETS.items():
    router.register(prefix, view_set, basename=prefix)

center_view = center_settings.CenterViewSet.as_view({"get": "retrieve", "patch": "partial_update"})

urlpatterns = [
    path("api/v1/", include(router.urls)),
    path("api/v1/config/<str:host>/", host_config.ConfigView.as_view(), name="config"),
    path("api/v1/center/", center_view, name="center"),
    path("api/v1/explain/", rules.ExplainView.as_view(), name="explain"),
    path("api/v1/schema/", SpectacularAPIView.as_view(), name="schema"),
    path("api/v1/docs/", SpectacularSwaggerSplitView.as_view(), name="docs"),
    path("api/v1/import/", server_import.ImportView.as_view(), name="import"),
    path("api/v1/client/login/", client.LoginView.as_view()),
    path("api/v1/client/setup/", client.SetupView.as_view()),
    path("api/v1/client/tokens/", client.HostTokensView.as_view()),
    path("api/v1/client/servers/<slug:slug>/", client.LocalServerView.as_view()),
    path("mcpcenter.pyz", client.download_client),
    path("v0.1/servers", mcp_registry.DirectoryView.as_view()),
    path("v0.1/servers/<path:name>/versions", mcp_registry.DirectoryView.as_view()),
    path("v0.1/servers/<path:name>/versions/<str:version>", mcp_registry.DirectoryView.as_view()),
    path("healthz", health_and_metrics.healthz, name="healthz"),
    path("metrics", health_and_metrics.Metrics.as_view(), name="metrics"),
]
