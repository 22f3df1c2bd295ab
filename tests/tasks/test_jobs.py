"""Background jobs fail one by one, are retried where that helps, and leave the audit log's lock alone."""

from datetime import timedelta

from django.db import OperationalError, connection
from django.db.models import F
from django.utils.timezone import now

from audit.log import READ_HEAD
from mcpcenter.actions.audit_log import rollups
from mcpcenter.actions.calls import tickets
from mcpcenter.actions.operations.job_status import record_worker_restart
from mcpcenter.models import (
    Block,
    Channel,
    CheckResult,
    Delivery,
    Health,
    JobStatus,
    Server,
    Tally,
    Ticket,
    Verification,
)
from mcpcenter.notify import alerts, approval_notices
from mcpcenter.queries.servers.check_schedule import find_servers_due_for_check
from mcpcenter.tasks import jobs
from mcpcenter.tasks.job_runner import PERIODIC_JOBS
from tests.support.center import list_events, make_browser
from tests.support.jobs import run_job
from tests.support.waiting import wait_until


def fail(*arguments, **options):
    raise RuntimeError("broken")


def read_metrics(center):
    return center.http(center.token("auditor", api=True)).get("/metrics").text


def make_calls(center, count):
    host = center.host("dev")
    for _ in range(count):
        host.text("shop_echo", text="a")
    wait_until(lambda: len(list_events("call.finished")) == count)


def test_a_failing_job_skips_no_other_and_is_shown(center, monkeypatch):
    monkeypatch.setattr("mcpcenter.notify.alerts.queue_checkpoint", fail)
    assert [job.name for job, _interval in PERIODIC_JOBS if run_job(job).failed()] == ["send_checkpoint"]
    assert Verification.objects.get().is_scheduled
    assert 'mcpcenter_job_failures_total{name="send_checkpoint"} 1' in read_metrics(center)
    assert "The background job send_checkpoint failed" in make_browser("admin").get("/").text
    assert "background" not in make_browser("dev").get("/").text


def test_a_check_that_raises_skips_no_other_server(center, shop, monkeypatch):
    center.add("second", url=shop.url)
    Health.objects.all().delete()
    discover_servers = jobs.discover_servers

    def fail_for_shop(servers, by):
        return fail() if servers[0].slug == "shop" else discover_servers(servers, by=by)

    monkeypatch.setattr(jobs, "discover_servers", fail_for_shop)
    run_job(jobs.start_server_checks)
    assert Health.objects.get().server.slug == "second"
    assert JobStatus.objects.get(name="check_server").failures == 1


def test_a_server_that_was_stopped_while_its_check_waited_gets_no_result(center):
    Server.objects.update(enabled=False)
    jobs.run_basic_check("url_server", Server.objects.get().pk, 0)
    assert not CheckResult.objects.exists()


def test_a_check_that_took_a_moment_is_due_again_at_the_tick_a_minute_later(center):
    for seconds, due in ((49, []), (59, ["shop"])):
        Health.objects.update(at=now() - timedelta(seconds=seconds))
        assert [server.slug for server in find_servers_due_for_check()] == due


def test_a_ticket_that_cannot_expire_holds_up_no_other(center, monkeypatch):
    host = center.host("ops1")
    for order in "123":
        host.call("shop_refund", order=order, amount=1)
    Ticket.objects.update(due_at=now())
    refuse = tickets.refuse
    attempts = []

    def fail_at_first(*arguments, **options):
        attempts.append(1)
        return fail() if len(attempts) == 1 else refuse(*arguments, **options)

    monkeypatch.setattr(tickets, "refuse", fail_at_first)
    assert run_job(jobs.expire_approvals).failed()
    assert Ticket.objects.filter(state__in=Ticket.WAITING).count() == 1


def test_a_rare_job_is_retried_after_a_database_error(database, monkeypatch):
    attempts = []

    def fail_once():
        attempts.append(1)
        if len(attempts) == 1:
            raise OperationalError("database is locked")

    monkeypatch.setattr("mcpcenter.notify.alerts.queue_checkpoint", fail_once)
    run_job(jobs.send_checkpoint)
    assert len(attempts) == 2
    assert JobStatus.objects.get(name="send_checkpoint").failures == 0


def test_jobs_that_record_nothing_do_not_take_the_logs_lock(center, monkeypatch):
    monkeypatch.setattr(rollups, "BLOCK_EVENTS", 4)
    make_calls(center, 1)
    center.host("ops1").call("shop_refund", order="1", amount=1)
    Channel.objects.create(name="hook", kind="webhook", url="${secret:absent}", key="k")
    Verification.objects.create(events=0, fault="It was edited.", is_scheduled=True)
    Health.objects.all().delete()
    # These two do take it, but only when they have something new to queue.
    approval_notices.queue_approval_notifications()
    alerts.update_alerts()
    statements = []

    def note_statement(execute, sql, *arguments):
        if connection.in_atomic_block:  # Outside a transaction, reading the head locks nothing.
            statements.append(sql)
        return execute(sql, *arguments)

    with connection.execute_wrapper(note_statement):
        for job, _interval in PERIODIC_JOBS:
            run_job(job).get()
    assert Health.objects.exists() and Tally.objects.exists() and Block.objects.exists()
    assert set(Delivery.objects.values_list("occasion", flat=True)) == {"request", "alert"}
    assert not [sql for sql in statements if sql.startswith(READ_HEAD)]


def test_a_rollup_reads_each_call_once(center, monkeypatch):
    monkeypatch.setattr(rollups, "BLOCK_EVENTS", 4)
    monkeypatch.setattr(rollups, "EVENTS_PER_BATCH", 7)
    make_calls(center, 6)
    read_calls_between = rollups.read_calls_between
    calls_read = []

    def note_calls(after, last):
        calls = read_calls_between(after, last)
        calls_read.extend(calls)
        return calls

    monkeypatch.setattr(rollups, "read_calls_between", note_calls)
    rollups.roll_up_new_events()
    assert len(calls_read) == 6 and Block.objects.exists()


def test_the_workers_state_is_on_the_home_page_and_in_the_metrics(center):
    browser = make_browser("admin")
    assert "is not responding" in browser.get("/").text
    assert "mcpcenter_worker_up 0" in read_metrics(center)

    record_worker_restart()
    run_job(jobs.heartbeat)
    page = browser.get("/").text
    assert "worker is running" in page and "was restarted" in page and "is not responding" not in page
    metrics = read_metrics(center)
    assert "mcpcenter_worker_up 1" in metrics and "mcpcenter_worker_restarts_total 1" in metrics

    JobStatus.objects.update(started_at=F("started_at") - timedelta(minutes=1))
    assert "last responded" in browser.get("/").text
    assert "mcpcenter_worker_up 0" in read_metrics(center)
