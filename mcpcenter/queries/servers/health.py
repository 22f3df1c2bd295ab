"""A check's result, step by step."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import OuterRef, Subquery
from django.utils.timezone import now

from mcpcenter.models import Health, Server
from mcpcenter.queries.messages import STEP_LABELS, format_failure
from mcpcenter.upstream.diagnosis_steps import DiagnosisStep, list_diagnosis_steps
from mcpcenter.upstream.errors import ErrorCause

URL_CHECK_INTERVAL = timedelta(minutes=1)
PROCESS_CHECK_INTERVAL = timedelta(minutes=10)  # Each check starts one.


@dataclass(frozen=True, slots=True)
class StepResult:
    title: str
    problem: str = ""


def list_step_results(health: Health) -> Iterator[StepResult]:
    """Those that passed, and the first that did not."""
    for step in list_diagnosis_steps(health.server.url, sandbox=health.server.sandbox):
        if step == health.step:
            break
        yield StepResult(str(STEP_LABELS[step]))
    if health.cause:
        yield StepResult(str(STEP_LABELS[DiagnosisStep(health.step)]), format_failure(health.cause, health.detail))


def find_servers_due_for_check() -> Iterator[Server]:
    last = Health.objects.filter(server=OuterRef("pk")).order_by("-pk")[:1]
    latest = {"checked_at": Subquery(last.values("at")), "last_cause": Subquery(last.values("cause"))}
    servers: Iterable[Any] = Server.objects.filter(enabled=True, local=False).annotate(**latest)
    for server in servers:
        pause = PROCESS_CHECK_INTERVAL if server.command and server.first_discovered_at else URL_CHECK_INTERVAL
        if server.last_cause == ErrorCause.INSTALLING or (server.first_discovered_at is None and not server.command):
            pause = timedelta(0)
        if server.checked_at is None or abs(now() - server.checked_at) >= pause:  # The clock may have been set back.
            yield server
