"""Door: Celery. Every task is a sweep over our own tables, so a lost message only delays it."""

import warnings
from collections.abc import Callable
from functools import wraps
from threading import Lock, Thread

from celery import Celery
from celery.beat import Scheduler, Service
from celery.exceptions import SecurityWarning
from django.conf import settings
from django.core.management import call_command
from django.db import connection

from mcpcenter.actions import access, approvals, connections, digest, subscriptions, upkeep
from mcpcenter.calls.discovery import discover
from mcpcenter.notify import alerts, outbox
from mcpcenter.queries.actor import CENTER
from mcpcenter.queries.health import due_for_check

app = Celery("mcpcenter")
SWEEPS = {"check_servers": 10, "expire": 30, "notify": 2, "take_in": 5, "watch": 30, "maintain": 600}
app.conf.update(
    broker_url=settings.BROKER_URL or "filesystem://localhost//",
    broker_connection_retry_on_startup=True,
    task_ignore_result=True,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    beat_schedule={
        name: {"task": name, "schedule": seconds, "options": {"expires": seconds}} for name, seconds in SWEEPS.items()
    },
)
if not settings.BROKER_URL:
    app.conf.broker_transport_options = {
        "data_folder_in": str(settings.BROKER_DIR),
        "data_folder_out": str(settings.BROKER_DIR),
        "control_folder": str(settings.BROKER_DIR / "control"),
    }


def sweep(work: Callable[[], None]) -> Callable[[], None]:
    busy = Lock()  # A slow sweep outlasts its period, and must not take the other sweeps' threads.

    @wraps(work)
    def task() -> None:
        if busy.acquire(blocking=False):
            try:
                work()
            finally:
                busy.release()
                connection.close()

    return app.task(name=work.__name__)(task)


@sweep
def check_servers() -> None:
    discover(due_for_check(), by=CENTER)


@sweep
def notify() -> None:
    outbox.fill()
    outbox.deliver()


@sweep
def expire() -> None:
    approvals.expire()
    access.remove_expired()
    upkeep.forget_results()
    subscriptions.forget_old()
    call_command("clearsessions")


@sweep
def take_in() -> None:
    digest.catch_up()


@sweep
def watch() -> None:
    alerts.check()


@sweep
def maintain() -> None:
    alerts.send_checkpoint()
    outbox.forget_old()
    connections.forget_old()
    digest.forget_old()
    upkeep.daily()


def work() -> None:
    settings.BROKER_DIR.mkdir(mode=0o700, exist_ok=True)
    for name in SWEEPS:  # The schedule would wait a whole period first.
        app.send_task(name, expires=SWEEPS[name])
    # Threads, because a forked child would cost memory and survive its parent.
    Thread(target=Service(app, scheduler_cls=Scheduler).start, daemon=True).start()
    warnings.simplefilter("ignore", SecurityWarning)  # It is about pickled messages, which are not accepted.
    app.Worker(pool="threads", concurrency=len(SWEEPS), quiet=True, loglevel="WARNING").start()
