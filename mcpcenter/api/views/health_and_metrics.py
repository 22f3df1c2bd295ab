"""This module serves `/healthz` for load balancers, and `/metrics` for Prometheus."""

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
from mcpcenter.api.strict_query_view import NO_FORMAT_PARAMETER, StrictQueryView
from mcpcenter.calls.service import CallService
from mcpcenter.models import Alert, Approval, Server
from mcpcenter.queries.audit_log.call_stats import sum_recent_stats
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.worker_status import load_worker_status


def healthz(request: HttpRequest) -> HttpResponse:
    """Answer with 200 if the database can be read, and with 503 if not."""
    try:
        Head.objects.get()
    except Error:
        return JsonResponse({"status": "the database does not answer"}, status=503)
    return JsonResponse({"status": "ok"})


class MetricsCollector(Collector):
    """This collector works out every metric when Prometheus asks for it."""

    def collect(self) -> Iterator[Metric]:
        yield _collect_call_counts()
        yield from _collect_recent_stats()
        yield _collect_alerts()
        pending = Approval.objects.filter(state=Approval.State.PENDING).count()
        yield GaugeMetricFamily("mcpcenter_pending_approvals", "Requests that wait for approvers.", pending)
        yield from _collect_worker_status()


def _collect_call_counts() -> Metric:
    calls = CounterMetricFamily("mcpcenter_calls", "Calls since this process started.", labels=["server", "outcome"])
    if CallService.serving:
        for labels, count in CallService.serving.outcome_counts.items():
            calls.add_metric(labels, count)
    return calls


def _collect_recent_stats() -> list[Metric]:
    description = "Of all processes' last 10 to 15 minutes."
    p95 = GaugeMetricFamily("mcpcenter_p95_milliseconds", description, labels=["server"])
    success = GaugeMetricFamily("mcpcenter_success_percent", description, labels=["server"])
    for server, stats in sum_recent_stats().items():
        if server and stats.p95_ms is not None:
            p95.add_metric([server], stats.p95_ms)
        if server and stats.success is not None:
            success.add_metric([server], stats.success)
    return [p95, success]


def _collect_alerts() -> Metric:
    alerts = GaugeMetricFamily("mcpcenter_alert", "Conditions that hold.", labels=["condition", "about"])
    for alert in Alert.objects.all():
        alerts.add_metric([alert.condition, alert.about], 1)
    return alerts


def _collect_worker_status() -> Iterator[Metric]:
    worker = load_worker_status()
    yield GaugeMetricFamily("mcpcenter_worker_up", "Whether any background worker runs jobs.", int(worker.is_running))
    yield GaugeMetricFamily(
        "mcpcenter_worker_last_heartbeat_timestamp_seconds",
        "When a background worker last reported, or 0.",
        worker.last_heartbeat.timestamp() if worker.last_heartbeat else 0,
    )
    yield CounterMetricFamily(
        "mcpcenter_worker_restarts", "Workers replaced after they ended or hung.", worker.restarts
    )
    failures = CounterMetricFamily("mcpcenter_job_failures", "Failed runs of background jobs.", labels=["name"])
    for job in worker.jobs:
        failures.add_metric([job.name], job.failures)
    yield failures


class Metrics(StrictQueryView):
    """For Prometheus, with an auditor's or administrator's API token."""

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force=True)

    @extend_schema(parameters=[NO_FORMAT_PARAMETER], responses={(200, "text/plain"): str})
    def get(self, request: Request) -> HttpResponse:
        require_permission(get_actor(request), Verb.MEASURE, Server)
        return HttpResponse(generate_latest(MetricsCollector()), CONTENT_TYPE_LATEST)
