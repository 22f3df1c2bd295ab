"""Moving old events to the archive. Only what has been read back and verified leaves the database."""

import time
from datetime import datetime
from itertools import islice, takewhile

from audit import archive
from audit.log import recording
from audit.models import Event
from audit.verify import Chain, checkpoint_faults, stored_rows, utc

EVENTS_PER_FILE = 200_000
DELETED_AT_ONCE, PAUSE_SECONDS = 200, 0.01  # Back-to-back deletes would starve SQLite's other writers.


class Unsound(Exception):
    """A log that does not verify is evidence, and stays where it is."""


def archive_before(moment: datetime, below: int) -> int:
    """One file's worth. Returns how many events it holds."""
    with archive.lock():
        oldest = Event.objects.order_by("seq").first()
        if oldest is None or oldest.at >= moment:
            return 0
        chain = Chain()
        for file in archive.files()[-1:]:
            for row in archive.read(file):
                chain.seq, chain.hash = row[0], row[2]
        start = chain.seq
        old = takewhile(lambda row: utc(row[3]) < moment, islice(stored_rows(start, below - 1), EVENTS_PER_FILE))
        drafted = archive.draft(row[:3] for row in old)
        if fault := next(chain.follow(archive.read(drafted)), None) or next(checkpoint_faults(start), None):
            drafted.unlink()
            raise Unsound(fault.text)
        if chain.seq > start:
            archive.keep(drafted, start + 1, chain.seq)
        drafted.unlink(missing_ok=True)
        for last in range(oldest.seq, chain.seq + DELETED_AT_ONCE, DELETED_AT_ONCE):
            with recording():
                Event.objects.filter(seq__lte=min(last, chain.seq)).delete()
            time.sleep(PAUSE_SECONDS)
        return chain.seq - start
