"""This module lists every background job with its schedule. Each is a Celery task, so one failure skips no other."""

from django.core.management import call_command

from mcpcenter.actions import access_requests, approvals
from mcpcenter.actions.audit_log import kept_results, rollups, verification_and_retention
from mcpcenter.actions.calls import limit_usage, skill_runs, subscriptions, tickets
from mcpcenter.actions.operations import job_status
from mcpcenter.actions.people import oauth_hosts
from mcpcenter.calls.discovery.discover import discover_servers
from mcpcenter.calls.run_check import run_check
from mcpcenter.models import Check, CheckResult, Server
from mcpcenter.notify import alerts, approval_notices, outbox_and_retries
from mcpcenter.queries.auth.actor import CENTER_ACTOR
from mcpcenter.queries.checks import iter_due_checks, select_checkable_servers, select_results
from mcpcenter.queries.servers.check_schedule import find_servers_due_for_check
from mcpcenter.queries.servers.health import list_failing_server_ids
from mcpcenter.queries.worker_status import HEARTBEAT_SECONDS
from mcpcenter.tasks.job_runner import Lane, item_job, periodic_job

MINUTE = 60
HOUR = 3600


@periodic_job(every=HEARTBEAT_SECONDS)
def heartbeat() -> None:
    job_status.record_heartbeat()


# The audit log


@periodic_job(every=10 * MINUTE, time_limit=24 * HOUR)
def verify_and_archive_log() -> None:
    verification_and_retention.verify_and_archive_if_due()


@periodic_job(every=5, time_limit=HOUR)
def roll_up_events() -> None:
    rollups.roll_up_new_events()


@periodic_job(every=10 * MINUTE, time_limit=HOUR)
def delete_old_rollups() -> None:
    rollups.delete_old_rollups()


# Servers and checks


@periodic_job(every=10)
def start_server_checks() -> None:
    failing_ids = list_failing_server_ids()
    for server in find_servers_due_for_check():
        check_server.delay(_choose_lane(server, failing_ids), server.pk)


@item_job(time_limit=10 * MINUTE)
def check_server(server_id: int) -> None:
    discover_servers(find_servers_due_for_check(only_id=server_id), by=CENTER_ACTOR)


@periodic_job(every=30)
def start_checks() -> None:
    failing_ids = list_failing_server_ids()
    last_result_id = CheckResult.objects.order_by("-pk").values_list("pk", flat=True).first() or 0
    for subject in iter_due_checks():
        if isinstance(subject, Server):
            run_basic_check.delay(_choose_lane(subject, failing_ids), subject.pk, last_result_id)
        else:
            run_skill_check.delay(Lane.LOAD_CHECK if subject.load else Lane.SKILL_CHECK, subject.pk, last_result_id)


@item_job(time_limit=10 * MINUTE)
def run_basic_check(server_id: int, last_result_id: int) -> None:
    _run_check_once(select_checkable_servers().filter(pk=server_id).first(), last_result_id)


@item_job(time_limit=HOUR)
def run_skill_check(check_id: int, last_result_id: int) -> None:
    _run_check_once(Check.objects.filter(pk=check_id).exclude(account=None).first(), last_result_id)


def _run_check_once(subject: Check | Server | None, last_result_id: int) -> None:
    """Run a check, unless it has got a result since `last_result_id`, when it was found to be due."""
    if subject and not select_results(subject).filter(pk__gt=last_result_id, is_unattended=True).exists():
        run_check(subject, by=CENTER_ACTOR)


def _choose_lane(server: Server, failing_ids: set[int]) -> Lane:
    if server.pk in failing_ids:
        return Lane.FAILING_PROCESS_SERVER if server.command else Lane.FAILING_URL_SERVER
    return Lane.PROCESS_SERVER if server.command else Lane.URL_SERVER


# Notifications


@periodic_job(every=2)
def notify() -> None:
    try:
        approval_notices.queue_approval_notifications()
    finally:  # This is one job, so that a new request does not wait for a second interval.
        for channel_id in outbox_and_retries.list_channel_ids_with_due_deliveries():
            send_to_channel.delay(Lane.CHANNEL, channel_id)


@item_job(time_limit=30 * MINUTE)
def send_to_channel(channel_id: int) -> None:
    outbox_and_retries.send_due_deliveries(channel_id)


@periodic_job(every=30)
def update_alerts() -> None:
    alerts.update_alerts()


@periodic_job(every=10 * MINUTE)
def send_checkpoint() -> None:
    alerts.queue_checkpoint()


@periodic_job(every=10 * MINUTE)
def delete_old_deliveries() -> None:
    outbox_and_retries.delete_old_deliveries()


# Expiry


@periodic_job(every=30)
def expire_approvals() -> None:
    approvals.expire_approvals()


@periodic_job(every=30)
def expire_skill_runs() -> None:
    skill_runs.expire()


@periodic_job(every=30)
def expire_access() -> None:
    access_requests.remove_expired_access()


@periodic_job(every=30)
def delete_expired_results() -> None:
    kept_results.delete_expired()


@periodic_job(every=10 * MINUTE)
def delete_old_tickets() -> None:
    tickets.delete_old()


@periodic_job(every=10 * MINUTE)
def delete_old_subscriptions() -> None:
    subscriptions.delete_old_subscriptions()


@periodic_job(every=10 * MINUTE)
def delete_expired_usage() -> None:
    limit_usage.delete_expired_usage()


@periodic_job(every=10 * MINUTE)
def delete_expired_sessions() -> None:
    call_command("clearsessions")


@periodic_job(every=10 * MINUTE)
def delete_unused_oauth_clients() -> None:
    oauth_hosts.delete_unused_registrations()
