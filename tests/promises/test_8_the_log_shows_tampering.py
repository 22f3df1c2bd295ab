"""Promise 8: verification finds and locates any tampering with the audit log."""

from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db.models import F, Value
from django.db.models.functions import Replace

from audit import checkpoints
from audit.chain import compute_hash
from audit.log import Entry, log_transaction
from audit.models import Event, Head
from audit.verify import find_integrity_problems, read_stored_rows


@pytest.fixture(autouse=True)
def ten_events(database):
    for number in range(10):
        with log_transaction() as log:
            log.append(Entry("test.noted", {"actor": f"user{number}\0", "text": "退款\0", "duration_ms": 0.1 * number}))
    checkpoints.write()


def fifth_event():
    return Event.objects.filter(seq=5)


def swap_two_events():
    for old, new in ((5, 99), (6, 5), (99, 6)):
        Event.objects.filter(seq=old).update(seq=new)


def cut_the_end_and_mend_the_head():
    Event.objects.filter(seq__gt=7).delete()
    Head.objects.update(seq=7, hash=Event.objects.get(seq=7).hash)


def cut_and_write_on():
    cut_the_end_and_mend_the_head()
    with log_transaction() as log:
        for _ in range(5):
            log.append(Entry("test.noted", {}))


def rewrite_without_the_key():
    body = fifth_event().get().body.replace("退款", "查询")
    fifth_event().update(body=body, hash=compute_hash(b"a guess", Event.objects.get(seq=4).hash, body.encode()))


TAMPERINGS = {
    "edit": (lambda: fifth_event().update(body=Replace("body", Value("退款"), Value("查询"))), 5),
    "garble": (lambda: fifth_event().update(body="[]"), 5),
    "search column": (lambda: fifth_event().update(actor="someone"), 5),
    "time": (lambda: fifth_event().update(at=F("at") - timedelta(days=1)), 5),
    "rewrite": (rewrite_without_the_key, 5),
    "remove": (lambda: fifth_event().delete(), 5),
    "remove the first": (lambda: Event.objects.filter(seq=1).delete(), 1),
    "remove the last": (lambda: Event.objects.filter(seq=10).delete(), 10),
    "reorder": (swap_two_events, 5),
    "insert": (lambda: Event.objects.create(**fifth_event().values().get() | {"seq": 11}), 11),
    "cut": (cut_the_end_and_mend_the_head, 10),
    "cut and write on": (cut_and_write_on, 10),
}


def test_an_untouched_log_verifies():
    output = StringIO()
    call_command("verify_audit", stdout=output)
    assert "intact: 10 events" in output.getvalue()


@pytest.mark.parametrize(("tamper", "seq"), TAMPERINGS.values(), ids=TAMPERINGS)
def test_tampering_is_found_and_located(tamper, seq):
    tamper()
    assert next(find_integrity_problems()).seq == seq
    with pytest.raises(CommandError, match=rf"vents? (from )?{seq}\b"):
        call_command("verify_audit")


def test_checkpoints_are_not_looked_up_one_by_one(settings, django_assert_max_num_queries):
    settings.CHECKPOINT_FILE.write_bytes(settings.CHECKPOINT_FILE.read_bytes() * 5000)
    with django_assert_max_num_queries(15):
        assert list(find_integrity_problems()) == []


def test_a_forged_checkpoint_is_found(settings):
    cut_the_end_and_mend_the_head()
    last = Event.objects.get(seq=7)
    settings.CHECKPOINT_FILE.write_text(f'{{"seq": 7, "hash": "{last.hash}", "key": 1, "signature": "0"}}\n')
    assert "not signed by this center" in next(find_integrity_problems()).text


@pytest.mark.parametrize("last", [2, 5, 6, 10])
def test_the_log_is_read_in_pages_up_to_the_last_event_asked_for(monkeypatch, last):
    monkeypatch.setattr("audit.verify.PAGE_SIZE", 3)
    assert [row[0] for row in read_stored_rows(2, last)] == list(range(3, last + 1))
