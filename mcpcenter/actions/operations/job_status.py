"""This module stores the state of the background worker and its jobs. None of it goes to the audit log."""

from datetime import timedelta

from django.db.models import F
from django.utils.timezone import now

from mcpcenter.models import JobStatus


def claim_run(name: str, min_interval: timedelta) -> bool:
    """Record that a job starts and return True, unless some worker started it within `min_interval`."""
    started_at = JobStatus.objects.get_or_create(name=name)[0].started_at
    if started_at and abs(now() - started_at) < min_interval:  # The clock may have been set back.
        return False
    return JobStatus.objects.filter(name=name, started_at=started_at).update(started_at=now()) == 1


def record_job_failure(name: str) -> None:
    JobStatus.objects.get_or_create(name=name)
    JobStatus.objects.filter(name=name).update(failed_at=now(), failures=F("failures") + 1)


def record_heartbeat() -> None:
    """Record that a worker receives and runs jobs."""
    JobStatus.objects.update_or_create(name=JobStatus.WORKER, defaults={"started_at": now()})


def record_worker_restart() -> None:
    """Record that a worker was replaced because it had ended or hung."""
    record_job_failure(JobStatus.WORKER)
