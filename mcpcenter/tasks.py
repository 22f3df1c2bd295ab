"""Door: Celery. Every task is a sweep over our own tables, so a lost message only delays it."""

import os
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from itertools import count
from threading import Thread

from celery import Celery
from celery.exceptions import SecurityWarning
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from kombu.exceptions import OperationalError

from audit.database import exclusive_lock
from mcpcenter.actions import access_requests, approvals
from mcpcenter.actions.audit_log import rollups, verification_and_retention
from mcpcenter.actions.calls import limit_usage, results, runs, subscriptions, tickets
from mcpcenter.actions.people import oauth_hosts
from mcpcenter.calls.discovery.discover import discover_servers
from mcpcenter.calls.run_check import run_check
from mcpcenter.models import Progress
from mcpcenter.notify import alerts, outbox
from mcpcenter.queries.auth.actor import CENTER_ACTOR
from mcpcenter.queries.checks import iter_due_checks
from mcpcenter.queries.servers.health import find_servers_due_for_check

app = Celery("mcpcenter")
SWEEPS = {"check_servers": 10, "expire": 30, "notify": 2, "take_in": 5, "watch": 30, "run_checks": 30, "maintain": 600}
app.conf.update(
    broker_url=settings.BROKER_URL or "filesystem://localhost//",
    broker_connection_retry_on_startup=True,
    task_ignore_result=True,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    broker_connection_max_retries=None,
)
if not settings.BROKER_URL:
    app.conf.broker_transport_options = {
        "data_folder_in": str(settings.BROKER_DIR),
        "data_folder_out": str(settings.BROKER_DIR),
        "control_folder": str(settings.BROKER_DIR / "control"),
    }


def sweep(work: Callable[[], None]) -> Callable[[], None]:
    """It runs once in each period and never beside itself, however many workers are sent it."""
    name = work.__name__

    @wraps(work)
    def task() -> None:
        try:
            with exclusive_lock(name, wait=False) as is_ours:
                # The clock may have been set back.
                if is_ours and abs(time.time() - Progress.get_position(name) / 1000) >= SWEEPS[name] * 0.9:
                    Progress.objects.update_or_create(name=name, defaults={"seq": time.time() * 1000})
                    work()
        finally:
            connection.close()

    return app.task(name=name)(task)


@sweep
def check_servers() -> None:
    discover_servers(find_servers_due_for_check(), by=CENTER_ACTOR)


@sweep
def run_checks() -> None:
    for subject in list(iter_due_checks()):
        run_check(subject, by=CENTER_ACTOR)


@sweep
def notify() -> None:
    outbox.queue_approval_notifications()
    outbox.send_due_deliveries()


@sweep
def expire() -> None:
    approvals.expire_approvals()
    runs.expire()
    tickets.delete_old()
    access_requests.remove_expired_access()
    results.delete_expired()
    subscriptions.delete_old_subscriptions()
    limit_usage.delete_expired_usage()
    call_command("clearsessions")


@sweep
def take_in() -> None:
    rollups.roll_up_new_events()


@sweep
def watch() -> None:
    alerts.update_alerts()


@sweep
def maintain() -> None:
    alerts.queue_checkpoint()
    outbox.delete_old_deliveries()
    oauth_hosts.delete_unused_registrations()
    rollups.delete_old_rollups()
    verification_and_retention.verify_and_archive_if_due()


def _schedule() -> None:
    """Celery's beat goes by the wall clock, and sends nothing for as long as that has been set back."""
    for tick in count():
        with suppress(OperationalError, OSError):  # The worker reports a broker that is down.
            for name, seconds in SWEEPS.items():
                if tick % seconds == 0:
                    app.send_task(name, expires=seconds, retry=False)
        threading.Event().wait(1)


def work() -> None:
    settings.BROKER_DIR.mkdir(mode=0o700, exist_ok=True)
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # Django's checks would load the whole console.
    # Threads, because a forked child would cost memory and survive its parent.
    Thread(target=_schedule, daemon=True).start()
    warnings.simplefilter("ignore", SecurityWarning)  # It is about pickled messages, which are not accepted.
    app.Worker(pool="threads", concurrency=len(SWEEPS), quiet=True, loglevel="WARNING").start()
