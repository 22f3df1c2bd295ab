"""This module verifies the audit log, and moves its old events to the archive."""

from collections.abc import Iterable
from datetime import timedelta
from itertools import islice
from pathlib import Path

from django.conf import settings
from django.utils.timezone import now

from audit import retention
from audit.models import Head
from audit.verify import ProgressCallback, find_integrity_problems
from mcpcenter.actions.change_events import record_event
from mcpcenter.models import Progress, Verification
from mcpcenter.queries.auth.actor import CENTER_ACTOR

MAX_REPORTED_ERRORS = 50
VERIFICATION_INTERVAL = timedelta(days=1)


def verify_log(
    on_progress: ProgressCallback = lambda done, total: None, more_checkpoints: Iterable[Path] = ()
) -> Verification:
    """Check the log and its archive against the chain and the checkpoints, and store and return the result."""
    events = Head.objects.get().seq
    problems = islice(find_integrity_problems(on_progress, more_checkpoints), MAX_REPORTED_ERRORS)
    return Verification.objects.create(events=events, fault="\n".join(problem.text for problem in problems))


def verify_and_archive_if_due() -> None:
    """Verify the log once a day and, if it is intact, archive the events that are past their retention."""
    if Verification.objects.filter(at__gt=now() - VERIFICATION_INTERVAL, is_scheduled=True).exists():
        return
    verification = verify_log()
    Verification.objects.filter(pk=verification.pk).update(is_scheduled=True)
    if settings.RETENTION_DAYS and not verification.fault:
        cutoff = now() - timedelta(days=settings.RETENTION_DAYS)
        while archived := retention.archive_before(cutoff, below_seq=Progress.get_position("figures")):
            record_event("log.archived", by=CENTER_ACTOR, events=archived)
