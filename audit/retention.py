"""This module moves old events to the archive. Only what has been read back and verified leaves the database."""

import time
from datetime import datetime
from itertools import chain, islice, takewhile

from audit import archive
from audit.log import log_transaction
from audit.models import Event
from audit.verify import ChainVerifier, ensure_utc, find_checkpoint_problems, read_stored_rows

EVENTS_PER_FILE = 200_000
DELETE_BATCH_SIZE = 200
PAUSE_SECONDS = 0.01  # Back-to-back deletes would starve SQLite's other writers.


class LogVerificationError(Exception):
    """The log does not verify. That makes it evidence, so its events stay where they are."""


def archive_before(cutoff: datetime, below_seq: int) -> int:
    """Archive up to one file of the events older than `cutoff` and numbered below `below_seq`. Return their count."""
    with archive.lock():
        oldest = Event.objects.order_by("seq").first()
        if oldest is None or oldest.at >= cutoff:
            return 0
        verifier = _build_verifier_at_archive_end()
        archived_seq = verifier.seq
        candidates = islice(read_stored_rows(archived_seq, below_seq - 1), EVENTS_PER_FILE)
        old_rows = takewhile(lambda row: ensure_utc(row[3]) < cutoff, candidates)
        draft = archive.write_draft(row[:3] for row in old_rows)
        problems = chain(verifier.verify_rows(archive.read_rows(draft)), find_checkpoint_problems(archived_seq))
        if problem := next(problems, None):
            draft.unlink()
            raise LogVerificationError(problem.text)
        if verifier.seq > archived_seq:
            archive.publish_draft(draft, archived_seq + 1, verifier.seq)
        draft.unlink(missing_ok=True)
        _delete_events(oldest.seq, verifier.seq)
        return verifier.seq - archived_seq


def _build_verifier_at_archive_end() -> ChainVerifier:
    """Return a verifier that expects the event after the last archived one."""
    verifier = ChainVerifier()
    for file in archive.list_files()[-1:]:
        for seq, _text, stored_hash in archive.read_rows(file):
            verifier.move_to(seq, stored_hash)
    return verifier


def _delete_events(first: int, last: int) -> None:
    """Delete the events from `first` up to and including `last`, a few at a time."""
    for batch_end in range(first, last + DELETE_BATCH_SIZE, DELETE_BATCH_SIZE):
        with log_transaction():
            Event.objects.filter(seq__lte=min(batch_end, last)).delete()
        time.sleep(PAUSE_SECONDS)
