"""Old events as compressed files. Each line holds an event's hash and its text, unchanged."""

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

ArchivedRow = tuple[int, str, str]  # Number, text and hash.
READ_ERRORS = (OSError, EOFError, ValueError, zlib.error)


class _Line(msgspec.Struct):
    seq: int
    hash: str
    event: msgspec.Raw


class _Stamp(msgspec.Struct):
    at: datetime
    kind: str
    closes: int | None = None


def lock() -> AbstractContextManager[bool]:
    """Events must not move into the archive while the log is being verified or backed up."""
    return exclusive_lock("archive")


def list_files() -> list[Path]:
    return sorted(settings.ARCHIVE_DIR.glob("*.jsonl.gz"))


def read_rows(file: Path) -> Iterator[ArchivedRow]:
    with gzip.open(file) as lines:
        for line in map(msgspec.json.Decoder(_Line).decode, lines):
            yield line.seq, bytes(line.event).decode(), line.hash


def find_start_time(seq: int) -> datetime | None:
    """Return the time of an archived start whose closing event came after its file, or None if it cannot be read."""
    with suppress(*READ_ERRORS):  # Verification reports a damaged file.
        for file in list_files():
            first, last = map(int, file.name.partition(".")[0].split("-"))
            if first <= seq <= last:
                return _unclosed_starts(file, file.stat().st_mtime_ns).get(seq)
    return None


@lru_cache(maxsize=16)
def _unclosed_starts(file: Path, modified_at: int) -> dict[int, datetime]:
    """Return the times of the starts that the file does not close. `modified_at` is only part of the cache's key."""
    decode = msgspec.json.Decoder(_Stamp).decode
    times = {}
    for seq, text, _hash in read_rows(file):
        stamp = decode(text)
        if stamp.kind.endswith(".started"):
            times[seq] = stamp.at
        elif stamp.closes:
            times.pop(stamp.closes, None)
    return times


def write_draft(rows: Iterable[ArchivedRow]) -> Path:
    settings.ARCHIVE_DIR.mkdir(mode=0o700, exist_ok=True)
    path: Path = settings.ARCHIVE_DIR / "draft"
    with path.open("wb") as file:
        with gzip.open(file, "wb", compresslevel=5) as lines:
            for seq, text, stored_hash in rows:
                lines.write(msgspec.json.encode(_Line(seq, stored_hash, msgspec.Raw(text))) + b"\n")
        file.flush()
        os.fsync(file.fileno())
    return path


def publish_draft(drafted: Path, first: int, last: int) -> None:
    drafted.replace(settings.ARCHIVE_DIR / f"{first:015}-{last:015}.jsonl.gz")
    folder = os.open(settings.ARCHIVE_DIR, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
