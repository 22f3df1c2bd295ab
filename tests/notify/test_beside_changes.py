"""Queueing and sending notifications neither breaks a change that is under way, nor is broken by it."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import connection
from django.utils.timezone import now

from mcpcenter.actions import approvals, edits
from mcpcenter.channels.registry import CHANNEL_KINDS
from mcpcenter.models import Approval, Delivery, Role, User
from mcpcenter.notify import approval_notices, outbox_and_retries
from mcpcenter.queries.auth.actor import COMMAND_ACTOR, Actor, Interface
from tests.support.center import apply_policy

CHANNEL = {"kind": "webhook", "url": "http://127.0.0.1/hook", "key": "the-key"}


@pytest.fixture
def request_for_role(database):
    apply_policy({"users": {"admin": {"admin": True}, "dev": {}}, "roles": {"ops": {}}, "channels": {"ops": CHANNEL}})
    return Approval.objects.create(
        kind="role",
        name="ops",
        role=Role.objects.get(),
        requester=User.objects.get(username="dev"),
        hours=1,
        decide_by=now() + timedelta(days=1),
    )


@contextmanager
def queueing_just_before(statement_start):
    """Run the outbox in another thread when this one is about to send such a statement, and give it time to finish."""
    queueing = []

    def queue():
        with closing(connection):
            approval_notices.queue_approval_notifications()

    def intercept(execute, sql, *arguments):
        if sql.startswith(statement_start) and not queueing:
            queueing.append(thread.submit(queue))
            wait(queueing, timeout=0.3)
        return execute(sql, *arguments)

    with ThreadPoolExecutor(1) as thread, connection.execute_wrapper(intercept):
        yield
    queueing[0].result()


def test_a_request_is_announced_once_although_it_is_edited_meanwhile(request_for_role):
    with queueing_just_before('UPDATE "mcpcenter_approval"'):
        approvals.set_note(request_for_role, "please", by=Actor(Interface.CONSOLE, request_for_role.requester))
    approval_notices.queue_approval_notifications()
    assert [delivery.occasion for delivery in Delivery.objects.all()] == ["request"]


def test_a_user_can_be_deleted_while_their_request_is_being_announced(request_for_role):
    Approval.objects.update(state="rejected")
    with queueing_just_before('DELETE FROM "mcpcenter_approval"'):
        edits.delete(request_for_role.requester, by=COMMAND_ACTOR)
    assert not Approval.objects.exists()


def test_no_database_connection_is_held_while_a_channel_is_waited_for(request_for_role, monkeypatch):
    held = []
    webhook = replace(CHANNEL_KINDS["webhook"], send=lambda destination, message: held.append(connection.connection))
    monkeypatch.setitem(CHANNEL_KINDS, "webhook", webhook)
    approval_notices.queue_approval_notifications()
    outbox_and_retries.attempt_delivery(Delivery.objects.get())
    assert held == [None]
