from django.urls import include, path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView
from rest_framework.routers import SimpleRouter

from mcpcenter.api import (
    approvals,
    client,
    config,
    controls,
    directory,
    exposures,
    importing,
    log,
    operations,
    people,
    policy,
    registry,
    skills,
)

router = SimpleRouter()
for prefix, view_set in {
    "servers": registry.Servers,
    "tools": registry.Tools,
    "secrets": registry.Secrets,
    "exposures": exposures.Exposures,
    "users": people.Users,
    "roles": people.Roles,
    "memberships": people.Memberships,
    "grants": people.Grants,
    "approvers": people.Approvers,
    "rules": policy.Rules,
    "limits": policy.Limits,
    "skills": skills.Skills,
    "checks": skills.Checks,
    "tokens": people.Tokens,
    "approvals": approvals.Approvals,
    "grades": controls.Grades,
    "providers": people.Providers,
    "channels": controls.Channels,
    "deliveries": controls.Deliveries,
    "calls": log.Calls,
    "changes": log.Changes,
    "events": log.Events,
}.items():
    router.register(prefix, view_set, basename=prefix)

urlpatterns = [
    path("api/v1/", include(router.urls)),
    path("api/v1/config/<str:host>/", config.Config.as_view(), name="config"),
    path("api/v1/center/", controls.Center.as_view({"get": "retrieve", "patch": "partial_update"}), name="center"),
    path("api/v1/explain/", policy.Explain.as_view(), name="explain"),
    path("api/v1/schema/", SpectacularAPIView.as_view(), name="schema"),
    path("api/v1/docs/", SpectacularSwaggerSplitView.as_view(), name="docs"),
    path("api/v1/import/", importing.Import.as_view(), name="import"),
    path("api/v1/client/login/", client.Login.as_view()),
    path("api/v1/client/setup/", client.Setup.as_view()),
    path("api/v1/client/tokens/", client.HostTokens.as_view()),
    path("api/v1/client/servers/<slug:slug>/", client.LocalServer.as_view()),
    path("mcpcenter.pyz", client.download),
    path("v0.1/servers", directory.Directory.as_view()),
    path("v0.1/servers/<path:name>/versions", directory.Directory.as_view()),
    path("v0.1/servers/<path:name>/versions/<str:version>", directory.Directory.as_view()),
    path("healthz", operations.healthz, name="healthz"),
    path("metrics", operations.Metrics.as_view(), name="metrics"),
]
