from django.urls import include, path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView
from rest_framework.routers import SimpleRouter

from mcpcenter.api.views import (
    approvals,
    audit_log,
    center_settings,
    client,
    exposures,
    health_and_metrics,
    host_config,
    mcp_registry,
    rules,
    server_import,
    servers,
    skills,
    users,
)

router = SimpleRouter()
for prefix, view_set in {
    "servers": servers.Servers,
    "tools": servers.Tools,
    "secrets": servers.Secrets,
    "exposures": exposures.Exposures,
    "users": users.Users,
    "roles": users.Roles,
    "memberships": users.Memberships,
    "grants": users.Grants,
    "approvers": users.Approvers,
    "rules": rules.Rules,
    "limits": rules.Limits,
    "skills": skills.Skills,
    "checks": skills.Checks,
    "tokens": users.Tokens,
    "approvals": approvals.Approvals,
    "grades": center_settings.Grades,
    "providers": users.Providers,
    "channels": center_settings.Channels,
    "deliveries": center_settings.Deliveries,
    "calls": audit_log.Calls,
    "changes": audit_log.Changes,
    "events": audit_log.Events,
}.items():
    router.register(prefix, view_set, basename=prefix)

urlpatterns = [
    path("api/v1/", include(router.urls)),
    path("api/v1/config/<str:host>/", host_config.Config.as_view(), name="config"),
    path(
        "api/v1/center/", center_settings.Center.as_view({"get": "retrieve", "patch": "partial_update"}), name="center"
    ),
    path("api/v1/explain/", rules.Explain.as_view(), name="explain"),
    path("api/v1/schema/", SpectacularAPIView.as_view(), name="schema"),
    path("api/v1/docs/", SpectacularSwaggerSplitView.as_view(), name="docs"),
    path("api/v1/import/", server_import.Import.as_view(), name="import"),
    path("api/v1/client/login/", client.Login.as_view()),
    path("api/v1/client/setup/", client.Setup.as_view()),
    path("api/v1/client/tokens/", client.HostTokens.as_view()),
    path("api/v1/client/servers/<slug:slug>/", client.LocalServer.as_view()),
    path("mcpcenter.pyz", client.download),
    path("v0.1/servers", mcp_registry.Directory.as_view()),
    path("v0.1/servers/<path:name>/versions", mcp_registry.Directory.as_view()),
    path("v0.1/servers/<path:name>/versions/<str:version>", mcp_registry.Directory.as_view()),
    path("healthz", health_and_metrics.healthz, name="healthz"),
    path("metrics", health_and_metrics.Metrics.as_view(), name="metrics"),
]
