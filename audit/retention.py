"""Moving old events to the archive. Only what has been read back and verified leaves the database."""

import time
from datetime import datetime
from itertools import islice, takewhile

from audit import archive
from audit.log import log_transaction
from audit.models import Event
from audit.verify import ChainVerifier, ensure_utc, find_checkpoint_problems, read_stored_rows

EVENTS_PER_FILE = 200_000
DELETE_BATCH_SIZE, PAUSE_SECONDS = 200, 0.01  # Back-to-back deletes would starve SQLite's other writers.


class LogVerificationError(Exception):
    """A log that does not verify is evidence, and stays where it is."""


def archive_before(cutoff: datetime, below_seq: int) -> int:
    """One file's worth. Returns how many events it holds."""
    with archive.lock():
        oldest = Event.objects.order_by("seq").first()
        if oldest is None or oldest.at >= cutoff:
            return 0
        chain = ChainVerifier()
        for file in archive.list_files()[-1:]:
            for row in archive.read_rows(file):
                chain.seq, chain.hash = row[0], row[2]
        start = chain.seq
        old = takewhile(
            lambda row: ensure_utc(row[3]) < cutoff, islice(read_stored_rows(start, below_seq - 1), EVENTS_PER_FILE)
        )
        drafted = archive.write_draft(row[:3] for row in old)
        if fault := next(chain.verify_rows(archive.read_rows(drafted)), None) or next(
            find_checkpoint_problems(start), None
        ):
            drafted.unlink()
            raise LogVerificationError(fault.text)
        if chain.seq > start:
            archive.publish_draft(drafted, start + 1, chain.seq)
        drafted.unlink(missing_ok=True)
        for last in range(oldest.seq, chain.seq + DELETE_BATCH_SIZE, DELETE_BATCH_SIZE):
            with log_transaction():
                Event.objects.filter(seq__lte=min(last, chain.seq)).delete()
            time.sleep(PAUSE_SECONDS)
        return chain.seq - start
