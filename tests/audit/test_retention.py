"""Old events move to an archive that still verifies, and nothing that fails to verify leaves the database."""

import gzip
from datetime import timedelta

import pytest
from django.utils.timezone import now

from audit import archive, checkpoints, keyring, retention
from audit.log import Entry, log_transaction
from audit.models import Event, Key
from audit.verify import find_integrity_problems
from mcpcenter.actions.change_events import record_event
from mcpcenter.actions.credentials import key_rotation
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.support.center import wait_for_event

TOMORROW = now() + timedelta(days=1)


@pytest.fixture(autouse=True)
def thirty_events(database, monkeypatch):
    monkeypatch.setattr(retention, "EVENTS_PER_FILE", 10)
    for _ in range(30):
        with log_transaction() as log:
            log.append(Entry("test.noted", {"text": "退款 1.10"}))
        checkpoints.write()


def archive_all():
    return [retention.archive_before(TOMORROW, below_seq=26) for _ in range(4)]


def test_old_events_move_to_files_that_still_verify():
    assert retention.archive_before(now() - timedelta(days=1), below_seq=26) == 0
    assert archive_all() == [10, 10, 5, 0]
    assert list(Event.objects.order_by("seq").values_list("seq", flat=True)) == [26, 27, 28, 29, 30]
    assert list(find_integrity_problems()) == []


def edit_third_event(file):
    lines = gzip.decompress(file.read_bytes()).splitlines(keepends=True)
    lines[2] = lines[2].replace(b"1.10", b"9.10")
    file.write_bytes(gzip.compress(b"".join(lines)))


@pytest.mark.parametrize(
    ("tamper", "place"),
    [(edit_third_event, 13), (lambda file: file.unlink(), 11), (lambda file: file.write_bytes(b"x"), 11)],
)
def test_tampering_with_the_archive_is_located(tamper, place):
    archive_all()
    tamper(archive.list_files()[1])
    assert next(find_integrity_problems()).seq == place


def test_what_does_not_verify_stays_in_the_database():
    Event.objects.filter(seq=4).update(body="{}")
    with pytest.raises(retention.LogVerificationError, match="Event 4"):
        archive_all()
    assert (Event.objects.count(), archive.list_files()) == (30, [])


def test_a_crash_between_archiving_and_deleting_loses_nothing():
    rows = list(Event.objects.filter(seq__range=(5, 10)))
    retention.archive_before(TOMORROW, below_seq=26)
    Event.objects.bulk_create(rows)
    assert list(find_integrity_problems()) == []
    archive_all()
    assert (Event.objects.count(), list(find_integrity_problems())) == (5, [])


def test_an_event_slipped_in_below_the_archive_s_end_is_found():
    archive_all()
    Event.objects.create(**Event.objects.values().get(seq=26) | {"seq": 7})
    assert next(find_integrity_problems()).seq == 7


def test_archives_verify_after_a_rotation_and_a_replaced_key_signs_nothing(database, monkeypatch):
    old = keyring.get_current_key(Key.Purpose.CHAIN)
    record_event("test.old", by=COMMAND_ACTOR)
    assert retention.archive_before(now(), below_seq=2**62)
    key_rotation.rotate_keys(by=COMMAND_ACTOR)
    record_event("test.new", by=COMMAND_ACTOR)
    assert list(find_integrity_problems()) == []
    monkeypatch.setattr(keyring, "get_current_key", lambda purpose: old)
    record_event("test.forged", by=COMMAND_ACTOR)
    [problem] = find_integrity_problems()
    assert problem.seq == wait_for_event("test.forged")["seq"] and "had been replaced" in problem.text
