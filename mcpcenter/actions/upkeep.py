"""Verifying the log, and archiving its old events."""

from collections.abc import Iterable
from datetime import timedelta
from itertools import islice
from pathlib import Path

from django.conf import settings
from django.utils.timezone import now

from audit import retention
from audit.models import Head
from audit.verify import Advance, faults
from mcpcenter.actions.changes import record
from mcpcenter.models import Progress, Verification
from mcpcenter.queries.actor import CENTER

MOST_FAULTS = 50
VERIFY_EVERY = timedelta(days=1)


def verify(advance: Advance = lambda done, total: None, more_checkpoints: Iterable[Path] = ()) -> Verification:
    events = Head.objects.get().seq
    found = "\n".join(fault.text for fault in islice(faults(advance, more_checkpoints), MOST_FAULTS))
    return Verification.objects.create(events=events, fault=found)


def daily() -> None:
    if Verification.objects.filter(at__gt=now() - VERIFY_EVERY, is_scheduled=True).exists():
        return
    verification = verify()
    Verification.objects.filter(pk=verification.pk).update(is_scheduled=True)
    if settings.RETENTION_DAYS and not verification.fault:
        before = now() - timedelta(days=settings.RETENTION_DAYS)
        while moved := retention.archive_before(before, below=Progress.of("figures")):
            record("log.archived", by=CENTER, events=moved)
