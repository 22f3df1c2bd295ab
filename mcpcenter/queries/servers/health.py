"""This module reads servers' health checks: which have failed, and how far each got."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery

from mcpcenter.models import Health, Server
from mcpcenter.queries.messages.server_errors import STEP_LABELS, format_failure
from mcpcenter.upstream.diagnosis_steps import DiagnosisStep, is_down, list_diagnosis_steps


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


def list_failing_server_ids() -> set[int]:
    """Return the ids of the servers that were down at their last health check."""
    return {pk for pk, cause in select_with_last_check().values_list("pk", "last_cause") if cause and is_down(cause)}


def select_with_last_check() -> QuerySet[Any]:
    """Select the servers that the center checks, with the `checked_at` and `last_cause` of their last check."""
    last = Health.objects.filter(server=OuterRef("pk")).order_by("-pk")[:1]
    servers = Server.objects.filter(enabled=True, local=False)
    return servers.annotate(checked_at=Subquery(last.values("at")), last_cause=Subquery(last.values("cause")))
