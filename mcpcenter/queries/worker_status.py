"""This module reads the state of the background workers, wherever they run, for the home page and the metrics."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils.timezone import now

from mcpcenter.models import JobStatus

HEARTBEAT_SECONDS = 5
MAX_SILENCE = timedelta(seconds=20)
# This is longer than any job's interval, so that a job that always fails is always shown.
RECENT_FAILURE_PERIOD = timedelta(minutes=20)


@dataclass(frozen=True, slots=True)
class WorkerStatus:
    """This sums up all workers. One that runs jobs is enough for it to count as running."""

    last_heartbeat: datetime | None
    restarts: int
    restarted_at: datetime | None
    jobs: list[JobStatus]

    @property
    def is_running(self) -> bool:
        return _is_within(self.last_heartbeat, MAX_SILENCE)

    @property
    def was_restarted_recently(self) -> bool:
        return _is_within(self.restarted_at, RECENT_FAILURE_PERIOD)

    @property
    def recently_failed_jobs(self) -> list[JobStatus]:
        return [job for job in self.jobs if _is_within(job.failed_at, RECENT_FAILURE_PERIOD)]

    @property
    def has_problems(self) -> bool:
        return not self.is_running or bool(self.recently_failed_jobs)


def load_worker_status() -> WorkerStatus:
    jobs = {job.name: job for job in JobStatus.objects.order_by("name")}
    worker = jobs.pop(JobStatus.WORKER, JobStatus())
    return WorkerStatus(worker.started_at, worker.failures, worker.failed_at, list(jobs.values()))


def _is_within(moment: datetime | None, period: timedelta) -> bool:
    return moment is not None and abs(now() - moment) <= period  # The clock may have been set back.
