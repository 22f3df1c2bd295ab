"""Verifying the log, archiving its old events, and the full results that some servers keep beside it."""

from collections.abc import Iterable
from datetime import timedelta
from itertools import islice
from pathlib import Path

import msgspec
from django.conf import settings
from django.http import Http404
from django.utils.timezone import now

from audit import keyring, retention
from audit.models import Event, Head
from audit.verify import Progress as Meter
from audit.verify import faults
from mcpcenter.actions.changes import record
from mcpcenter.models import KeptResult, Progress, Verification
from mcpcenter.policy.words import Json
from mcpcenter.queries.access import require
from mcpcenter.queries.actor import CENTER, Actor

MOST_FAULTS = 50
VERIFY_EVERY = timedelta(days=1)


def verify(meter: Meter = lambda done, total: None, more_checkpoints: Iterable[Path] = ()) -> Verification:
    events = Head.objects.get().seq
    found = "\n".join(fault.text for fault in islice(faults(meter, more_checkpoints), MOST_FAULTS))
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


def keep_result(started: int, answer: Json, minutes: int) -> None:
    sealed = keyring.seal(msgspec.json.encode(answer), f"result:{started}")
    KeptResult.objects.create(started=started, sealed=sealed, expires_at=now() + timedelta(minutes=minutes))


def read_result(call: Event, *, by: Actor) -> Json:
    require(by, "read_result", call)
    if (kept := KeptResult.unexpired(call.closes).first()) is None:
        raise Http404
    record("result.read", by=by, subject=f"call:{call.seq}", title=str(call), server=call.server)
    return msgspec.json.decode(keyring.unseal(kept.sealed, f"result:{kept.started}"), type=Json)


def forget_results() -> None:
    KeptResult.objects.filter(expires_at__lte=now()).delete()
