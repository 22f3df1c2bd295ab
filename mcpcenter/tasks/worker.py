"""This module starts the Celery worker. `management/worker_supervisor.py` runs it in a child process."""

import os
import warnings
from threading import Thread

from celery.exceptions import SecurityWarning
from django.conf import settings
from django.db import connection

from mcpcenter.actions.operations.job_status import record_worker_restart
from mcpcenter.tasks.celery_app import app
from mcpcenter.tasks.folder_broker import prepare_folder
from mcpcenter.tasks.scheduler import Scheduler
from mcpcenter.tasks.thread_pool import ThreadPerTaskPool
from mcpcenter.tasks.time_limits import watchdog


def run_worker(*, is_replacement: bool) -> None:
    """Schedule and run the background jobs until the process is told to stop."""
    if is_replacement:
        record_worker_restart()
    connection.close()  # Only the tasks' threads use the database from here on.
    prepare_folder(settings.BROKER_DIR)
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # Django's checks would load the whole console.
    warnings.simplefilter("ignore", SecurityWarning)  # It is about pickled messages, which are not accepted.
    Thread(target=watchdog.run, name="watchdog", daemon=True).start()
    app.steps["consumer"].add(Scheduler)
    worker = app.Worker(
        pool=ThreadPerTaskPool, without_mingle=True, without_gossip=True, quiet=True, loglevel="WARNING"
    )
    worker.start()
