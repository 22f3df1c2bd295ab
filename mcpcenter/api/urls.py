from django.urls import include, path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerView
from rest_framework.routers import SimpleRouter

from mcpcenter.api import approvals, config, controls, log, operations, people, policy, registry

router = SimpleRouter()
for prefix, view_set in {
    "servers": registry.Servers,
    "tools": registry.Tools,
    "secrets": registry.Secrets,
    "users": people.Users,
    "roles": people.Roles,
    "memberships": people.Memberships,
    "grants": people.Grants,
    "approvers": people.Approvers,
    "rules": policy.Rules,
    "limits": policy.Limits,
    "tokens": people.Tokens,
    "approvals": approvals.Approvals,
    "grades": controls.Grades,
    "channels": controls.Channels,
    "deliveries": controls.Deliveries,
    "calls": log.Calls,
    "events": log.Events,
}.items():
    router.register(prefix, view_set, basename=prefix)

urlpatterns = [
    path("api/v1/", include(router.urls)),
    path("api/v1/config/<str:host>/", config.Config.as_view(), name="config"),
    path("api/v1/center/", controls.Center.as_view({"get": "retrieve", "patch": "partial_update"}), name="center"),
    path("api/v1/explain/", policy.Explain.as_view(), name="explain"),
    path("api/v1/schema/", SpectacularAPIView.as_view(), name="schema"),
    path("api/v1/docs/", SpectacularSwaggerView.as_view(), name="docs"),
    path("healthz", operations.healthz, name="healthz"),
    path("metrics", operations.Metrics.as_view(), name="metrics"),
]
