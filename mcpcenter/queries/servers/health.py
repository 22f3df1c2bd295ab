"""This module reads servers' health checks: which are due, which have failed, and how far each got."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery
from django.utils.timezone import now

from mcpcenter.models import Health, Server
from mcpcenter.queries.messages.server_errors import STEP_LABELS, format_failure
from mcpcenter.upstream.diagnosis_steps import DiagnosisStep, is_down, list_diagnosis_steps
from mcpcenter.upstream.errors import ErrorCause

URL_CHECK_INTERVAL = timedelta(minutes=1)
PROCESS_CHECK_INTERVAL = timedelta(minutes=10)  # Each check starts a process.


@dataclass(frozen=True, slots=True)
class StepResult:
    """This is one step of a health check, in the reader's language. `problem` is empty if it passed."""

    title: str
    problem: str = ""


def list_step_results(health: Health) -> Iterator[StepResult]:
    """Yield the steps of a health check that passed, and then the one that failed."""
    for step in list_diagnosis_steps(health.server.url, sandbox=health.server.sandbox):
        if step == health.step:
            break
        yield StepResult(str(STEP_LABELS[step]))
    if health.cause:
        yield StepResult(str(STEP_LABELS[DiagnosisStep(health.step)]), format_failure(health.cause, health.detail))


def find_servers_due_for_check(only_id: int | None = None) -> list[Server]:
    """Return the servers whose next health check is due. With `only_id`, consider only that server."""
    servers = _select_with_last_check()
    if only_id is not None:
        servers = servers.filter(pk=only_id)
    return [server for server in servers if _is_due(server)]


def list_failing_server_ids() -> set[int]:
    """Return the ids of the servers that were down at their last health check."""
    return {pk for pk, cause in _select_with_last_check().values_list("pk", "last_cause") if cause and is_down(cause)}


def _select_with_last_check() -> QuerySet[Any]:
    """Select the servers that the center checks, with the `checked_at` and `last_cause` of their last check."""
    last = Health.objects.filter(server=OuterRef("pk")).order_by("-pk")[:1]
    servers = Server.objects.filter(enabled=True, local=False)
    return servers.annotate(checked_at=Subquery(last.values("at")), last_cause=Subquery(last.values("cause")))


def _is_due(server: Any) -> bool:
    if server.checked_at is None or server.last_cause == ErrorCause.INSTALLING:
        return True
    if server.first_discovered_at is None and not server.command:
        return True
    interval = PROCESS_CHECK_INTERVAL if server.command and server.first_discovered_at else URL_CHECK_INTERVAL
    return bool(abs(now() - server.checked_at) >= interval)  # The clock may have been set back.
