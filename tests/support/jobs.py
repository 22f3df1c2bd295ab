"""This module runs background jobs in the test's own thread, with no worker or broker."""

from mcpcenter.models import JobStatus
from mcpcenter.tasks.celery_app import app


def run_job(job):
    """Run a periodic job now, even if it has just run, and then the tasks that it sends. Return its result."""
    JobStatus.objects.filter(name=job.name).update(started_at=None)
    app.conf.task_always_eager = True
    try:
        return job.apply()
    finally:
        app.conf.task_always_eager = False
