"""This module creates and configures the Celery application."""

from celery import Celery
from django.conf import settings

app = Celery("mcpcenter", include=["mcpcenter.tasks.jobs"])
app.conf.update(
    broker_url=settings.BROKER_URL or "filesystem://localhost//",
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    task_ignore_result=True,
    task_publish_retry=False,  # The next run of the job sends the message again.
    worker_cancel_long_running_tasks_on_connection_loss=True,  # No task is affected, and it silences a warning.
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_prefetch_multiplier=0,  # The pool has a thread for every task, so no message needs to wait in the broker.
)
if not settings.BROKER_URL:
    app.conf.broker_transport = "mcpcenter.tasks.folder_broker:FolderTransport"
    app.conf.broker_transport_options = {"folder": settings.BROKER_DIR, "polling_interval": 0.5}
