"""This module keeps signed copies of the log's head outside the database, which show when its end was cut off."""

import hmac
from collections.abc import Iterator
from pathlib import Path

import msgspec
from django.conf import settings

from audit import keyring
from audit.chain import compute_hash
from audit.models import Head, Key


class Checkpoint(msgspec.Struct, frozen=True):
    """A checkpoint is a signed statement that the event with this number had this hash."""

    seq: int
    hash: str
    key: int
    signature: str

    @property
    def has_valid_signature(self) -> bool:
        try:
            expected = _sign(self.key, self.seq, self.hash)
        except Key.DoesNotExist:
            return False
        return hmac.compare_digest(self.signature.encode(), expected.encode())


def _sign(key_id: int, seq: int, event_hash: str) -> str:
    return compute_hash(keyring.get_key(key_id), event_hash, b"checkpoint %d" % seq)


def sign_head() -> Checkpoint:
    """Return a checkpoint of the log's latest event."""
    head = Head.objects.get()
    key_id, _key = keyring.get_current_key(Key.Purpose.CHAIN)
    return Checkpoint(head.seq, head.hash, key_id, _sign(key_id, head.seq, head.hash))


def write(last_seq: int = 0) -> int:
    """Append a checkpoint to the file, unless the head is still at `last_seq`. Return the last number written."""
    checkpoint = sign_head()
    if checkpoint.seq == last_seq:
        return last_seq
    line = msgspec.json.encode(checkpoint) + b"\n"
    with settings.CHECKPOINT_FILE.open("ab", buffering=0) as file:
        written = file.write(line)
        if written < len(line):  # The disk is full, and half a line would read as tampering.
            file.truncate(file.tell() - written)
            return last_seq
    return checkpoint.seq


def read(path: Path) -> Iterator[tuple[int, Checkpoint | None]]:
    """Yield each line's number with its checkpoint, or with None if the line is not a validly signed one."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                checkpoint = msgspec.json.decode(line, type=Checkpoint)
            except msgspec.DecodeError:
                yield number, None
            else:
                yield number, checkpoint if checkpoint.has_valid_signature else None
