"""A writer that has had the log to itself does not read the head first, and still misses no other's change."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from audit.log import Entry, append_at, log_transaction, read_versions
from audit.models import Event
from audit.verify import find_integrity_problems
from mcpcenter.actions.calls.stale_decisions import StaleDecision
from mcpcenter.calls.runtime.batch_commit import BatchCommitter, LogUnavailable, PendingEvent


def noted(policy_version=None, **fields):
    return PendingEvent(Entry("test.noted", fields), policy_version)


@pytest.fixture
def alone(database):
    committer = BatchCommitter()
    assert [list(committer.commit([noted()])) for _ in range(2)] == [[1], [2]]
    return committer


def test_it_does_not_read_the_head(alone):
    with CaptureQueriesContext(connection) as queries:
        assert list(alone.commit([noted(actor="张三\0'\\"), noted(duration_ms=0.1 + 0.2)])) == [3, 4]
    assert not [query for query in queries if query["sql"].startswith("SELECT")]
    assert list(find_integrity_problems()) == []


def test_it_writes_after_what_another_wrote(alone):
    assert list(BatchCommitter().commit([noted()])) == [3]
    assert list(alone.commit([noted()])) == [4]
    assert list(find_integrity_problems()) == []


def test_a_change_that_commits_while_it_waits_makes_its_call_stale(alone, monkeypatch):
    version = read_versions()[0]
    is_appending = threading.Event()

    def append(*arguments):
        is_appending.set()
        return append_at(*arguments)

    def commit():
        with closing(connection):
            return alone.commit([noted(version), noted()])

    monkeypatch.setattr("mcpcenter.calls.runtime.batch_commit.append_at", append)
    with ThreadPoolExecutor() as threads:
        with log_transaction() as log:
            log.changed_parts.add("role:1")
            committing = threads.submit(commit)
            assert is_appending.wait(10)
            assert not wait([committing], timeout=0.1).done
        started, closed = committing.result()
    assert (type(started), closed, Event.objects.count()) == (StaleDecision, 3, 3)


def test_a_bad_event_fails_alone(alone):
    first, second, third = alone.commit([noted(closes=1), noted(closes=1), noted()])
    assert (first, type(second), third) == (3, LogUnavailable, 4)
    assert list(find_integrity_problems()) == []
