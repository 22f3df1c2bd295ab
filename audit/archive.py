"""This module stores old events in compressed files. Each line holds an event's hash and its text, unchanged."""

import gzip
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path

import msgspec
from django.conf import settings

from audit.database import exclusive_lock

ArchivedRow = tuple[int, str, str]  # The event's number, text and hash.
READ_ERRORS = (OSError, EOFError, ValueError, zlib.error)  # Reading a damaged file raises one of these.


class _Line(msgspec.Struct):
    """This is one line of an archive file."""

    seq: int
    hash: str
    event: msgspec.Raw


class _EventHeader(msgspec.Struct):
    """These are the fields of an event that pair a start with the event that closes it."""

    at: datetime
    kind: str
    closes: int | None = None


def lock() -> AbstractContextManager[bool]:
    """Lock the archive, since events must not move into it while the log is being verified or backed up."""
    return exclusive_lock("archive")


def list_files() -> list[Path]:
    """Return the archive's files, oldest first."""
    return sorted(settings.ARCHIVE_DIR.glob("*.jsonl.gz"))


def read_rows(file: Path) -> Iterator[ArchivedRow]:
    """Yield the events in an archive file. Raise one of READ_ERRORS if it is damaged."""
    with gzip.open(file) as lines:
        for line in map(msgspec.json.Decoder(_Line).decode, lines):
            yield line.seq, bytes(line.event).decode(), line.hash


def find_start_time(seq: int) -> datetime | None:
    """Return the time of an archived start whose closing event came after its file, or None if it cannot be read."""
    with suppress(*READ_ERRORS):  # Verification reports a damaged file.
        for file in list_files():
            first, last = map(int, file.name.partition(".")[0].split("-"))
            if first <= seq <= last:
                return _read_unclosed_starts(file, file.stat().st_mtime_ns).get(seq)
    return None


@lru_cache(maxsize=16)
def _read_unclosed_starts(file: Path, modified_at: int) -> dict[int, datetime]:
    """Return the times of the starts that the file does not close. `modified_at` is only part of the cache's key."""
    decode = msgspec.json.Decoder(_EventHeader).decode
    times = {}
    for seq, text, _hash in read_rows(file):
        header = decode(text)
        if header.kind.endswith(".started"):
            times[seq] = header.at
        elif header.closes:
            times.pop(header.closes, None)
    return times


def write_draft(rows: Iterable[ArchivedRow]) -> Path:
    """Write the rows durably to a file that is not yet part of the archive, and return its path."""
    settings.ARCHIVE_DIR.mkdir(mode=0o700, exist_ok=True)
    path: Path = settings.ARCHIVE_DIR / "draft"
    with path.open("wb") as file:
        with gzip.open(file, "wb", compresslevel=5) as lines:
            for seq, text, stored_hash in rows:
                lines.write(msgspec.json.encode(_Line(seq, stored_hash, msgspec.Raw(text))) + b"\n")
        file.flush()
        os.fsync(file.fileno())
    return path


def publish_draft(draft: Path, first: int, last: int) -> None:
    """Make a draft a durable part of the archive, named after the numbers of its first and last events."""
    draft.replace(settings.ARCHIVE_DIR / f"{first:015}-{last:015}.jsonl.gz")
    folder = os.open(settings.ARCHIVE_DIR, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
