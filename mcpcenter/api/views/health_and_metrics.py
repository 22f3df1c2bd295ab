"""Readiness and metrics."""

from collections.abc import Iterator
from typing import Any

from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse
from drf_spectacular.utils import extend_schema
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from rest_framework.request import Request

from audit.models import Head
from mcpcenter.api.authentication import get_actor
from mcpcenter.api.query_parameters import NO_FORMAT_PARAMETER, StrictQueryView
from mcpcenter.calls.service import CallService
from mcpcenter.models import Alert, Approval, Server
from mcpcenter.queries.audit_log.call_stats import sum_recent_stats
from mcpcenter.queries.auth.permissions import Verb, require_permission


def healthz(request: HttpRequest) -> HttpResponse:
    try:
        Head.objects.get()
    except Error:
        return JsonResponse({"status": "the database does not answer"}, status=503)
    return JsonResponse({"status": "ok"})


class MetricsCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        calls = CounterMetricFamily(
            "mcpcenter_calls", "Calls since this process started.", labels=["server", "outcome"]
        )
        for labels, count in (CallService.serving.outcome_counts if CallService.serving else {}).items():
            calls.add_metric(labels, count)
        yield calls
        recent = sum_recent_stats()
        for name, figure in (("p95_milliseconds", "p95_ms"), ("success_percent", "success")):
            gauge = GaugeMetricFamily(
                f"mcpcenter_{name}", "Of all processes' last 10 to 15 minutes.", labels=["server"]
            )
            for server, figures in recent.items():
                if server and (value := getattr(figures, figure)) is not None:
                    gauge.add_metric([server], value)
            yield gauge
        alerts = GaugeMetricFamily("mcpcenter_alert", "Conditions that hold.", labels=["condition", "about"])
        for alert in Alert.objects.all():
            alerts.add_metric([alert.condition, alert.about], 1)
        yield alerts
        pending = Approval.objects.filter(state=Approval.State.PENDING).count()
        yield GaugeMetricFamily("mcpcenter_pending_approvals", "Requests that wait for approvers.", pending)


class Metrics(StrictQueryView):
    """For Prometheus, with an auditor's or administrator's API token."""

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force=True)

    @extend_schema(parameters=[NO_FORMAT_PARAMETER], responses={(200, "text/plain"): str})
    def get(self, request: Request) -> HttpResponse:
        require_permission(get_actor(request), Verb.MEASURE, Server)
        return HttpResponse(generate_latest(MetricsCollector()), CONTENT_TYPE_LATEST)
